"""What clients and agents were told, kept outside the store and outside every process that gets killed.

They all write to one named pipe, which the storm copies to an append-only file. A short write to a
pipe is whole or absent, so the notes have one true order, and a full disk in a host loses none.
"""

import contextlib
import json
import os
import re
import select
import threading

from turnkeeper import TurnkeeperError
from turnkeeper.models.ids import new_id

# The storm's own kills are logged as `Killed`, or as a core whose process is `Unavailable`.
# The agent's planned failures have no traceback header.
UNPLANNED = re.compile(
    r"(?<!CoreActor )crashed(?: \(session .*?\))?: (?!Killed)|CoreActor crashed: (?!Killed|Unavailable)"
    r"|failed to stop|cleaned up|^Traceback|never retrieved|never awaited"
)


class Pen:
    """Call it to add a note, from any thread."""

    def __init__(self, pipe):
        self._fd = os.open(pipe, os.O_WRONLY)

    def __call__(self, kind, **fields):
        line = json.dumps({"kind": kind, **fields}).encode() + b"\n"
        assert len(line) <= select.PIPE_BUF
        os.write(self._fd, line)

    def close(self):
        os.close(self._fd)


@contextlib.contextmanager
def noted_call(note, method, session, args, subject=None):
    """Note a call before it is made, and how it ended. Put what it returned in the `dict` that this yields."""
    call, outcome = new_id(), {}
    note("called", call=call, method=method, session=session, subject=subject, args=args)
    try:
        yield outcome
    except (TurnkeeperError, TimeoutError) as error:
        note("raised", call=call, error=type(error).__name__)
        raise
    note("returned", call=call, **outcome)


class Ledger:
    def __init__(self, folder):
        self.pipe = str(folder / "ledger.pipe")
        self.length = 0
        self._file = folder / "ledger.jsonl"
        os.mkfifo(self.pipe)
        self._copier = threading.Thread(target=self._copy, daemon=True)
        self._copier.start()
        self.note = Pen(self.pipe)

    def close(self):
        """Stop listening, and return every note in order."""
        self.note("closed")
        self._copier.join()
        self.note.close()
        with self._file.open() as file:
            return [json.loads(line) for line in file]

    def _copy(self):
        with open(self.pipe, "rb") as pipe, self._file.open("ab") as file:
            for line in pipe:
                if line.startswith(b'{"kind": "closed"'):
                    return
                file.write(line)
                self.length += 1
