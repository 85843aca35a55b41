"""An ACP agent on the official SDK: `scripted_agent.py FOLDER [FEATURE...]`.

It keeps its sessions in FOLDER and logs each call there. A prompt whose last block is a JSON list is
a script, with the steps of `Run`; any other is echoed. A file named `hold-X` keeps it at the gate X.
"""

import asyncio
import itertools
import json
import os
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


class Run:
    def __init__(self, connection, session):
        self.connection = connection
        self.session = session
        self.cancelled = False
        self.ending = None

    async def update(self, update):
        # Raw, so that a script can send what the SDK would refuse to.
        await self.connection._conn.send_notification("session/update", {"sessionId": self.session, "update": update})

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
        options = [schema.PermissionOption(option_id=kind, name=kind, kind=kind) for kind in kinds]
        call = schema.ToolCallUpdate.model_validate({"toolCallId": id, "title": id, **fields})
        answer = await self.connection.request_permission(session_id=self.session, tool_call=call, options=options)
        log("answer", call=id, chosen=getattr(answer.outcome, "option_id", None))

    async def wait(self, name):
        await gate(name, unless=lambda: self.cancelled)

    async def ignore_cancel(self, name):
        await gate(name)
        self.cancelled = False

    async def end(self, reason):
        self.ending = reason

    async def fail(self, message):
        raise acp.RequestError(-32603, message)

    async def exit(self, code):
        print("the last words", file=sys.stderr, flush=True)
        os._exit(code)

    async def spawn(self):
        log("spawned", child=subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL).pid)

    async def print(self, line):
        os.write(STDOUT, f"{line}\n".encode())


class Agent:
    def __init__(self):
        self.runs = {}
        self.open = set()
        self.numbers = itertools.count()

    def on_connect(self, connection):
        self.connection = connection

    async def initialize(self, protocol_version, **_):
        await gate("initialize")
        capabilities = {
            "loadSession": "forgetful" not in FEATURES and "resume" not in FEATURES,
            "promptCapabilities": {"image": "media" in FEATURES, "embeddedContext": "media" in FEATURES},
            "sessionCapabilities": {"close": {}, **({"resume": {}} if "resume" in FEATURES else {})},
        }
        return schema.InitializeResponse.model_validate(
            {
                "protocolVersion": 99 if "future" in FEATURES else protocol_version,
                "agentCapabilities": capabilities,
                "_meta": {"steering": {"supported": "steering" in FEATURES}},
            }
        )

    async def new_session(self, cwd, **_):
        await gate("new")
        if (FOLDER / "logged-out").exists():
            raise acp.RequestError.auth_required()
        session = str(next(self.numbers)) if "forgetful" in FEATURES else uuid.uuid4().hex
        self.save(session, {"said": [], "mode": "work", "model": "small"})
        self.open.add(session)
        log("new", session=session, cwd=cwd)
        return schema.NewSessionResponse(session_id=session, **self.choices(session))

    async def load_session(self, session_id, **_):
        await self.resume_session(session_id)
        run = Run(self.connection, session_id)
        for text in self.stored(session_id)["said"]:
            await run.say(text, "user_message_chunk")
            await run.tool("replayed", {"status": "completed"})
            await gate("replay")
            await run.say("replayed")
        return schema.LoadSessionResponse(**self.choices(session_id))

    async def resume_session(self, session_id, **_):
        if not (FOLDER / f"session-{session_id}").exists():
            raise acp.RequestError.session_not_found(session_id)
        self.open.add(session_id)
        log("load", session=session_id)
        return schema.ResumeSessionResponse()

    async def close_session(self, session_id, **_):
        self.open.remove(session_id)
        log("close", session=session_id)

    async def set_session_mode(self, session_id, mode_id, **_):
        self.save(session_id, self.stored(session_id) | {"mode": mode_id})

    async def set_config_option(self, config_id, session_id, value, **_):
        self.save(session_id, self.stored(session_id) | {config_id: value})
        return schema.SetSessionConfigOptionResponse(config_options=self.choices(session_id)["config_options"])

    async def prompt(self, session_id, prompt, **_):
        if session_id in self.runs or session_id not in self.open:
            log("violation", what="a prompt for a session that is busy or not open")
        stored = self.stored(session_id)
        blocks = [block.model_dump(by_alias=True, exclude_none=True) for block in prompt]
        texts = [block["text"] for block in blocks if "text" in block]
        last = texts[-1] if texts else ""
        self.save(session_id, stored | {"said": [*stored["said"], last]})
        log("prompt", session=session_id, texts=texts, blocks=blocks, mode=stored["mode"], model=stored["model"])
        run = self.runs[session_id] = Run(self.connection, session_id)
        try:
            for name, *arguments in json.loads(last) if last.startswith("[[") else [["say", f"echo: {last}"]]:
                await getattr(run, name)(*arguments)
                if run.cancelled:
                    return schema.PromptResponse(stop_reason="cancelled")
            return schema.PromptResponse(stop_reason=run.ending or "end_turn")
        finally:
            del self.runs[session_id]
            log("ended")

    async def cancel(self, session_id, **_):
        log("cancel", session=session_id)
        if run := self.runs.get(session_id):
            run.cancelled = True

    async def ext_method(self, method, params):
        text = params["prompt"][0]["text"]
        log(method, text=text, meta=params["_meta"])
        await gate("steering")
        run = self.runs.get(params["sessionId"])
        if run is None and "strict" in FEATURES:
            raise acp.RequestError.invalid_request()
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
            "config_options": [model | {"currentValue": stored["model"]}],
        }

    def stored(self, session):
        return json.loads((FOLDER / f"session-{session}").read_text())

    def save(self, session, state):
        (FOLDER / f"session-{session}").write_text(json.dumps(state))


if __name__ == "__main__":
    log("start", env=dict(os.environ))
    if (FOLDER / "broken").exists():
        sys.exit("this agent is broken")

    import acp  # slow, so a broken start does without
    from acp import schema

    STDOUT = os.dup(1)
    asyncio.run(acp.run_agent(Agent(), use_unstable_protocol=True))
