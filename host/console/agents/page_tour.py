"""The agent that `turnkeeper serve` starts with: the tour, in the words of a page, with approvals that last."""

from turnkeeper import Turn
from turnkeeper.console.agents.tour import Tour

SUGGESTIONS = {
    "Show me the queue": "A slow reply from a scripted, offline agent",
    "Use a tool": "An edit to approve, or to deny with a reason",
    "Ask me a question": "A choice for you to make",
    "Write some Markdown": "A list, a table and code",
}

_ON_A_PAGE = {
    "**F5** has me answer again, **F4** edits your message, and **F3** unfolds my reasoning": (
        "you can have me **regenerate** this answer, **edit** your message, or unfold my **reasoning**"
    ),
    " F2 leaves plan mode.": "",
    "Press F2": "Turn on Plan mode below",
    "Ctrl+S": "Ctrl+Enter",
    "shows its address, and cannot be clicked": "opens in a new tab",
    "Kill this process": "Kill the server",
}


class PageTour(Tour):
    async def __call__(self, turn: Turn) -> None:
        turn.resumable = True
        if not turn.waiting_calls:
            return await super().__call__(turn)
        await turn.take()
        for call in turn.waiting_calls:
            approved = await turn.approve(call.text, call.data, effect="edit", call_id=call.call_id)
            await turn.record("tool_result", "Pretended to write." if approved else "Denied.", call_id=call.call_id)
        return await self._say(turn, "I was restarted while you thought it over, and your answer still reached me.")

    async def _say(self, turn: Turn, text: str, *, partial: bool = False) -> None:
        for in_a_terminal, on_a_page in _ON_A_PAGE.items():
            text = text.replace(in_a_terminal, on_a_page)
        await super()._say(turn, text, partial=partial)


agent = PageTour(pace=0.08)
