"""An ACP agent: `scripted_agent.py FOLDER [FEATURE...]`. It does without the SDK, which takes a second to import.

It keeps its sessions in FOLDER and logs each call there. A prompt whose last block is a JSON list is
a script, with the steps of `Run`; any other is echoed. A file named `hold-X` keeps it at the gate X.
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


class RequestError(Exception):
    """Its arguments are a JSON-RPC code and a message."""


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
            if "method" in message:
                self.handlers.add(asyncio.create_task(self.handle(agent, message)))
            else:
                self.answers[message["id"]].set_result(message["result"])

    async def handle(self, agent, message):
        params = {re.sub("(?=[A-Z])", "_", name).lower(): value for name, value in message["params"].items()}
        try:
            answer = {"result": await getattr(agent, message["method"].replace("/", "_"))(**params) or {}}
        except RequestError as error:
            answer = {"error": dict(zip(("code", "message"), error.args, strict=True))}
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
        self.ending = None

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

    async def wait(self, name):
        await gate(name, unless=lambda: self.cancelled)

    async def ignore_cancel(self, name):
        await gate(name)
        self.cancelled = False

    async def end(self, reason):
        self.ending = reason

    async def fail(self, message):
        raise RequestError(-32603, message)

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
            "_meta": {"steering": {"supported": "steering" in FEATURES}},
        }

    async def session_new(self, cwd, mcp_servers, **_):
        await gate("new")
        if (FOLDER / "logged-out").exists():
            raise RequestError(-32000, "Authentication required")
        session = str(next(self.numbers)) if "forgetful" in FEATURES else uuid.uuid4().hex
        self.save(session, {"said": [], "mode": "work", "model": "small"})
        self.open.add(session)
        log("new", session=session, cwd=cwd)
        return {"sessionId": session, **self.choices(session)}

    async def session_load(self, session_id, cwd, mcp_servers, **_):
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
        self.save(session_id, self.stored(session_id) | {"mode": mode_id})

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
        log("prompt", session=session_id, texts=texts, blocks=prompt, mode=stored["mode"], model=stored["model"])
        run = self.runs[session_id] = Run(self.connection, session_id)
        try:
            for name, *arguments in json.loads(last) if last.startswith("[[") else [["say", f"echo: {last}"]]:
                await getattr(run, name)(*arguments)
                if run.cancelled:
                    return {"stopReason": "cancelled"}
            return {"stopReason": run.ending or "end_turn"}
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
        if "choices" not in FEATURES:
            return {}
        stored = self.stored(session)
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
