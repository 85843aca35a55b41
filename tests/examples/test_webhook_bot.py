"""examples/webhook_bot.py under real uvicorn, with a chat service of the test's own."""

import hmac
import json
import runpy
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.model_server import Gate, Reply
from tests.support.pydantic_agents import MODEL
from tests.support.serving import EXAMPLES, Server
from tests.support.waiting import eventually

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
def bot(model, service, store):
    reply_url = f"http://127.0.0.1:{service.server_port}/"
    env = {"TURNKEEPER_STORE": store, "TURNKEEPER_MODEL": MODEL, "WEBHOOK_SECRET": SECRET, "REPLY_URL": reply_url}
    return lambda: Server("webhook_bot.py", **env)


def deliver(server, chat, id, *, text=None, secret=SECRET):
    body = json.dumps({"id": id, "chat": chat, "user": "ann", "text": id if text is None else text}).encode()
    headers = {"Content-Type": "application/json", "X-Signature": hmac.new(secret.encode(), body, "sha256").hexdigest()}
    with server.client() as client:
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
    service.statuses.clear()
    with bot() as server:
        assert service.wait("unposted", 1) == [refused]
        (apology, ids, _), answer = service.wait("cut short", 2)
        assert (apology.startswith("Sorry"), ids, answer[1]) == (True, ["B"], ["C"])
        assert [deliver(server, "unposted", id) for id in "AD"] == [202, 202]
        assert service.wait("unposted", 2)[1][:2] == ("echo: D", ["D"])
    assert [request.user_texts for request in model.requests] == [["A"], ["B"], ["B", "C"], ["A", "D"]]


def test_it_does_not_start_with_an_empty_secret(monkeypatch):
    monkeypatch.setenv("WEBHOOK_SECRET", "")
    with pytest.raises(SystemExit, match=r"Set .*WEBHOOK_SECRET"):
        runpy.run_path(EXAMPLES / "webhook_bot.py")
