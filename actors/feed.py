"""Recent events, for any number of readers on any thread."""

import threading
from collections import deque
from itertools import islice
from weakref import WeakSet

import msgspec

from turnkeeper.models.ids import new_id
from turnkeeper.models.json_values import encode
from turnkeeper.models.messages import Reply
from turnkeeper.models.snapshot import Event, EventKind

MAX_EVENTS = 4096
MAX_BYTES = 4 * 1024 * 1024

_decode = msgspec.json.Decoder().decode


class Feed:
    """A bounded ring. A reader is only a position in it, so a slow one costs nothing and slows nobody."""

    def __init__(self) -> None:
        self.readers: WeakSet[object] = WeakSet()
        self.position = 0
        """How many events have been published."""
        self._id = new_id()
        self._lock = threading.Lock()
        self._ring: deque[tuple[EventKind, bytes]] = deque()
        self._bytes = 0
        self._wakers: dict[int, Reply] = {}
        self._retired = False

    def cursor(self, position: int) -> str:
        return f"{self._id}:{position}"

    def locate(self, cursor: str) -> int | None:
        """The position that `cursor` names, if it is one of this feed's."""
        id, _, position = cursor.partition(":")
        known = id == self._id and position.isdecimal() and len(position) < 20 and int(position) <= self.position
        return int(position) if known else None

    def publish(self, kind: EventKind, data: object) -> None:
        payload, ring = encode(data), self._ring
        with self._lock:
            ring.append((kind, payload))
            self.position += 1
            self._bytes += len(payload)
            while len(ring) > MAX_EVENTS or self._bytes > MAX_BYTES:
                self._bytes -= len(ring.popleft()[1])
            if self._wakers:
                self._wake()

    def retire(self) -> None:
        """Nothing more will come. Readers finish what is here, then must find the session anew."""
        with self._lock:
            self._retired = True
            self._wake()

    def read(self, reader: object, position: int, wake: Reply) -> list[Event] | None:
        """The events after `position`, or `None` if they are gone. With none yet, `wake` is called at the next."""
        with self._lock:
            count = self.position - position
            if count > len(self._ring) or (count == 0 and self._retired):
                return None
            if count == 0:
                self._wakers[id(reader)] = wake
            newest_first = list(islice(reversed(self._ring), count))
        return [
            Event(kind, f"{self._id}:{at}", _decode(payload))
            for at, (kind, payload) in enumerate(reversed(newest_first), position + 1)
        ]

    def leave(self, reader: object) -> None:
        with self._lock:
            self.readers.discard(reader)
            self._wakers.pop(id(reader), None)

    def _wake(self) -> None:
        for wake in self._wakers.values():
            wake(None)
        self._wakers.clear()
