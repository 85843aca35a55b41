"""Serves the script over HTTP."""

import json
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from turnkeeper.testing.model._anthropic import Anthropic
from turnkeeper.testing.model._api import Api, Json
from turnkeeper.testing.model._gemini import Gemini
from turnkeeper.testing.model._openai import ChatCompletions, Responses
from turnkeeper.testing.model._request import ModelRequest
from turnkeeper.testing.model._script import PATIENCE, Pause, Reply

_APIS: dict[str, Api] = {
    "/chat/completions": ChatCompletions(),
    "/responses": Responses(),
    "/messages": Anthropic(),
    ":generateContent": Gemini(),
    ":streamGenerateContent": Gemini(),
}


class ModelServer:
    """A model that says what it is told to, and logs each request.

    Args:
        respond: Sees each valid request ahead of the script, and may return a `Reply` for it.
        window: A request whose `size` is larger is refused, in that provider's words.
    """

    def __init__(
        self, respond: Callable[[ModelRequest], Reply | None] | None = None, *, window: int | None = None
    ) -> None:
        self.respond = respond
        self.window = window
        self.requests: list[ModelRequest] = []
        self._script: deque[Reply] = deque()
        self._pauses: list[Pause] = []
        self._closed = False
        self._changed = threading.Condition()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True)
        self._thread.start()
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        """The base URL for Anthropic's and Google's clients."""
        self.url = f"{self.origin}/v1"
        """The base URL for OpenAI's client."""
        self.env = {
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": "scripted",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "PYDANTIC_AI_NO_VERSION_CHECK": "1",
            "PYDANTIC_AI_NO_BANNER": "1",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        """What keeps the `openai` client, and the frameworks that use it, on this server."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.close()
        if not failure and self.problems:
            raise AssertionError(f"the model was sent invalid requests: {self.problems}")

    @property
    def problems(self) -> list[str]:
        """What was wrong with each request that broke its provider's rules."""
        return [problem for request in list(self.requests) if (problem := request.problem())]

    def script(self, *replies: Reply | str) -> None:
        """Add replies for the coming requests, in order. A `str` is a `Reply` with that text."""
        self._script.extend(Reply(reply) if isinstance(reply, str) else reply for reply in replies)

    def clear_script(self) -> None:
        """Forget the replies that no request has had."""
        with self._changed:
            self._script.clear()

    def request(self, index: int, timeout: float = PATIENCE) -> ModelRequest:
        """Wait for the request with this index, and return it."""
        with self._changed:
            if not self._changed.wait_for(lambda: len(self.requests) > index, timeout):
                raise TimeoutError(f"model request {index} did not come within {timeout:g} s")
        return self.requests[index]

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for pause in self._pauses:
                pause.open()
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()

    def _reply_to(self, api: Api, request: ModelRequest) -> Reply:
        with self._changed:
            reply: Reply | None
            if problem := request.problem():
                reply = Reply(problem, status=400)
            elif self.window is not None and request.size > self.window:
                reply = api.overflow(request.size, self.window)
            else:
                reply = self.respond(request) if self.respond else None
                reply = reply or (self._script.popleft() if self._script else None)
            self.requests.append(request)
            self._changed.notify_all()
        return reply or Reply("echo: " + " + ".join(request.new_texts))

    def _pass(self, *pauses: Pause | None) -> None:
        for pause in filter(None, pauses):
            with self._changed:
                if self._closed:
                    return
                self._pauses.append(pause)
            pause.reached.set()
            pause.opened.wait()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    model: ModelServer


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    server: _Server

    def log_message(self, format: str, *args: object) -> None:
        pass

    def handle(self) -> None:
        with suppress(ConnectionError):  # tests abort and kill their clients
            super().handle()

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        sent, path = self.rfile.read(length), self.path.partition("?")[0]
        if len(sent) < length:
            return
        api = next((api for ending, api in _APIS.items() if path.endswith(ending)), None)
        if api is None:
            self._send_json(404, {"error": {"message": f"nothing is served at {path}"}})
            return
        model, body = self.server.model, json.loads(sent)
        request = ModelRequest(api, body, {name.lower(): value for name, value in self.headers.items()})
        reply, name = model._reply_to(api, request), body.get("model", "scripted")
        model._pass(reply.before)
        if reply.status != 200:
            self._send_json(reply.status, api.error(reply), reply.retry_after)
        elif body.get("stream") or path.endswith(":streamGenerateContent"):
            self._stream(api, reply, name)
        else:
            model._pass(reply.during, reply.after)
            if reply.end == "overloaded":
                self._send_json(503, api.error_event())
            elif reply.end != "cut":
                self._send_json(200, api.whole(reply, name))

    def _stream(self, api: Api, reply: Reply, name: str) -> None:
        def send(event: Json) -> None:
            named = f"event: {event['type']}\n" if api.names_events else ""
            self.wfile.write(f"{named}data: {json.dumps(event)}\n\n".encode())

        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in api.stream(reply, name):
            if isinstance(event, dict):
                send(event)
            elif event == "[DONE]":
                self.wfile.write(b"data: [DONE]\n\n")
            elif event == "during":
                self.server.model._pass(reply.during)
            else:
                self.server.model._pass(reply.during, reply.after)
                if reply.end == "overloaded":
                    send(api.error_event())
                if reply.end in ("cut", "overloaded"):
                    return

    def _send_json(self, status: int, data: Json, retry_after: float | str | None = None) -> None:
        body = json.dumps(data).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if retry_after is not None:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(body)
