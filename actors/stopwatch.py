"""Tells when a turn has stalled, or has worked for too long."""

from math import inf

from turnkeeper.models.limits import Limits

LOOKS_PER_LIMIT = 16


class Stopwatch:
    """Times a turn over all its starts on this host, but only while it waits for no person and no slot."""

    __slots__ = ("_most", "_signs", "_silent", "_since", "_stall", "_step", "_worked", "turn_id")

    def __init__(self, limits: Limits) -> None:
        self._stall, self._most = limits.stall_timeout or inf, limits.turn_timeout or inf
        self._step = min(self._stall, self._most) / LOOKS_PER_LIMIT
        self.reset("")

    def reset(self, turn_id: str) -> None:
        self.turn_id = turn_id
        self._worked = self._silent = 0.0
        self._since: float | None = None
        self._signs = -1

    @property
    def runs(self) -> bool:
        return self._since is not None

    def run(self, now: float) -> float:
        """Start it, and return how long it may be until `look`."""
        if self._since is None:
            self._since, self._silent = now, 0.0
        return self._step

    def pause(self, now: float) -> None:
        self._worked, self._since = self._worked + self._passed(now), None

    def look(self, now: float, signs: int, tool_runs: bool) -> str | None:
        """Why the turn is overdue, if it is. `signs` counts its signs of life."""
        passed = self._passed(now)
        self._silent = 0.0 if tool_runs or signs != self._signs else self._silent + passed
        self._worked, self._since, self._signs = self._worked + passed, now, signs
        if self._worked >= self._most:
            return f"the turn worked for longer than {self._most:g} s; see Limits.turn_timeout"
        if self._silent >= self._stall:
            return f"the turn stalled: it showed no sign of life for {self._stall:g} s; see Limits.stall_timeout"
        return None

    def _passed(self, now: float) -> float:
        """A look that comes far too late means that the whole process slept, which is not the turn's fault."""
        return 0.0 if self._since is None else min(now - self._since, 2 * self._step)
