"""A scripted OpenAI-compatible chat-completions server on loopback, which logs each request.

    with ModelServer() as model:
        gate = Gate()
        model.script(Reply(calls=[Call("add", {"a": 1})]), Reply("It is one.", during=gate))
        ...  # point a client at `model.url`, or give a process `model.env`
        gate.wait()  # the client has been sent "It ", and no more
        gate.open()
        assert model.requests[0].user_texts == ["hello"]

With the script used up, it replies `echo: ` and the new user messages, joined by ` + `. Like a real
provider it answers 400 to an invalid history, and leaving the `with` block then fails the test.
"""

import contextlib
import itertools
import json
import re
import threading
import uuid
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import PATIENCE, eventually

USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}


class Gate:
    """A point in a response at which the server waits for the test."""

    def __init__(self):
        self.reached = threading.Event()
        self.opened = threading.Event()

    def wait(self):
        assert self.reached.wait(PATIENCE), "the model server did not reach the gate"

    def open(self):
        self.opened.set()


@dataclass
class Call:
    name: str
    args: dict | str = field(default_factory=dict)
    """A `str` is sent as it is, so that it can be malformed."""
    id: str = field(default_factory=lambda: f"call_{uuid.uuid4().hex[:12]}")

    def to_dict(self):
        arguments = self.args if isinstance(self.args, str) else json.dumps(self.args)
        return {"id": self.id, "type": "function", "function": {"name": self.name, "arguments": arguments}}


@dataclass
class Reply:
    """One response. A stream sends `text` word by word; without one, every gate precedes the body."""

    text: str = ""
    calls: list[Call] = field(default_factory=list)
    reasoning: str = ""
    status: int = 200
    retry_after: float | str | None = None
    before: Gate | None = None
    """The request is logged, and nothing is sent."""
    during: Gate | None = None
    """The first word is sent."""
    after: Gate | None = None
    """All text and calls are sent, but not the end of the stream."""


@dataclass
class ModelRequest:
    body: dict
    headers: dict[str, str]
    """With names in lower case."""

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def tool_names(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]

    @property
    def user_texts(self):
        return self.texts("user")

    @property
    def new_texts(self):
        """The user messages after the last assistant message."""
        tail = itertools.takewhile(lambda message: message["role"] != "assistant", reversed(self.messages))
        return [_text(message) for message in reversed(list(tail)) if message["role"] == "user"]

    def texts(self, *roles):
        return [_text(message) for message in self.messages if message["role"] in roles]

    def problem(self):
        """Why a provider would refuse this history, if it would."""
        unanswered = []
        for number, message in enumerate(self.messages):
            if message["role"] == "tool":
                if message.get("tool_call_id") not in unanswered:
                    return f"message {number} answers no open tool call"
                unanswered.remove(message["tool_call_id"])
                continue
            if unanswered:
                return f"message {number} comes before the results of {unanswered}"
            unanswered = [call["id"] for call in message.get("tool_calls") or ()]
            if message["role"] == "assistant" and not (unanswered or message.get("content")):
                return f"message {number} has neither content nor tool calls"
        if unanswered:
            return f"the calls {unanswered} have no results"
        if not self.messages or self.messages[-1]["role"] == "assistant":
            return "there is nothing to answer"
        return None


def _text(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


class ModelServer:
    """`respond(request)` sees each request ahead of the script, and may return a `Reply` for it."""

    def __init__(self, respond=None):
        self.respond = respond
        self.requests = []
        self._script = deque()
        self._gates = []
        self._closed = False
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.request_queue_size = 256
        self._server.server_bind()
        self._server.server_activate()
        self._server.model = self
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True)
        self._thread.start()
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.env = {
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": "scripted",
            "PYDANTIC_AI_NO_VERSION_CHECK": "1",
            "PYDANTIC_AI_NO_BANNER": "1",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        """What keeps the `openai` client and Pydantic AI (`openai-chat:NAME`) on this server."""

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.close()
        assert failure or not self.problems, self.problems

    @property
    def problems(self):
        return [problem for request in list(self.requests) if (problem := request.problem())]

    def script(self, *replies):
        """Add replies for the coming requests, in order. A `str` is a `Reply` with that text."""
        self._script.extend(Reply(reply) if isinstance(reply, str) else reply for reply in replies)

    def request(self, index):
        """Wait for the request with this index, and return it."""
        eventually(lambda: len(self.requests) > index, f"model request {index}")
        return self.requests[index]

    def close(self):
        with self._lock:
            self._closed = True
            for gate in self._gates:
                gate.open()
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()

    def _reply_to(self, request):
        with self._lock:
            if request.problem():
                reply = Reply(request.problem(), status=400)
            else:
                reply = self.respond and self.respond(request)
                reply = reply or (self._script and self._script.popleft())
            self.requests.append(request)
        return reply or Reply("echo: " + " + ".join(request.new_texts))

    def _pass(self, gate):
        with self._lock:
            if gate is None or self._closed:
                return
            self._gates.append(gate)
        gate.reached.set()
        gate.opened.wait()


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):  # tests abort and kill their clients
            super().handle()

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:
            return
        if not self.path.endswith("/chat/completions"):
            self._send_json(404, {"error": {"message": f"only chat completions are served, not {self.path}"}})
            return
        model = self.server.model
        request = ModelRequest(json.loads(body), {name.lower(): value for name, value in self.headers.items()})
        reply = model._reply_to(request)
        model._pass(reply.before)
        head = {"id": f"chatcmpl-{uuid.uuid4().hex[:12]}", "created": 1, "model": request.body["model"]}
        finish = "tool_calls" if reply.calls else "stop"
        if reply.status != 200:
            error = {"message": reply.text or "a scripted error", "type": "scripted"}
            self._send_json(reply.status, {"error": error}, reply.retry_after)
        elif request.body.get("stream"):
            self._stream(reply, head | {"object": "chat.completion.chunk"}, finish)
        else:
            model._pass(reply.during)
            model._pass(reply.after)
            message = {"role": "assistant", "content": reply.text or None}
            if reply.reasoning:
                message["reasoning_content"] = reply.reasoning
            if reply.calls:
                message["tool_calls"] = [call.to_dict() for call in reply.calls]
            choice = {"index": 0, "message": message, "finish_reason": finish}
            self._send_json(200, head | {"object": "chat.completion", "choices": [choice], "usage": USAGE})

    def _stream(self, reply, head, finish):
        def send(delta, finish_reason=None, **extra):
            chunk = head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]} | extra
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        send({"role": "assistant"})
        if reply.reasoning:
            send({"reasoning_content": reply.reasoning})
        words = re.findall(r"\S+\s*|\s+", reply.text)
        for word in words[:1]:
            send({"content": word})
        self.server.model._pass(reply.during)
        for word in words[1:]:
            send({"content": word})
        for index, call in enumerate(reply.calls):
            send({"tool_calls": [{"index": index, **call.to_dict()}]})
        self.server.model._pass(reply.after)
        send({}, finish, usage=USAGE)
        self.wfile.write(b"data: [DONE]\n\n")

    def _send_json(self, status, data, retry_after=None):
        body = json.dumps(data).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if retry_after is not None:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(body)
