from contextlib import asynccontextmanager

from benchmarks.suite import verify
from benchmarks.workload import reply_to

GUARANTEES = (
    "keeps order per session and stores the reply; runs its own agent loop; "
    "made to sync each commit here, which by default it does not"
)


class ScriptedModels:
    """A provider that answers at once."""

    def __init__(self):
        from pi_durable import Model

        self.model = Model(provider="scripted", model_id="scripted", context_window=10**9, max_tokens=1000)
        self.replies = {}

    def get_model(self, provider, model_id):
        return self.model

    def stream_simple(self, model, request, options):
        text = next(each for each in reversed(request["messages"]) if each["role"] == "user")["content"]
        self.replies[text] = reply_to(text)
        return Answer(self.replies[text])


class Answer:
    """A stream with no partial events."""

    def __init__(self, text):
        self._text = text

    def __aiter__(self):
        return self

    async def __anext__(self):
        raise StopAsyncIteration

    async def result(self):
        from pi_durable.providers.usage import zero_usage

        origin = {"api": "scripted", "provider": "scripted", "model": "scripted", "timestamp": 0}
        content = [{"type": "text", "text": self._text}]
        return {"role": "assistant", "content": content, "usage": zero_usage(), "stopReason": "stop", **origin}


@asynccontextmanager
async def contender(run):
    from pi_durable import Harness, create_registry
    from pi_durable.context import BACKGROUND_CONTEXT as CONTEXT
    from pi_durable.storage.sqlite.posix import open_posix_sqlite_database
    from pi_durable.storage.sqlite.storage import SqliteStorage

    database = await open_posix_sqlite_database(run.store)
    await database.exec("PRAGMA synchronous = FULL")
    models = ScriptedModels()
    harness = await Harness.open(
        await SqliteStorage.open(database), {"models": models, "registry": create_registry()}, CONTEXT
    )
    options = {"ownership": {"kind": "ownerless"}, "agent": {"model": {"provider": "scripted", "modelId": "scripted"}}}
    conversations = {}

    async def submit(session, text):
        if session not in conversations:
            conversations[session] = await harness.create_conversation(options, CONTEXT)
        draft = {"type": "input", "content": text, "when_busy": "followUp"}
        submission = await conversations[session].submit(draft, CONTEXT)

        async def wait():
            settled = await submission.wait(CONTEXT)
            verify(settled["status"] == "done", f"the submission ended as {settled}")
            return models.replies.pop(text)

        return wait

    try:
        yield submit
    finally:
        await harness.close(CONTEXT)
