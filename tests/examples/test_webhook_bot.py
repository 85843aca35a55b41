"""examples/webhook_bot.py under real uvicorn, with a chat service of the test's own."""

import hmac
import json
import runpy
import socket
import threading
from contextlib import nullcontext
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import module_from_spec, spec_from_file_location

import pytest
from fastapi.testclient import TestClient

from tests.support.clock import limits
from tests.support.model_server import Gate, Reply, ToolCall
from tests.support.pydantic_agents import MODEL
from tests.support.serving import EXAMPLES, Server
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Sidecar
from turnkeeper.testing import kill_actor

SECRET = "shared secret"


class ChatService(HTTPServer):
    """Takes replies, except for the chats that `statuses` names."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ReplyHandler)
        self.statuses = {}
        self.attempts = []

    def replies(self, chat, status=200):
        """The text, the ids and the idempotency key of each."""
        return [attempt[2:] for attempt in list(self.attempts) if attempt[:2] == (chat, status)]

    def wait(self, chat, count, status=200):
        eventually(lambda: len(self.replies(chat, status)) >= count, f"reply {count} in {chat}")
        return self.replies(chat, status)

    def recover(self):
        """Take all replies from now on. Connections are served in order, so none from a bot that has died is left."""
        with socket.create_connection(self.server_address, PATIENCE) as last:
            last.shutdown(socket.SHUT_WR)
            last.recv(1)
        self.statuses.clear()


class ReplyHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        reply = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.statuses.get(reply["chat"], 200)
        self.server.attempts.append(
            (reply["chat"], status, reply["text"], reply["in_reply_to"], self.headers["Idempotency-Key"])
        )
        self.send_response(status)
        self.end_headers()


@pytest.fixture
def service():
    with ChatService() as service:
        threading.Thread(target=service.serve_forever, args=(0.02,), daemon=True).start()
        yield service
        service.shutdown()


@pytest.fixture
def env(model, service, store):
    reply_url = f"http://127.0.0.1:{service.server_port}/"
    return {"TURNKEEPER_STORE": store, "TURNKEEPER_MODEL": MODEL, "WEBHOOK_SECRET": SECRET, "REPLY_URL": reply_url}


@pytest.fixture
def bot(env):
    return lambda: Server("webhook_bot.py", QUIET_SECONDS="0", **env)


@pytest.fixture
def example(clock, env, monkeypatch):
    """The bot as a module of this process, so that its host can have the test's clock."""
    for name, value in (env | {"QUIET_SECONDS": "20"}).items():
        monkeypatch.setenv(name, value)
    spec = spec_from_file_location("webhook_bot", EXAMPLES / "webhook_bot.py")
    spec.loader.exec_module(example := module_from_spec(spec))
    example.Limits = limits
    return example


def deliver(server, chat, id, *, text=None, secret=SECRET, user="ann"):
    body = json.dumps({"id": id, "chat": chat, "user": user, "text": id if text is None else text}).encode()
    headers = {"Content-Type": "application/json", "X-Signature": hmac.new(secret.encode(), body, "sha256").hexdigest()}
    with server.client() if isinstance(server, Server) else nullcontext(server) as client:
        return client.post("/webhook", content=body, headers=headers).status_code


def test_redeliveries_run_once_and_a_burst_gets_one_reply(model, service, bot):
    model.script(Reply("First.", before=(gate := Gate())))
    with bot() as server:
        assert deliver(server, "room", "A") == 202
        gate.wait()
        assert [deliver(server, "room", id) for id in "ABCBD"] == [202] * 5
        assert deliver(server, "room", "forged", secret="a guess") == 401
        assert deliver(server, "room", "empty", text="") == 400
        gate.open()
        service.wait("room", 2)
        assert [deliver(server, "room", id) for id in "ACE"] == [202] * 3
        replies = [reply[:2] for reply in service.wait("room", 3)]
        assert replies == [("First.", ["A"]), ("echo: B + C + D", ["B", "C", "D"]), ("echo: E", ["E"])]
        assert [request.new_texts for request in model.requests] == [["A"], ["B", "C", "D"], ["E"]]

        service.statuses["closed"] = 410
        deliver(server, "closed", "F")
        service.wait("closed", 1, status=410)
        deliver(server, "closed", "G")
        assert [ids for _, ids, _ in service.wait("closed", 2, status=410)] == [["F"], ["G"]]


def test_replies_go_out_after_a_restart(model, service, bot):
    service.statuses["unposted"] = 503
    with bot() as server:
        deliver(server, "unposted", "A")
        refused = service.wait("unposted", 1, status=503)[0]
        model.script(Reply("Never finished", during=(gate := Gate())))
        deliver(server, "cut short", "B")
        gate.wait()
        deliver(server, "cut short", "C")
    service.recover()
    with bot() as server:
        assert service.wait("unposted", 1) == [refused]
        (apology, ids, _), answer = service.wait("cut short", 2)
        assert (apology.endswith("Please ask again."), ids, answer[1]) == (True, ["B"], ["C"])
        assert [deliver(server, "unposted", id) for id in "AD"] == [202, 202]
        assert service.wait("unposted", 2)[1][:2] == ("echo: D", ["D"])
    assert [request.user_texts for request in model.requests] == [["A"], ["B"], ["B", "C"], ["A", "D"]]


def test_it_waits_for_quiet_and_its_reminders_outlive_a_restart(clock, example, model, service):
    remind = ToolCall("remind", {"about": "the train", "in_minutes": 60})
    model.script(Reply("It leaves at 9:40.", calls=[remind]), Reply("Reminder set."), Reply("Your train!"))
    with TestClient(example.app) as server:
        deliver(server, "room", "When is my train?")
        deliver(server, "room", "Remind me too.")
        clock.advance(21)
        assert service.wait("room", 1)[0][:2] == (
            "It leaves at 9:40.\n\nReminder set.",
            ["When is my train?", "Remind me too."],
        )
    with TestClient(example.app):
        clock.advance(3601)
        assert service.wait("room", 2)[1][:2] == ("Your train!", [])
    assert "the train" in model.requests[-1].new_texts[0]


def call_on(server, name):
    return server.portal.call(getattr(server.app_state["host"], name))


def let_holds_pass(clock, server, condition):
    """Time passes only while nothing runs, so that the clock alone decides what the model's outage meets."""

    def passed():
        states = {child.state for child in call_on(server, "status").children.values()}
        idle = all(info.status != "running" for info in call_on(server, "sessions"))
        if "failed" in states or (idle and "restarting" not in states):  # a turn waits for a failed sidecar
            clock.advance(1)
        return condition()

    eventually(passed, timeout=4 * PATIENCE, every=0.02)


def test_an_outage_of_a_minute_costs_no_message(clock, example, model, service):
    model.respond = lambda request: Reply("down", status=503)
    with TestClient(example.app) as server:
        deliver(server, "room", "A")
        let_holds_pass(clock, server, lambda: model.requests)
        back = clock.now() + timedelta(seconds=60)
        deliver(server, "room", "B")
        deliver(server, "other", "C")
        let_holds_pass(clock, server, lambda: clock.now() > back)
        model.respond = None
        let_holds_pass(clock, server, lambda: len(service.attempts) == 3)
    assert sorted(attempt[2] for attempt in service.attempts) == ["echo: A", "echo: B", "echo: C"]


@pytest.mark.integration
def test_a_sidecar_that_dies_five_times_leaves_no_message_without_a_word(clock, example, model, service):
    example.agent = Sidecar("webhook_bot:agent", cwd=EXAMPLES)
    model.script(*[Reply("cut", before=Gate()) for _ in range(5)])
    with TestClient(example.app) as server:
        for user in "ABCDEF":
            deliver(server, "room", user, user=user)
        for number in range(1, 6):
            let_holds_pass(clock, server, lambda number=number: len(model.requests) == number)
            kill_actor(server.app_state["host"], "sidecar")
            service.wait("room", number)
        let_holds_pass(clock, server, lambda: len(service.attempts) == 6)
    *apologies, (answer, _, _) = replies = service.replies("room")
    assert [ids for _, ids, _ in replies] == [[id] for id in "ABCDEF"]
    assert ({text for text, _, _ in apologies}, answer[:5]) == ({example.APOLOGY}, "echo:")


def test_it_does_not_start_with_an_empty_secret(monkeypatch):
    monkeypatch.setenv("WEBHOOK_SECRET", "")
    with pytest.raises(SystemExit, match=r"Set .*WEBHOOK_SECRET"):
        runpy.run_path(EXAMPLES / "webhook_bot.py")
