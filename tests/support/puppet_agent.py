"""The agent that a `Puppet` works. It is the same code in process and in a sidecar."""

import asyncio
import inspect
import os
import pickle
import time


async def agent(turn, address=None):
    reader, writer = await asyncio.open_unix_connection(address or os.environ["PUPPET_ADDRESS"])
    tasks = {}
    stubborn = False

    def send(*message):
        data = pickle.dumps(message)
        writer.write(len(data).to_bytes(4) + data)

    async def perform(number, name, args, kwargs):
        try:
            if name in ("getattr", "setattr"):
                value = (getattr if name == "getattr" else setattr)(turn, *args)
            else:
                value = getattr(turn, name)(*args, **kwargs)
            send(number, True, await value if inspect.isawaitable(value) else value)
        except Exception as error:
            send(number, False, error)

    async def receive():
        return pickle.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(4))))

    send("hello", True, (turn.id, turn.session_id, os.getpid()))
    receiving = asyncio.ensure_future(receive())
    try:
        while True:
            try:
                number, name, args, kwargs = await asyncio.shield(receiving)
            except asyncio.CancelledError:
                send("cancelled", True, None)
                if not stubborn or receiving.cancelled():  # the loop is ending, and this would spin
                    raise
                continue
            receiving = asyncio.ensure_future(receive())
            if name == "return":
                return
            if name == "raise":
                raise args[0]
            if name == "ignore_abort":
                stubborn = True
                send(number, True, None)
            elif name == "freeze":
                send(number, True, None)
                while os.path.exists(args[0]):
                    time.sleep(0.005)
            elif name == "cancel_call":
                tasks[args[0]].cancel()
                send(number, True, None)
            else:
                tasks[number] = asyncio.create_task(perform(number, name, args, kwargs))
    finally:
        for task in (receiving, *tasks.values()):
            task.cancel()
        writer.close()
