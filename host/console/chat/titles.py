"""An untitled chat is named after its first message."""

from turnkeeper import AsyncSession
from turnkeeper.console.wording import message_line, one_line

LONGEST = 60


async def entitle(session: AsyncSession) -> None:
    snapshot = await session.snapshot()  # the screen's own may not have arrived yet
    messages = [*(entry.message for entry in snapshot.entries if entry.message), *snapshot.sending, *snapshot.queue]
    if messages and snapshot.settings.title is None and (line := message_line(messages[0])):
        await session.configure(title=one_line(line, LONGEST))
