"""What time alone does to the queue: scheduled messages fall due, and a debounce waits for quiet."""

from msgspec.structs import replace

from turnkeeper.models.rules.decision import Decision

MAX_PAUSES = 10


def join_due(decision: Decision) -> None:
    """Each goes to the back, even of a full queue, and lifts no hold."""
    for row in decision.state.in_order_of_time():
        if row.due_at is not None and row.due_at <= decision.now:
            decision.put_message(replace(row, due_at=None, position=decision.next_position()))


def quiet_at(decision: Decision) -> float | None:
    """When the turn for the head of the queue may open, if it must still wait for quiet."""
    queue = decision.state.queue
    head = next(iter(queue.values()))
    if not head.debounce or head.promoted_by or len(queue) >= decision.env.limits.queue:
        return None
    quiet = max(row.accepted_at + (head.debounce if row.debounce is None else row.debounce) for row in queue.values())
    opens = min(quiet, head.accepted_at + MAX_PAUSES * head.debounce)
    return opens if opens > decision.now else None
