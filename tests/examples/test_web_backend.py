"""examples/web_backend.py under real uvicorn."""

import contextlib
import signal
import uuid

import pytest

from tests.support.model_server import Gate, ModelServer, Reply
from tests.support.pydantic_agents import MODEL
from tests.support.serving import Browser, Server
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Inspector


@pytest.fixture(scope="module")
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    store = str(tmp_path_factory.mktemp("web") / "web.db")
    with Server("web_backend.py", TURNKEEPER_STORE=store, TURNKEEPER_MODEL=MODEL, **model.env) as server:
        yield server


@pytest.fixture
def api(server):
    with server.client(f"/sessions/{uuid.uuid4()}") as client:
        yield client


def submit(api, text, **fields):
    return api.post("/messages", json={"text": text, "id": text} | fields)


def texts(snapshot):
    return [entry.text for entry in snapshot.entries]


def test_a_client_that_reconnects_mid_reply_misses_nothing(model, api):
    steady, flaky = Browser(api).connect(), Browser(api).connect()
    model.script(Reply("One two three four.", during=(during := Gate()), after=(after := Gate())))
    submit(api, "A")
    flaky.until(lambda snapshot: snapshot.reply == "One ")
    flaky.disconnect()

    submit(api, "B")
    during.open()
    steady.until(lambda snapshot: snapshot.reply == "One two three four.")
    flaky.connect().until(lambda snapshot: snapshot.reply == "One two three four.")
    after.open()
    for browser in (steady, flaky):
        browser.until(lambda snapshot: len(snapshot.entries) == 4 and not snapshot.turn)
    assert texts(flaky.snapshot) == ["A", "One two three four.", "B", "echo: B"]
    assert flaky.events == steady.events
    assert [event.kind for event in flaky.events].count("snapshot") == 1


def test_an_unknown_cursor_starts_with_a_snapshot(api):
    with api.stream("GET", "/events", headers={"Last-Event-ID": "from another life"}) as response:
        assert '"snapshot"' in next(line for line in response.iter_lines() if line.startswith("data"))


def test_the_queues_actions_are_routes(model, api):
    browser = Browser(api).connect()
    model.script(Reply("Thinking it over", during=Gate()))
    for text in "ABCDE":
        assert submit(api, text).status_code == 202
    turn = browser.until(lambda snapshot: snapshot.reply).turn
    assert api.post("/pause").status_code == 204
    assert api.patch("/messages/B", json={"text": "B2", "revision": 0}).json()["revision"] == 1
    assert api.post("/messages/C/move", json={"direction": "up"}).json() == {"moved": True}
    assert api.delete("/messages/D").json()["state"] == "cancelled"
    assert api.post("/abort", json={"turn_id": turn.id}).json() == []
    browser.until(lambda snapshot: snapshot.last_turn)
    assert api.post(f"/turns/{turn.id}/retry").json()["status"] == "pending"
    assert api.post("/messages/E/send-now").json()["promoted"]
    assert [message["text"] for message in api.get("/snapshot").json()["queue"]] == ["E", "C", "B2"]
    assert api.post("/resume").status_code == 204
    browser.until(lambda snapshot: "echo: B2" in texts(snapshot) and not snapshot.turn)
    assert [entry["text"] for entry in api.get("/transcript").json() if entry["role"] == "user"] == [
        "A",
        "E",
        "C",
        "B2",
    ]

    api.post("/pause")
    submit(api, "an id/with a slash")
    assert api.delete("/messages/an id/with a slash").json()["state"] == "cancelled"
    submit(api, "F", attachments=[{"uri": "data:,hi", "name": "hi.txt"}])
    (cleared,) = api.post("/stop", json={"queue": "clear"}).json()
    assert cleared["draft"]["attachments"][0]["name"] == "hi.txt"


def test_errors_are_status_codes(api):
    api.post("/pause")
    for text in "ABCDEFGH":
        submit(api, text)
    responses = [
        submit(api, "I"),
        submit(api, "other text", id="A"),
        submit(api, "I", when_busy="reject"),
        submit(api, "I", when_busy="sometime"),
        submit(api, "I", attachments=[{"name": "no uri"}]),
        submit(api, 7, id="I"),
        submit(api, "x" * 2**24 + "x", id="I"),
        api.delete("/messages/unknown"),
        api.post("/requests/unknown", json={"answer": True}),
    ]
    assert [(response.status_code, response.json()["code"]) for response in responses] == [
        (429, "queue_full"),
        (409, "conflict"),
        (409, "busy"),
        *[(422, "invalid_argument")] * 3,
        (413, "too_large"),
        *[(404, "not_found")] * 2,
    ]
    assert submit(api, "A").status_code == 202


@pytest.mark.parametrize(
    "body",
    ["{", "{}", r'{"attachments": "\ud800"}', '{"attachments": NaN}', r'{"text": "A", "attachments": ["\ud800"]}'],
)
def test_a_malformed_body_is_an_error_like_any_other(api, body):
    response = api.post("/messages", content=body, headers={"Content-Type": "application/json"})
    assert (response.status_code, response.json()["code"]) == (422, "invalid_argument")


def test_only_this_machine_and_its_own_pages_are_served(server, api):
    assert server.address.ip == "127.0.0.1"
    assert api.post("/pause", headers={"Origin": "https://elsewhere.example"}).status_code == 403
    assert api.get("/events", headers={"Origin": "null"}).status_code == 403
    assert api.get("/snapshot", headers={"Host": "elsewhere.example"}).status_code == 400
    assert api.post("/pause", headers={"Origin": f"http://127.0.0.1:{server.address.port}"}).status_code == 204


def test_it_echoes_with_no_model_and_shuts_down_under_an_open_stream(store, capfd):
    with (
        Server("web_backend.py", TURNKEEPER_STORE=store, TURNKEEPER_MODEL="") as server,
        server.client("/sessions/s") as api,
    ):
        browser = Browser(api).connect()
        submit(api, "hello")
        assert texts(browser.until(lambda snapshot: snapshot.last_turn)) == ["hello", "hello"]
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE) == 0
    assert "Traceback" not in capfd.readouterr().err
    with Inspector(store) as inspector:
        assert inspector.check() == []


def test_three_workers_share_a_session_on_postgres(model, postgres_url):
    uvicorn = ("-m", "uvicorn", "web_backend:app", "--port=0", "--workers=3", "--timeout-keep-alive=600")
    options = ("--timeout-worker-healthcheck=600", "--no-access-log")
    env = model.env | {"TURNKEEPER_STORE": postgres_url, "TURNKEEPER_MODEL": MODEL}
    with Server(*uvicorn, *options, **env) as server, contextlib.ExitStack() as stack:
        clients = {}

        def reached_every_worker():
            """A client keeps its one connection, and so its worker."""
            client = server.client("/sessions/shared")
            if clients.setdefault(server.worker_of(client.get("/snapshot")), client) is client:
                stack.callback(client.close)
            else:
                client.close()
            return len(clients) == 3

        eventually(reached_every_worker, timeout=2 * PATIENCE)
        submitter, promoter, watcher = clients.values()
        browser = Browser(watcher).connect()
        model.script(Reply("Working on it.", during=(gate := Gate())))
        submitted = submit(submitter, "A")
        browser.until(lambda snapshot: snapshot.reply == "Working ")
        submit(submitter, "B")
        promoted = promoter.post("/messages/B/send-now")
        browser.until(lambda snapshot: snapshot.sending)
        gate.open()
        snapshot = browser.until(lambda snapshot: snapshot.last_turn)

        assert [server.worker_of(each) for each in (submitted, promoted, browser.response)] == list(clients)
        assert texts(snapshot) == ["A", "Working on it.", "B", "echo: B"]
        assert {entry.turn_id for entry in snapshot.entries} == {snapshot.last_turn.id}
