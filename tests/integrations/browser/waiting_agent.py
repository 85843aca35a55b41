import asyncio


async def agent(turn):
    turn.steerable = False
    await turn.take()
    turn.emit("Hel")
    await asyncio.Event().wait()
