"""An ACP agent: `scripted_agent.py FOLDER [FEATURE...]`. It does without the SDK, which takes a second to import.

It keeps its sessions in FOLDER and logs each call there. A prompt whose last block is a JSON list is
a script, with the steps of `Run`; any other is echoed. A file named `hold-X` keeps it at the gate X.
JSON in the file `offer` replaces its modes and options, in `logins` its ways to log in, and in `reply` the echo.
`refused` maps text that its model will not take to the error for it.
"""

import asyncio
import itertools
import json
import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

FOLDER = Path(sys.argv[1])
FEATURES = sys.argv[2:]
OPTIONS = ("allow_always", "allow_once", "reject_always", "reject_once")


def log(event, **fields):
    with open(FOLDER / "log", "a") as file:
        file.write(json.dumps({"event": event, "pid": os.getpid(), **fields}) + "\n")


async def gate(name, unless=lambda: False):
    log("gate", name=name)
    while (FOLDER / f"hold-{name}").exists() and not unless():
        await asyncio.sleep(0.005)


def given(name):
    return json.loads((FOLDER / name).read_text()) if (FOLDER / name).exists() else None


class RequestError(Exception):
    """Its arguments are a JSON-RPC code, a message and perhaps data."""


class Connection:
    """JSON-RPC over stdio. `session/set_mode` calls the agent's `session_set_mode`, with snake_case arguments."""

    def __init__(self):
        self.answers = {}
        self.handlers = set()

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    async def request(self, method, params):
        id = len(self.answers)
        self.answers[id] = asyncio.Future()
        self.send(id=id, method=method, params=params)
        return await self.answers[id]

    async def serve(self, agent):
        while line := await asyncio.to_thread(sys.stdin.readline):
            message = json.loads(line)
            if message.get("method", "").startswith("$/"):
                continue
            if "method" in message:
                self.handlers.add(asyncio.create_task(self.handle(agent, message)))
            else:
                self.answers[message["id"]].set_result(message["result"])

    async def handle(self, agent, message):
        params = {re.sub("(?=[A-Z])", "_", name).lower(): value for name, value in message["params"].items()}
        try:
            answer = {"result": await getattr(agent, message["method"].replace("/", "_"))(**params) or {}}
        except RequestError as error:
            answer = {"error": dict(zip(("code", "message", "data"), error.args, strict=False))}
        except Exception as error:
            log("violation", what=repr(error))
            raise
        if "id" in message:
            self.send(id=message["id"], **answer)


class Run:
    def __init__(self, connection, session):
        self.connection = connection
        self.session = session
        self.cancelled = False
        self.answer = {"stopReason": "end_turn"}

    async def update(self, update):
        self.connection.send(method="session/update", params={"sessionId": self.session, "update": update})

    async def say(self, text, kind="agent_message_chunk"):
        await self.update({"sessionUpdate": kind, "content": {"type": "text", "text": text}})

    async def tool(self, id, fields):
        await self.update({"sessionUpdate": "tool_call", "toolCallId": id, "title": id, **fields})

    async def finish(self, id, text):
        content = [{"type": "content", "content": {"type": "text", "text": text}}]
        await self.update(
            {"sessionUpdate": "tool_call_update", "toolCallId": id, "status": "completed", "content": content}
        )

    async def ask(self, id, fields, kinds=OPTIONS):
        options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
        params = {"sessionId": self.session, "toolCall": {"toolCallId": id, "title": id, **fields}, "options": options}
        answer = await self.connection.request("session/request_permission", params)
        log("answer", call=id, chosen=answer["outcome"].get("optionId"))

    async def ask_ahead(self, id, fields, late):
        """The request overtakes a report of its call, which a cancel drops."""
        asking = asyncio.create_task(self.ask(id, fields))
        await asyncio.wait([asking], timeout=0.2)
        if not self.cancelled:
            await self.update({"sessionUpdate": "tool_call_update", "toolCallId": id, **late})
        await asking

    async def wait(self, name):
        await gate(name, unless=lambda: self.cancelled)

    async def ignore_cancel(self, name):
        await gate(name)
        self.cancelled = False

    async def end(self, reason, usage=None):
        self.answer = {"stopReason": reason, "usage": usage}

    async def fail(self, message, code=-32603, data=None):
        raise RequestError(code, message, data)

    async def once(self, name, *arguments):
        """A step that only the first prompt to come here takes."""
        if not (FOLDER / "done-once").exists():
            (FOLDER / "done-once").touch()
            await getattr(self, name)(*arguments)

    async def poison(self, *error):
        """Fail this prompt and every later one of the session."""
        (FOLDER / f"poison-{self.session}").write_text(json.dumps(error))
        await self.fail(*error)

    async def exit(self, code):
        print("the last words", file=sys.stderr, flush=True)
        os._exit(code)

    async def spawn(self):
        log("spawned", child=subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL).pid)

    async def print(self, line):
        print(line, flush=True)


class Agent:
    def __init__(self, connection):
        self.connection = connection
        self.runs = {}
        self.open = set()
        self.numbers = itertools.count()

    async def initialize(self, protocol_version, **_):
        await gate("initialize")
        capabilities = {
            "loadSession": "forgetful" not in FEATURES and "resume" not in FEATURES,
            "promptCapabilities": {"image": "media" in FEATURES, "embeddedContext": "media" in FEATURES},
            "sessionCapabilities": {"close": {}, **({"resume": {}} if "resume" in FEATURES else {})},
        }
        return {
            "protocolVersion": 99 if "future" in FEATURES else protocol_version,
            "agentCapabilities": capabilities,
            "authMethods": given("logins") or [],
            "_meta": {"steering": {"supported": "steering" in FEATURES}},
        }

    async def authenticate(self, method_id):
        log("authenticate", method=method_id)
        if "wrong" in method_id:
            raise RequestError(-32000, "No such key")
        (FOLDER / "logged-out").unlink(missing_ok=True)

    async def session_new(self, cwd, mcp_servers, **_):
        await gate("new")
        if (FOLDER / "logged-out").exists():
            raise RequestError(-32000, "Authentication required")
        session = str(next(self.numbers)) if "forgetful" in FEATURES else uuid.uuid4().hex
        starting = {option["id"]: option["currentValue"] for option in (given("offer") or {}).get("configOptions", ())}
        self.save(session, {"said": [], "mode": "work", "model": "small"} | starting)
        self.open.add(session)
        log("new", session=session, cwd=cwd)
        return {"sessionId": session, **self.choices(session)}

    async def session_load(self, session_id, cwd, mcp_servers, **_):
        await gate("load")
        await self.session_resume(session_id)
        run = Run(self.connection, session_id)
        for text in self.stored(session_id)["said"]:
            await run.say(text, "user_message_chunk")
            await run.tool("replayed", {"status": "completed"})
            await gate("replay")
            await run.say("replayed")
        return self.choices(session_id)

    async def session_resume(self, session_id, **_):
        if not (FOLDER / f"session-{session_id}").exists():
            raise RequestError(-32002, "Resource not found")
        self.open.add(session_id)
        log("load", session=session_id)

    async def session_close(self, session_id, **_):
        self.open.remove(session_id)
        log("close", session=session_id)

    async def session_set_mode(self, session_id, mode_id, **_):
        await gate("set_mode")
        await Run(self.connection, session_id).say(f"[MODE_UPDATE] {mode_id}")
        self.save(session_id, self.stored(session_id) | {"mode": mode_id})

    async def session_set_model(self, session_id, model_id, **_):
        self.save(session_id, self.stored(session_id) | {"model": model_id})

    async def session_set_config_option(self, config_id, session_id, value, **_):
        self.save(session_id, self.stored(session_id) | {config_id: value})
        return {"configOptions": self.choices(session_id)["configOptions"]}

    async def session_prompt(self, session_id, prompt, **_):
        if session_id in self.runs or session_id not in self.open:
            log("violation", what="a prompt for a session that is busy or not open")
        stored = self.stored(session_id)
        texts = [block["text"] for block in prompt if "text" in block]
        last = texts[-1] if texts else ""
        self.save(session_id, stored | {"said": [*stored["said"], last]})
        log("prompt", session=session_id, texts=texts, blocks=prompt, **stored)
        for word, error in (given("refused") or {}).items():
            if word in json.dumps([stored["said"], prompt]):
                raise RequestError(400, error)
        if error := given(f"poison-{session_id}"):
            await Run(self.connection, session_id).fail(*error)
        run = self.runs[session_id] = Run(self.connection, session_id)
        try:
            steps = json.loads(last) if last.startswith("[[") else given("reply") or [["say", f"echo: {last}"]]
            for name, *arguments in steps:
                await getattr(run, name)(*arguments)
                if run.cancelled:
                    return {"stopReason": "cancelled"}
            return run.answer
        finally:
            del self.runs[session_id]
            log("ended")

    async def session_cancel(self, session_id, **_):
        log("cancel", session=session_id)
        if run := self.runs.get(session_id):
            run.cancelled = True

    async def _session_steering(self, session_id, prompt, _meta):
        text = prompt[0]["text"]
        log("session/steering", text=text, meta=_meta)
        await gate("steering")
        run = self.runs.get(session_id)
        if run is None and "strict" in FEATURES:
            raise RequestError(-32600, "Invalid request")
        if run is None:
            return {"outcome": "startedNewTurn" if "detaching" in FEATURES else "promptRequired"}
        await run.say(f"steered: {text}")
        return {"outcome": "injected"}

    def choices(self, session):
        stored = self.stored(session)
        if offer := given("offer"):
            for option in offer.get("configOptions", ()):
                option["currentValue"] = stored.get(option["id"], option["currentValue"])
            return offer
        if "choices" not in FEATURES:
            return {}
        modes = [{"id": mode, "name": mode} for mode in ("reckless", "work", "plan")]
        models = [{"value": model, "name": model} for model in ("small", "large")]
        model = {"id": "model", "name": "Model", "category": "model", "type": "select", "options": models}
        return {
            "modes": {"currentModeId": stored["mode"], "availableModes": modes},
            "configOptions": [model | {"currentValue": stored["model"]}],
        }

    def stored(self, session):
        return json.loads((FOLDER / f"session-{session}").read_text())

    def save(self, session, state):
        (FOLDER / f"session-{session}").write_text(json.dumps(state))


if __name__ == "__main__":
    log("start", env=dict(os.environ))
    if (FOLDER / "broken").exists():
        sys.exit("this agent is broken")
    connection = Connection()
    asyncio.run(connection.serve(Agent(connection)))
