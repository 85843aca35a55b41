"""A child process with pipes, whose death is seen at once and leaves nothing behind. It knows no protocol."""

import errno
import io
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from turnkeeper.models.errors import TurnkeeperError, Unavailable, Unsupported, storable
from turnkeeper.models.log import log_failure
from turnkeeper.supervision import keeper
from turnkeeper.supervision.actor import OnCrash
from turnkeeper.supervision.watchdog import Watchdog

TAIL_CHARACTERS = 3000
LINE_CHARACTERS = 64 * 1024
# Where a line is cut, this much before the cut may be the start of a secret.
SECRET_CHARACTERS = 8192
# How long a thread that runs an embedder's callback is waited for.
CALLBACK_PATIENCE = 2.0
KEEPER_PATIENCE = 30.0

OnStderr = Callable[[str], object]
Diagnose = Callable[[int, str], str | None]

_HOPELESS = (errno.ENOENT, errno.EACCES, errno.ENOEXEC, errno.ENOTDIR, errno.EISDIR, errno.E2BIG)


class ChildUnusable(Unavailable):
    """A child's failure that no restart would cure."""


@dataclass(frozen=True, repr=False)
class Program:
    """What to run. `name` is how errors call it, such as "the sidecar", and `env` is its whole environment."""

    name: str
    command: Sequence[str]
    env: Mapping[str, str]
    cwd: str | None = None
    on_stderr: OnStderr | None = None
    diagnose: Diagnose | None = None
    heartbeat_timeout: float | None = None
    memory_limit: int | None = None
    redact: Callable[[str], str] = str
    """Takes the secrets out of whatever the child says, before anyone sees it."""


class ChildProcess:
    """A `Child` for a `SupervisorActor`. Making one blocks until the program runs, or raises.

    `on_death` is called once, on a thread of this object, when nothing is left of the child, however it
    ended. `stdin` and `stdout` are unbuffered pipes that `close` closes, so give asyncio duplicates.
    """

    def __init__(self, program: Program, on_death: OnCrash) -> None:
        if not keeper.SUPPORTED:
            raise Unsupported(f"{program.name} needs Linux or another POSIX system; run it in process instead")
        if getattr(sys, "frozen", False):  # `sys.executable` would start the application again
            raise Unsupported(f"{program.name} needs a Python interpreter, which a frozen application lacks")
        self._program = program
        self._on_death = on_death
        self._cause: str | TurnkeeperError | None = None
        self._tail = ""
        self._lock = threading.Lock()
        self._callback_lock = threading.Lock()
        self._gone = threading.Event()
        self._news = b""
        try:
            self._spawn()
        except OSError as error:
            raise _start_error(program, error) from None
        try:
            self._drainer = start_thread("stderr", self._drain_stderr)
            self._monitor = start_thread("monitor", self._watch)
        except RuntimeError as error:
            with self._keeper, self._lifeline:  # hanging up makes the keeper end the child
                raise Unavailable(f"{program.name} could not be started: {error}") from None

    def memory(self) -> int | None:
        """The resident bytes of the child and its descendants."""
        return None if self._gone.is_set() else self.watchdog.memory()

    def kill(self, cause: str | TurnkeeperError | None = None) -> None:
        """Have the child and its descendants killed. A text `cause` follows the child's name in the error."""
        with self._lock:
            self._cause = self._cause or cause
            with suppress(OSError):
                self._lifeline.shutdown(socket.SHUT_WR)
        self._wake_keeper()

    def wait(self, timeout: float | None = None) -> bool:
        """Whether the child and its descendants ended in time."""
        return self._gone.wait(timeout)

    def end(self, grace: float = 0.0) -> None:
        """Give the child `grace` seconds to exit, kill whatever is left, and return once it is gone."""
        self._cause = self._cause or "was closed"
        if not self.wait(grace):
            self.kill()
            self.wait()

    def close(self) -> None:
        self.end()
        if self._monitor is not threading.current_thread():
            self._monitor.join(2 * CALLBACK_PATIENCE)
        self.stdin.close()
        self.stdout.close()

    def report(self, line: str) -> None:
        """Treat `line` as one that the child wrote to stderr. Of a very long one, only the start is kept."""
        text = self._program.redact(line)
        self._pass_on((text[:-SECRET_CHARACTERS][:LINE_CHARACTERS] if len(line) > LINE_CHARACTERS else text) + "\n")

    def redacted(self, error: TurnkeeperError) -> TurnkeeperError:
        """`error`, made safe if its text came from the child."""
        error.args = (storable(self._program.redact(str(error))),)
        return error

    def _spawn(self) -> None:
        program = self._program
        spec = {"command": list(program.command), "env": dict(program.env), "cwd": program.cwd, "host": os.getpid()}
        spec["psutil"] = str(Path(psutil.__file__).parents[1])
        self._lifeline, far_end = socket.socketpair()
        with ExitStack() as undo:
            undo.enter_context(self._lifeline)
            with far_end:
                self._keeper: subprocess.Popen[bytes] = subprocess.Popen(
                    [sys.executable, "-P", "-S", keeper.__file__, str(far_end.fileno())],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    env={name: value for name, value in os.environ.items() if name in program.env},
                    pass_fds=[far_end.fileno()],
                    start_new_session=True,  # Ctrl-C is the host's alone, which then closes its children in order
                )
            undo.enter_context(self._keeper)
            undo.callback(self._kill_unkept)
            undo.callback(self._lifeline.close)  # even with no file to spare for psutil, this ends the keeper
            self._keeper_process = psutil.Process(self._keeper.pid)
            self._lifeline.settimeout(KEEPER_PATIENCE)
            self._lifeline.sendall(json.dumps(spec).encode() + b"\n")
            news = self._hear_keeper()
            if "errno" in news:
                raise OSError(news["errno"], os.strerror(news["errno"]), news["filename"])
            if "pid" not in news:
                raise OSError(f"its keeper, run by {sys.executable!r}, ended early")
            undo.pop_all()
        assert self._keeper.stdin and self._keeper.stdout
        self.stdin, self.stdout = self._keeper.stdin, self._keeper.stdout
        self.pid: int = news["pid"]
        self.watchdog = Watchdog(self._keeper_process, self.pid, program.heartbeat_timeout, program.memory_limit)

    def _hear_keeper(self) -> dict[str, Any]:
        """The keeper's next report, which is empty if it has died. Raises `TimeoutError`."""
        while b"\n" not in self._news:
            try:
                data = self._lifeline.recv(4096)
            except ConnectionError:
                data = b""
            self._news += data or b"{}\n"
        line, _, self._news = self._news.partition(b"\n")
        news: dict[str, Any] = json.loads(line)
        return news

    def _wake_keeper(self) -> None:
        with suppress(psutil.Error, OSError):
            self._keeper_process.resume()

    def _kill_unkept(self) -> None:
        """Do the keeper's work, for when it cannot."""
        with suppress(psutil.Error, OSError):
            psutil.Process(self._keeper.pid).kill()
            keeper.kill_session(self._keeper.pid)

    def _watch(self) -> None:
        self._lifeline.settimeout(self.watchdog.interval)
        while True:
            try:
                code = self._hear_keeper().get("code")
                break
            except TimeoutError:
                self._check_on_child()
        if code is None:
            self._kill_unkept()
        self._keeper.wait()
        with self._lock:
            self._lifeline.close()
        self.exit_code: int = -signal.SIGKILL if code is None else code
        self._gone.set()
        self._drainer.join(CALLBACK_PATIENCE)
        self._on_death(self._explain(self.exit_code))

    def _check_on_child(self) -> None:
        try:
            self._wake_keeper()
            if verdict := self.watchdog.check():
                self.kill(verdict)
        except Exception as error:  # this thread must live to see the child's death
            log_failure(f"{self._program.name} could not be checked on", error)

    def _explain(self, code: int) -> TurnkeeperError:
        if isinstance(self._cause, TurnkeeperError):
            return self.redacted(self._cause)
        program = self._program
        tail = program.redact(self._tail.strip())  # again, for a secret of several lines
        story = f"{program.name} {self._cause or _ending(code)}" + (f"; its stderr ended with:\n{tail}" if tail else "")
        try:
            if program.diagnose is not None and not self._cause and (diagnosis := program.diagnose(code, tail)):
                return ChildUnusable(storable(program.redact(f"{diagnosis} ({story})")))
        except BaseException as error:
            log_failure("diagnose failed", error)
        return Unavailable(storable(story))

    def _drain_stderr(self) -> None:
        try:
            self._read_stderr()
        except Exception as error:
            self.kill(f"could no longer be listened to ({type(error).__name__})")

    def _read_stderr(self) -> None:
        assert self._keeper.stderr
        with self._keeper.stderr as pipe:
            raw = io.BufferedReader(Output(pipe.fileno(), self))
            text = io.TextIOWrapper(raw, "utf-8", "replace")
            held = ""
            while (piece := text.readline(LINE_CHARACTERS)) or held:
                line, held = self._program.redact(held + piece), ""
                if len(piece) == LINE_CHARACTERS and not piece.endswith("\n"):
                    line, held = line[:-SECRET_CHARACTERS], line[-SECRET_CHARACTERS:]
                self._pass_on(line)

    def _pass_on(self, line: str) -> None:
        with self._lock:
            self._tail = (self._tail + line)[-TAIL_CHARACTERS:]
        try:
            if self._program.on_stderr is not None:
                with self._callback_lock:
                    self._program.on_stderr(line.removesuffix("\n"))
        except BaseException as error:  # the pipe must be drained whatever the callback does
            log_failure("on_stderr failed", error)


class Output(io.RawIOBase):
    """Reads one of a child's pipes, and ends with the child even if a stranger holds the other end open."""

    def __init__(self, fd: int, child: ChildProcess) -> None:
        self._fd = fd
        self._child = child
        self._poll = select.poll()
        self._poll.register(fd, select.POLLIN)
        self._deadline: float | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            gone = self._child.wait(0)
            if gone:  # what it left in the pipe is still read, but a stranger's flood is not
                self._deadline = self._deadline or time.monotonic() + CALLBACK_PATIENCE
                if time.monotonic() > self._deadline:
                    return 0
            if self._poll.poll(0 if gone else keeper.POLL * 1000):
                return os.readv(self._fd, [buffer])
            if gone:
                return 0


def start_thread(name: str, run: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=run, name=f"turnkeeper-{name}", daemon=True)
    thread.start()
    return thread


def _ending(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-code).name} (exit code {code})"
    return f"was killed by signal {-code}"


def _start_error(program: Program, error: OSError) -> TurnkeeperError:
    if error.errno not in _HOPELESS:
        return Unavailable(f"{program.name} could not be started: {error}")
    if program.cwd is not None and error.filename == program.cwd:
        return ChildUnusable(f"{program.name} cannot run in {program.cwd!r}: {error.strerror}; correct `cwd`")
    if error.errno == errno.ENOENT:
        problem = "was not found; install it, or give its full path"
    else:
        problem = f"cannot be run: {error.strerror}"
    return ChildUnusable(f"{program.name}'s program {program.command[0]!r} {problem}")
