"""One start of a turn, as an adapter sees it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from turnkeeper.agents.toolkit import mending, omissions, wording
from turnkeeper.agents.toolkit.failures import backoff, classify
from turnkeeper.agents.toolkit.history import Histories, History, Marks
from turnkeeper.agents.toolkit.items import Item, Prompt, Response, Step, ToolCall
from turnkeeper.agents.toolkit.recorder import Recorder
from turnkeeper.agents.toolkit.recovery import Recovery
from turnkeeper.agents.toolkit.summary import Summarize
from turnkeeper.agents.toolkit.tools import Delegate, Tools
from turnkeeper.models.checks import check_choice, check_id, check_type
from turnkeeper.models.errors import TurnStopped
from turnkeeper.models.parts import PartKind
from turnkeeper.models.records import Attachment, Effect
from turnkeeper.runtime.runner import check_async_function
from turnkeeper.runtime.turn import Turn

T = TypeVar("T")


class Options:
    """What an adapter's turns have in common. Make it once, since it remembers the histories that they have read.

    Args:
        name: The key of the adapter's native data in entries.
        effects: `read` or `edit` for the agent's own tools, by name. Any other counts as `execute`.
        auto_compact: Whether a history that outgrows the model's window is compacted.
        open_attachment: An async function that gives the content of an attachment that is not a `data:` URI.
    """

    def __init__(
        self,
        name: str,
        *,
        effects: Mapping[str, Effect] | None = None,
        auto_compact: bool = True,
        open_attachment: Callable[[Attachment], Awaitable[Any]] | None = None,
    ) -> None:
        check_type("effects", effects or {}, Mapping)
        for tool, effect in (effects or {}).items():
            check_choice(f"the effect of {tool!r}", effect, Effect)
        check_type("auto_compact", auto_compact, bool)
        if open_attachment is not None:
            check_async_function("open_attachment", open_attachment, "attachment")
        self.name = check_id("name", name)
        self.effects = dict(effects or {})
        self.auto_compact = auto_compact
        self.open_attachment = open_attachment
        self.histories = Histories()


class Conversation:
    """Gives an adapter the history for each request, records what comes back, and deals with what goes wrong.

    Args:
        turn: Nothing may have been taken from it yet.
        options: The adapter's one `Options`.
        summarize: Makes one request from instructions and a text, with no tools, and returns its `Response`.
        delegate: Runs a subagent. Without it, the model is offered none.
    """

    def __init__(self, turn: Turn, options: Options, summarize: Summarize, delegate: Delegate | None = None) -> None:
        self.turn = turn
        self._options = options
        self._history = History(options.name)
        self._recorder = Recorder(turn, options.name)
        self._recovery = Recovery(turn, self._recorder, summarize, auto_compact=options.auto_compact)
        self.tools = Tools(turn, self._recorder, options.effects, delegate)
        self.instructions = wording.instructions(turn, delegates=delegate is not None)
        """To add to the agent's own."""
        self._requesting = False
        self._reply = Response()

    async def run(self, answer: Callable[[], Awaitable[object]]) -> None:
        """Do the whole turn. `answer` runs the framework from `history()` until the model is done.

        It is called again for late steering, and after a refused request. So it must keep nothing from its last call.
        """
        turn, options = self.turn, self._options
        turn.resumable = True
        await turn.take()
        self._history = options.histories.borrow(options.name, turn.session_id)
        try:
            await self._until_stopped(self._compact() if turn.kind == "compact" else self._converse(answer))
        except Exception as error:
            if self._requesting and (failure := classify(error)).passes:
                raise backoff(failure, error, turn.starts) from error
            raise
        finally:
            # A framework's task may outlive the turn, and must not touch what the next one reads.
            options.histories.give_back(options.name, turn.session_id, self._history)
            self._history = History(options.name)

    async def history(self) -> list[Item]:
        """What the model is to be sent. An item that has not changed is the same object as before."""
        await self._read()
        items = self._history.items(self.turn.id)
        return omissions.without(items, self._recovery.trial) if self._recovery.trial else items

    async def translate(self, items: Sequence[Item], translate: Callable[[Item], Sequence[T]]) -> list[T]:
        """The messages that `translate` makes of `items`. They are kept for later turns, so do not change them.

        In a prompt, it finds each `Attachment` replaced by what `open_attachment` gave, or by a text that names it.
        If it raises, it is given the item again without `native`.
        """
        messages: list[T] = []
        for item in items:
            if item.memo:
                messages += item.memo
            elif isinstance(item, Prompt) and any(isinstance(part, Attachment) for part in item.parts):
                messages += translate(replace(item, parts=tuple([await self._opened(part) for part in item.parts])))
            else:
                try:
                    item.memo.extend(translate(item))
                except Exception:  # another version of the framework wrote it, or somebody's import
                    item.memo.extend(translate(omissions.plain(item)))
                messages += item.memo
        return messages

    async def before_request(self) -> list[Item]:
        """Call it before each model request. It takes steering, and returns `history()`.

        From here until `record`, an error counts as the provider's, and a stop cancels the run.

        Raises:
            TurnStopped: The turn is stopping, or its host is closing. Let it propagate.
        """
        self._requesting = False
        await self.tools.close_open()
        await self._take()
        if error := self.tools.passing_error:
            raise backoff(classify(error), error, self.turn.starts) from error
        items = await self.history()
        self.begin_request()
        return items

    def end_request(self) -> None:
        """Say that no request is under way, where the agent's own code runs between `before_request` and `record`."""
        self._requesting = False

    def begin_request(self) -> None:
        """After `end_request`, say that the request goes out now.

        Raises:
            TurnStopped: The turn is stopping.
        """
        if self.turn.stopping:
            raise TurnStopped(f"turn {self.turn.id} is stopping")
        self._requesting = True

    async def emit(self, text: str | None, kind: PartKind = "text", call_id: str | None = None) -> None:
        """Stream a piece of the response: `text`, `reasoning`, or `tool_input` with the model's id for the call."""
        if text:
            if self._recovery.trial:
                await self._recovery.went_through()
            if kind == "tool_input":
                call_id = mending.call_id(call_id, self._history.call_ids)
            self._recorder.emit(text, kind, call_id)

    async def record(
        self, response: Response, native: Any = None, *, keep_blank: bool = False, more: bool = False, state: Any = None
    ) -> list[ToolCall]:
        """Store a whole response, before any of its tools run.

        Args:
            response: As the model gave it.
            native: JSON that comes back as `Step.native`, for what only the provider understands.
            keep_blank: Whether `native` is worth sending again even if there is no text and no call.
            more: Whether the run goes on although there is no call, so that a resumed turn must not end here.
            state: As for `keep`, with no entry of its own.

        Returns:
            Its calls, in order and mended. Use their ids, names and arguments from now on. One that already has a
            `result` must not run: its arguments are unusable, plan mode forbids it, or the turn is stopping.
        """
        self._requesting = False
        await self._recovery.went_through()
        if not (keep_blank or response.calls or response.text.strip()):
            native = None
        self._reply = response
        return await self.tools.begin(
            await self._recorder.response(response, native, self._history.call_ids, more=more, state=state)
        )

    async def record_output(self, text: str) -> None:
        """Make `text` the turn's reply, if the last response did not say it. The model is not sent it."""
        if text != self._reply.text or self._reply.calls:
            await self._recorder.entry("assistant", text, Marks(output=True), partial=self._reply.partial)

    async def tell(self, text: str, native: Any = None) -> None:
        """Add a prompt that is no user's message to the history, such as a validator's feedback."""
        await self._recorder.entry("assistant", "", Marks(prompt=text), native)

    async def withdraw(self, prompt: Prompt, cause: str) -> None:
        """Keep a prompt from this request and every later one, as a guardrail asks. The transcript gives `cause`."""
        self._requesting = False
        left_out = [omissions.Omission(prompt.id, "all")]
        await self._recorder.entry("assistant", omissions.describe(left_out, cause), Marks(left_out=left_out))

    async def kept(self) -> Any:
        """What `keep` was last given in this session, or `None`. An import can put anything here."""
        await self._read()
        return self._history.state.get(self._options.name)

    async def keep(self, state: Any) -> None:
        """Store JSON for later turns, in a blank entry. It outlasts a compaction, and follows a rewind or a fork.

        A turn's last assistant entry is its reply, so end with `record` or `record_output`.

        Raises:
            TooLarge: It passes `Limits.entry_bytes`.
        """
        self._reply = replace(self._reply, text="")
        await self._recorder.entry("assistant", "", Marks(state={self._options.name: state}, output=True, more=True))

    async def _converse(self, answer: Callable[[], Awaitable[object]]) -> None:
        turn = self.turn
        await self._resume()
        if turn.plan is not None and turn.id not in self._history.prompted_in:
            await self.tell(f"{wording.APPROVED}\n\n{turn.plan}")
        elif self._history.answered_in == turn.id and not await self._take():
            return
        while True:
            try:
                await answer()
            except Exception as error:
                if not (self._requesting and await self._recover(error)):
                    raise
                self._requesting = False
            else:
                self._requesting = False
                await self.tools.close_open()
                if not await self._take():  # steering that came during the last response
                    return

    async def _resume(self) -> None:
        """Run the host's calls that waited for a person, and leave the agent's own in `tools.open`."""
        waiting = [entry for entry in self.turn.waiting_calls if any(s.name == entry.text for s in self.turn.tools)]
        if waiting:
            calls = [ToolCall(entry.call_id or "", entry.text, entry.data) for entry in waiting]
            await asyncio.gather(*map(self.tools.host_call, calls))
        await self._read()
        step: Step | None = self._history.last_step()
        if step and step.turn_id == self.turn.id:
            self.tools.resume(step.calls, {call.id for call in step.calls if self._history.has_entry(call)})

    async def _recover(self, error: Exception) -> bool:
        failure = classify(error)
        if failure.kind not in ("overflow", "content", "unexplained"):
            return False
        await self._read()
        return await self._recovery.try_again(failure, self._history.items(self.turn.id), self._history.outlasting())

    async def _compact(self) -> None:
        await self._read()
        if items := self._history.everything():
            self.begin_request()
            await self._recovery.compact(items, self._history.outlasting())

    async def _until_stopped(self, work: Awaitable[None]) -> None:
        """A stop cancels a request, whose text the host keeps. Tools go on, and the next `take()` ends the turn."""

        async def watch() -> None:
            await self.turn.stopped()
            if self._requesting:
                cut.reschedule(0)

        try:
            async with asyncio.timeout(None) as cut:
                watcher = asyncio.create_task(watch())
                try:
                    await work
                finally:
                    watcher.cancel()
        except TimeoutError:
            if cut.expired():
                raise TurnStopped(f"turn {self.turn.id} is stopping") from None
            raise

    async def _take(self) -> bool:
        taken = bool(await self.turn.take())
        self._recorder.wrote |= taken
        return taken

    async def _read(self) -> None:
        if self._recorder.wrote:
            self._recorder.wrote = False
            self._history.update(await self.turn.history())

    async def _opened(self, part: Any) -> Any:
        if not isinstance(part, Attachment):
            return part
        opened = await self._options.open_attachment(part) if self._options.open_attachment else None
        return wording.mention(part) if opened is None else opened
