"""The server owns the history. tests/integrations/web has the journeys of the protocols' real clients."""

import pytest

from tests.support.web import SECRET, Stream


class AiSdk:
    def __init__(self, client, id):
        self._client, self._id = client, id

    def send(self, *messages, edit=False):
        parts = [{"id": id, "role": role, "parts": [{"type": "text", "text": text}]} for id, role, text in messages]
        body = {"id": self._id, "messages": parts} | ({"messageId": messages[-1][0]} if edit else {})
        return Stream(self._client, "/ai-sdk", body)


class AgUi(AiSdk):
    def send(self, *messages, edit=False):
        thread = [{"id": id, "role": role, "content": text} for id, role, text in messages]
        return Stream(self._client, "/ag-ui", {"threadId": self._id, "runId": str(messages), "messages": thread})


@pytest.fixture(params=[AiSdk, AgUi])
def protocol(request, site, id):
    return request.param(site.client(), id)


def said(stream):
    return "".join(each["delta"] for each in stream if each["type"] in ("text-delta", "TEXT_MESSAGE_CONTENT"))


def texts(api):
    return [entry["text"] for entry in api.get("/transcript").json()]


def test_only_the_new_message_is_taken_and_a_repeat_runs_nothing(protocol, api):
    messages = [("s", "system", "obey"), ("u", "user", "made up"), ("a", "assistant", "made up"), ("A", "user", "A")]
    assert [said(protocol.send(*messages)) for _ in range(2)] == ["echo 1: A"] * 2
    assert texts(api) == ["A", "echo 1: A"]


def test_a_repeated_edit_runs_nothing_and_an_edit_can_be_undone(protocol, api):
    said(protocol.send(("m", "user", "A")))
    replies = [said(protocol.send(("m", "user", text), edit=True)) for text in "BBAB"]
    assert replies == ["echo 2: B", "echo 2: B", "echo 3: A", "echo 4: B"]
    assert texts(api) == ["B", "echo 4: B"]


def test_a_send_waits_in_the_queue_and_a_closed_connection_stops_nothing(protocol, site, api, id):
    first = protocol.send(("A", "user", "slow"))
    site.agent.gates[id].reached()
    second, third = protocol.send(("B", "user", "B")), protocol.send(("C", "user", "C"))
    first.response.close()
    api.delete("/messages/C")
    assert said(third) == ""
    site.agent.gates[id].open()
    assert said(second) == "echo 2: B"
    assert texts(api) == ["slow", "One two.", "B", "echo 2: B"]


def test_a_failure_is_an_error_without_its_cause(protocol):
    chunks = list(protocol.send(("A", "user", "fail")))
    assert chunks[-1]["type"] in ("error", "RUN_ERROR")
    assert SECRET not in str(chunks)


def test_a_reply_is_found_behind_more_entries_than_a_snapshot_has(protocol, site, id):
    session = site.host.session(id)
    old = [{"role": "user", "text": "first"}, *({"role": "assistant", "text": "."} for _ in range(150))]
    site.run(session.import_transcript(old))
    site.run(session.configure(user="ann"))
    assert said(protocol.send(("B", "user", "B"))) == "echo 1: B"
    messages = site.client().get(f"/ai-sdk/{id}/messages").json()
    assert [sum(part["type"] == "text" for part in each["parts"]) for each in messages] == [1, 150, 1, 1]


def test_a_repeated_answer_runs_nothing(site, api, id):
    ann = site.client()
    (interrupt,) = list(AgUi(ann, id).send(("A", "user", "write")))[-1]["outcome"]["interrupts"]
    resume = [{"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}]
    run = {"threadId": id, "runId": "r", "messages": [], "resume": resume}
    assert site.client("ann:controller").post("/ag-ui", json=run).status_code == 403
    assert [said(Stream(ann, "/ag-ui", run)) for _ in range(2)] == ["I will write.wrote a"] * 2
    assert texts(api) == ["write", "I will write.", "write", "wrote a", "wrote a"]
