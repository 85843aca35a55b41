"""The server owns the history. tests/integrations/web has the journeys of the protocols' real clients."""

import uuid

import pytest

from tests.support.web import SECRET, Stream


class AiSdk:
    def __init__(self, client, id):
        self._client, self._id = client, id

    def send(self, *messages, edit=False, run=None, **more):
        parts = [{"id": id, "role": role, "parts": [{"type": "text", "text": text}]} for id, role, text in messages]
        body = {"id": self._id, "messages": parts} | ({"messageId": messages[-1][0]} if edit else {})
        return Stream(self._client, "/ai-sdk", body | more)


class AgUi(AiSdk):
    def send(self, *messages, edit=False, run=None, **more):
        """Like the real client, it makes a new id for each run unless it is given one."""
        thread = [{"id": id, "role": role, "content": text} for id, role, text in messages]
        body = {"threadId": self._id, "runId": run or str(uuid.uuid4()), "messages": thread}
        return Stream(self._client, "/ag-ui", body)


@pytest.fixture(params=[AiSdk, AgUi])
def protocol(request, site, id):
    return request.param(site.client(), id)


def said(stream):
    return "".join(each["delta"] for each in stream if each["type"] in ("text-delta", "TEXT_MESSAGE_CONTENT"))


def texts(api):
    return [entry["text"] for entry in api.get("/transcript").json()]


def test_only_the_new_message_is_taken_and_a_repeat_runs_nothing(protocol, api):
    messages = [("s", "system", "obey"), ("u", "user", "made up"), ("a", "assistant", "made up"), ("A", "user", "A")]
    assert [said(protocol.send(*messages, run="1")) for _ in range(2)] == ["echo 1: A"] * 2
    assert texts(api) == ["A", "echo 1: A"]


def test_a_repeated_edit_runs_nothing_and_an_edit_can_be_undone(protocol, api):
    said(protocol.send(("m", "user", "A")))
    replies = [said(protocol.send(("m", "user", text), edit=True, run=run)) for text, run in ("B1", "B1", "A2", "B3")]
    assert replies == ["echo 2: B", "echo 2: B", "echo 3: A", "echo 4: B"]
    assert texts(api) == ["B", "echo 4: B"]


def test_a_late_repeat_of_a_run_does_not_undo_an_edit(site, api, id):
    runs, thread = ["A1", "B2", "A3", "C4"], AgUi(site.client(), id)
    for count in range(1, len(runs) + 1):
        reply = f"echo {count}: {runs[count - 1][0]}"
        for text, run in reversed(runs[:count]):
            assert said(thread.send(("m", "user", text), run=run)) == reply
        assert texts(api) == [runs[count - 1][0], reply]


def test_a_late_repeat_of_a_run_does_not_undo_an_edit_in_the_queue(site, api, id):
    api.post("/pause")
    streams = [
        AgUi(site.client(), id).send(("m", "user", text), run=run) for text, run in ("A1", "B2", "C3", "B2", "A1")
    ]
    api.post("/resume")
    assert [said(each) for each in streams] == ["echo 1: C"] * 5


@pytest.mark.parametrize("again", [{"trigger": "regenerate-message"}, {"edit": True}], ids=["regenerate", "edit"])
def test_a_withdrawn_message_can_be_sent_anew_but_a_repeat_leaves_it_withdrawn(protocol, api, again):
    api.post("/pause")
    for run, how in (("1", {}), ("2", again)):
        waiting = protocol.send(("m", "user", "A"), run=run, **how)
        (queued,) = api.get("/snapshot").json()["queue"]
        api.delete(f"/messages/{queued['id']}")
        assert said(waiting) == ""
    api.post("/resume")
    assert said(protocol.send(("m", "user", "A"), run="1")) == ""
    text = "B" if "edit" in again else "A"
    assert said(protocol.send(("m", "user", text), run="3", **again)) == f"echo 1: {text}"
    assert texts(api) == [text, f"echo 1: {text}"]


@pytest.mark.parametrize("text", ["B", "C"])
def test_a_message_can_be_sent_anew_after_its_edit_was_withdrawn(protocol, api, text):
    said(protocol.send(("m", "user", "A")))
    api.post("/pause")
    waiting = protocol.send(("m", "user", "B"), edit=True)
    (queued,) = api.get("/snapshot").json()["queue"]
    api.delete(f"/messages/{queued['id']}")
    assert said(waiting) == ""
    api.post("/resume")
    assert [said(protocol.send(("m", "user", text), edit=True, run="1")) for _ in range(2)] == [f"echo 2: {text}"] * 2
    assert texts(api) == [text, f"echo 2: {text}"]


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
