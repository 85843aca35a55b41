"""How often, and after what delay, a child may be restarted."""

from turnkeeper.models.limits import RestartPolicy


class RestartBudget:
    def __init__(self, policy: RestartPolicy) -> None:
        self._policy = policy
        self._spent: list[float] = []

    def spend(self, now: float) -> float | None:
        """The delay before the next start, or `None` if the budget is used up."""
        policy = self._policy
        self._spent = [time for time in self._spent if now - time < policy.window]
        if len(self._spent) >= policy.max_restarts:
            return None
        delay = min(policy.base_delay * 2.0 ** min(len(self._spent), 64), policy.max_delay)
        self._spent.append(now)
        return delay
