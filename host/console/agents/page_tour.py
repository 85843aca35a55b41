"""The agent that `turnkeeper serve` starts with: the tour, in the words of a page, with approvals that last."""

from turnkeeper import Turn
from turnkeeper.console.agents.tour import Controls, Tour

SUGGESTIONS = {
    "Show me the queue": "A slow reply from a scripted, offline agent",
    "Use a tool": "An edit to approve, or to deny with a reason",
    "Ask me a question": "A choice for you to make",
    "Write some Markdown": "A list, a table and code",
}

_ON_A_PAGE = Controls(
    going_back="you can have me **regenerate** this answer, **edit** your message, or unfold my **reasoning**",
    enter_plan_mode="Turn on Plan mode below",
    leave_plan_mode="The Plan mode button below leaves that mode",
    steer_key="Ctrl+Enter",
    a_link="opens in a new tab",
    host="the server",
)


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


agent = PageTour(pace=0.08, controls=_ON_A_PAGE)
