"""The smallest host. Run it twice: the conversation is kept in agent.db."""

from turnkeeper import Host, Turn


async def echo(turn: Turn) -> None:
    for message in await turn.take():
        turn.emit(f"You said: {message.text}")


with Host("agent.db", echo) as host:
    chat = host.session("chat-1")
    message = chat.submit("hello")  # on disk once this returns
    print(chat.wait(message.id).reply)
    print(f"The transcript has {len(chat.transcript())} entries.")
