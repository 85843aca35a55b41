"""Summarizes a history, even one that has outgrown the model's context window."""

from collections.abc import Sequence

from pydantic_ai import Agent, FallbackExceptionGroup, ModelContextWindowExceededError
from pydantic_ai.models import Model

from turnkeeper.agents.pydantic_ai._models import brief_retries
from turnkeeper.agents.toolkit.wording import SUMMARIZE, as_line
from turnkeeper.models.records import Entry
from turnkeeper.runtime.turn import Turn

# A model that refuses this few characters has some other trouble.
SMALLEST_PIECE = 2_000


async def summarize(turn: Turn, history: Sequence[Entry], model: Model | str | None) -> str:
    """The model is given text, since it has neither the tools nor the files."""
    summarizer = Agent(model, instructions=SUMMARIZE, capabilities=[brief_retries(model)])

    async def summary_of(text: str) -> str:
        await turn.take()  # a compaction takes no input, but it may be stopped
        try:
            return (await summarizer.run(text, infer_name=False)).output
        except Exception as error:
            if not _overflowed(error) or len(text) <= SMALLEST_PIECE:
                raise
        middle = len(text) // 2
        return f"{await summary_of(text[:middle])}\n\n{await summary_of(text[middle:])}"

    return await summary_of("\n".join(filter(None, map(as_line, history))))


def _overflowed(error: Exception) -> bool:
    if isinstance(error, FallbackExceptionGroup):
        return any(map(_overflowed, error.exceptions))
    return isinstance(error, ModelContextWindowExceededError)
