"""The toolkit under an adapter whose model is a function."""

import pytest

from tests.support.talk import ask
from turnkeeper import Attachment, Draft, Limits, Principal, Tool
from turnkeeper.agents.toolkit import Conversation, Options, Prompt, ProviderError, Response, ToolCall

TOO_LONG = ProviderError("prompt is too long", status_code=400)


class Adapter:
    """Its messages are plain texts, and `model(messages)` gives a `Response` or raises."""

    def __init__(self, model=lambda _: Response("fine"), **options):
        self.model, self.options = model, Options("plain", **options)
        self.requests, self.summarized, self.translated = [], [], []

    def to_messages(self, item):
        self.translated.append(item.id)
        if isinstance(item, Prompt):
            return list(map(str, item.parts))
        return [item.text, *(call.result.text for call in item.calls)]

    async def summarize(self, _, text):
        if len(text) > 5000:
            raise TOO_LONG
        self.summarized.append(text)
        return Response("in short")

    async def __call__(self, turn):
        async def answer():
            while True:
                self.requests.append(await chat.translate(await chat.before_request(), self.to_messages))
                if not await chat.record(self.model(self.requests[-1])):
                    return

        chat = Conversation(turn, self.options, self.summarize)
        await chat.run(answer)


def within_window(model=lambda _: Response("fine")):
    def limited(messages):
        if len("".join(messages)) > 5000:
            raise TOO_LONG
        return model(messages)

    return limited


def pages(size: int) -> str:
    return "x" * size


PAGES = [Tool(pages, effect="read")]


def test_a_turn_translates_only_what_is_new(open_host):
    chat = open_host(adapter := Adapter()).session("chat")
    for text in "ABC":
        ask(chat, text)
    assert adapter.requests[-1] == ["A", "fine", "B", "fine", "C"]
    assert len(adapter.translated) == 5


def test_a_new_session_with_an_old_id_knows_nothing_of_the_old_one(open_host):
    host = open_host(adapter := Adapter())
    for text in "AB":
        chat = host.session("chat")
        chat.wait(chat.submit(text, id="same").id)
        chat.delete()
    assert adapter.requests == [["A"], ["B"]]


def test_a_turn_is_compacted_between_its_steps_and_keeps_its_question(open_host):
    steps = iter([Response(calls=[ToolCall("c", "pages", {"size": 2000})])] * 3)
    adapter = Adapter(within_window(lambda _: next(steps, Response("done"))))
    chat = open_host(adapter, tools=PAGES).session("chat")
    assert ask(chat, "Read three pages").reply == "done"
    summary, question, last_step = adapter.requests[-1]
    assert ("in short" in summary, question, "pages" in last_step) == (True, "Read three pages", True)
    assert [entry.role for entry in chat.transcript()].count("tool_call") == 3


def test_a_history_of_many_windows_is_summarized_whole_and_in_order(open_host):
    chat = open_host(adapter := Adapter(within_window())).session("chat")
    texts = [f"<{number}> {'blah ' * 200}" for number in range(60)]
    chat.import_transcript([{"role": ("user", "assistant")[n % 2], "text": text} for n, text in enumerate(texts)])
    assert ask(chat, "So?").reply == "fine"
    places = [" ".join(adapter.summarized).index(f"<{number}>") for number in range(60)]
    assert places == sorted(places)


def test_a_useless_summary_fails_the_turn_and_keeps_the_history(open_host):
    chat = open_host(adapter := Adapter(within_window())).session("chat")

    async def blank(*_):
        return Response(" ")

    adapter.summarize = blank
    ask(chat, "a" * 3000)
    assert "history is kept" in ask(chat, "b" * 3000).turn.error
    assert "summary" not in [entry.role for entry in chat.transcript()]


@pytest.mark.parametrize("huge", ["result", "attachment"])
def test_one_huge_item_is_clipped_even_without_auto_compact(open_host, huge):
    steps = iter([Response(calls=[ToolCall("c", "pages", {"size": 100_000})])] if huge == "result" else [])
    adapter = Adapter(within_window(lambda _: next(steps, Response("fine"))), auto_compact=False)
    chat = open_host(adapter, tools=PAGES).session("chat")
    files = [Attachment("data:text/plain," + "x" * 100_000)] if huge == "attachment" else []
    note, reply = ask(chat, Draft("Look", files)).texts
    assert ("too long" in note, reply, adapter.summarized) == (True, "fine", [])
    assert "characters are left out" in adapter.requests[-1][-1]


def test_of_two_attachments_only_the_refused_one_is_left_out(open_host):
    def model(messages):
        if "image/tiff" in str(messages):
            raise ProviderError("unsupported image", status_code=400)
        return Response("fine")

    chat = open_host(adapter := Adapter(model)).session("chat")
    ask(chat, Draft("Look", [Attachment(f"data:image/{kind};base64,AAAA") for kind in ("png", "tiff")]))
    assert ["File" in part for part in adapter.requests[-1]] == [False, True, False]


def test_a_message_that_was_refused_is_left_out_after_a_later_one_too(open_host):
    def model(messages):
        if "rude" in messages:
            raise ProviderError("the content was flagged", status_code=400)
        return Response("fine")

    chat = open_host(adapter := Adapter(model)).session("chat")
    assert [ask(chat, text).turn.status for text in ("kind", "rude", "sorry")] == ["completed", "failed", "completed"]
    assert adapter.requests[-1][:2] == ["kind", "fine"]


def test_a_response_too_large_to_store_is_clipped_and_partial(open_host):
    adapter = Adapter(lambda _: Response("word " * 10_000))
    result = ask(open_host(adapter, limits=Limits(entry_bytes=5000)).session("chat"), "A")
    assert (result.partial, "characters are left out" in result.reply) == (True, True)


def test_authors_are_still_named_after_a_compaction(open_host):
    host = open_host(adapter := Adapter())
    ask(host.session("chat", principal=Principal("ada")), "A")
    host.session("chat").compact()
    ask(host.session("chat", principal=Principal("bob")), "B")
    assert adapter.requests[-1][-1] == '[From "bob". All earlier messages were from "ada"]\nB'
