"""Runs a command for a host tool. Its whole process tree ends with the call, even if the host is killed."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from subprocess import CompletedProcess

from turnkeeper.models.errors import TurnStopped
from turnkeeper.models.limits import MIB
from turnkeeper.supervision.process import ChildProcess, Output, Program, start_thread

MAX_OUTPUT = 1 * MIB
POLL = 0.05


class _Kept:
    """The start and the end of an output, however long it is."""

    def __init__(self) -> None:
        self._head, self._tail, self._left_out = bytearray(), bytearray(), 0

    def add(self, data: bytes) -> None:
        room = MAX_OUTPUT // 2 - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - MAX_OUTPUT // 2) > 0:
            del self._tail[:excess]
            self._left_out += excess

    def text(self) -> str:
        gap = f"\n[{self._left_out} bytes left out]\n".encode() if self._left_out else b""
        return (self._head + gap + self._tail).decode(errors="replace")


def run_command(program: Program, input: str, cancelled: Callable[[], bool]) -> "CompletedProcess[str]":
    out, err, dead = _Kept(), _Kept(), threading.Event()
    if cancelled():
        raise TurnStopped("nobody waits for this call any more")
    child = ChildProcess(replace(program, on_stderr=lambda line: err.add(f"{line}\n".encode())), lambda _: dead.set())

    def feed() -> None:
        unsent = memoryview(input.encode())
        with suppress(OSError, ValueError), child.stdin:  # the command need not read it
            while unsent:
                unsent = unsent[child.stdin.write(unsent) :]

    def collect() -> None:
        pipe = Output(child.stdout.fileno(), child)
        while data := pipe.read(64 * 1024):
            out.add(data)

    threads = []
    try:
        threads += [start_thread("command-input", feed)]
        threads += [start_thread("command-output", collect)]
        while not dead.wait(POLL):
            if cancelled():
                raise TurnStopped("nobody waits for this call any more, so its command was killed")
    finally:
        child.end()
        for thread in threads:
            thread.join()
        child.close()
    return CompletedProcess(list(program.command), child.exit_code, out.text(), err.text())
