"""A loopback proxy, in a process of its own, that adds a delay to each round trip."""

import asyncio
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from benchmarks.suite import ROOT
from tests.support.proxy import at_port


@contextmanager
def delayed(url: str, seconds: float) -> Iterator[str]:
    """`url`, by way of the proxy. With no delay there is none."""
    if not seconds:
        yield url
        return
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = map(str, (listener.fileno(), urlsplit(url).port, seconds))
        command = [sys.executable, "-m", __name__, *arguments]
        with subprocess.Popen(command, cwd=ROOT, pass_fds=[listener.fileno()]) as proxy:
            try:
                yield at_port(url, listener.getsockname()[1])
            finally:
                proxy.kill()


async def _pump(source: asyncio.StreamReader, sink: asyncio.StreamWriter, seconds: float) -> None:
    loop = asyncio.get_running_loop()
    while data := await source.read(2**20):
        if seconds:
            loop.call_later(seconds, sink.write, data)
        else:
            sink.write(data)
    loop.call_later(seconds, sink.close)


async def _serve(descriptor: int, port: int, seconds: float) -> None:
    async def link(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        to_client.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        pumps = _pump(from_client, to_server, seconds), _pump(from_server, to_client, 0)
        await asyncio.gather(*pumps, return_exceptions=True)

    server = await asyncio.start_server(link, sock=socket.socket(fileno=descriptor))
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
