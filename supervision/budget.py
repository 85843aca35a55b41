"""How often, and after what delay, a child may be restarted."""

from turnkeeper.models.limits import RestartPolicy


class RestartBudget:
    def __init__(self, policy: RestartPolicy) -> None:
        self._policy = policy
        self._spent: list[float] = []

    def room_in(self, now: float) -> float | None:
        """How long until a budget that is used up has room again, if it ever will."""
        return self._spent[0] + self._policy.window - now if self._spent else None

    def spend(self, now: float) -> float | None:
        """The delay before the next start, or `None` if the budget is used up."""
        policy = self._policy
        self._spent = [time for time in self._spent if now - time < policy.window]
        if len(self._spent) >= policy.max_restarts:
            return None
        delay = min(policy.base_delay * 2.0 ** min(len(self._spent), 64), policy.max_delay)
        self._spent.append(now)
        return delay
