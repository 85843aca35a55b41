"""Gets a request through that the provider has refused: by compacting the history, or by leaving something out."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from turnkeeper.agents.toolkit import omissions, wording
from turnkeeper.agents.toolkit.failures import Failure
from turnkeeper.agents.toolkit.history import Marks
from turnkeeper.agents.toolkit.items import File, Item, Prompt, Step
from turnkeeper.agents.toolkit.omissions import Omission, Trial
from turnkeeper.agents.toolkit.recorder import Recorder
from turnkeeper.agents.toolkit.summary import SMALLEST_PIECE, Summarize, Summarizer, UselessSummary
from turnkeeper.models.errors import TooLarge
from turnkeeper.models.records import Draft
from turnkeeper.runtime.turn import Turn

MOST_COMPACTIONS = 3
LAST_STEP_CHARACTERS = 600
# An item that is this much of a history is clipped, since compacting the rest could not make room for it.
SHARE_TO_CLIP = 0.8
SHARE_TO_CLIP_WITHOUT_COMPACTION = 0.5


class Recovery:
    """An omission is only a `trial` until a request goes through, so an error with another cause changes nothing."""

    def __init__(self, turn: Turn, recorder: Recorder, summarize: Summarize, *, auto_compact: bool) -> None:
        self._turn = turn
        self._recorder = recorder
        self._summarize = summarize
        self._auto_compact = auto_compact
        self._start_afresh()
        self._compactions = 0

    def _start_afresh(self) -> None:
        self.trial: Trial = []
        self._clips: Trial = []
        self._after_overflow: Iterator[Trial] | None = None
        self._after_refusal: Iterator[Trial] | None = None

    async def went_through(self) -> None:
        trial, refused = self.trial, self._after_refusal is not None
        self._start_afresh()
        self._compactions = 0
        if trial:
            cause = "The provider refused the request" if refused else "The request was too long for the model"
            await self._recorder.entry("assistant", omissions.describe(trial, cause), Marks(left_out=trial))

    async def try_again(self, failure: Failure, items: Sequence[Item], carried: Marks) -> bool:
        """Change what the next request holds. `False` if there is nothing left to try."""
        inputs = {message.id for message in self._turn.inputs}
        inputs |= {item.id for item in items if isinstance(item, Prompt) and item.turn_id == self._turn.id}
        if failure.kind != "overflow":
            explained = failure.kind == "content"
            self._after_refusal = self._after_refusal or omissions.after_refusal(items, inputs, explained=explained)
            if (trial := next(self._after_refusal, None)) is not None:
                self.trial = self._clips + trial
            return trial is not None
        share = SHARE_TO_CLIP if self._auto_compact else SHARE_TO_CLIP_WITHOUT_COMPACTION
        self._after_overflow = self._after_overflow or omissions.after_overflow(items, inputs, share)
        if clips := next(self._after_overflow, None):
            self.trial = [each for each in self.trial if each not in self._clips] + clips
            self._clips = clips
            return True
        return self._auto_compact and await self._make_room(omissions.without(items, self.trial), inputs, carried)

    async def compact(self, items: Sequence[Item], carried: Marks, kept: Sequence[Draft] = ()) -> None:
        text = "\n".join(line for item in items for line in omissions.as_lines(item))
        summarizer = Summarizer(self._summarize)
        summary = await summarizer.summary_of(text)
        if self._turn.kind != "compact" and len(summary) >= len(text) > 2 * SMALLEST_PIECE:
            raise UselessSummary("the model's summary is no shorter than the history, so the history is kept")
        try:
            data = replace(carried, kept=list(kept)).data()
            await self._turn.compact(summary, data=data, usage=summarizer.usage)
        except TooLarge:
            await self._turn.compact(summary, data=carried.data(), usage=summarizer.usage)
        self._recorder.wrote = True

    async def _make_room(self, items: Sequence[Item], inputs: set[str], carried: Marks) -> bool:
        """What the turn is answering follows the summary word for word, unless that has proved too long."""
        asked = [item for item in items if isinstance(item, Prompt) and item.id in inputs]
        keeps = not self._compactions and len(asked) < len(items)
        small = sum(map(omissions.weight, items)) < SMALLEST_PIECE
        if self._compactions == MOST_COMPACTIONS or (small and not keeps):
            return False
        kept = [_as_draft(prompt) for prompt in asked] if keeps else []
        if keeps and isinstance(last := items[-1], Step):
            brief = omissions.leave_out(last, Omission(last.id, "middle", LAST_STEP_CHARACTERS))
            kept.append(Draft("\n".join([wording.LAST_STEP, *omissions.as_lines(brief), wording.GO_ON])))
        await self.compact(items, carried, kept or [Draft(wording.GO_ON)])
        self._compactions += 1
        self._start_afresh()
        return True


def _as_draft(prompt: Prompt) -> Draft:
    files = [part.attachment if isinstance(part, File) else part for part in prompt.parts if not isinstance(part, str)]
    return Draft("\n\n".join(part for part in prompt.parts if isinstance(part, str)), tuple(files))
