"""Every decision about a session, as pure functions: no clock, thread or SQL.

The theory: what is stored is a set of proofs that only ever grow. A message was *accepted*, was
*handed off* to a turn, was *executed*; a turn was opened, started, has taken input, has ended.
`decide` takes the `State` that those proofs add up to, and one command. It does three things,
always in this order and always in one commit:

1. If the state was loaded without the run that it speaks of, it settles that run. It also sets
   aside any row that could not be read.
2. It applies the command, which only records what the caller wished.
3. It advances: whatever can start or be offered now, is.

Because the third step looks at the state and never at the command, no wish to drain can be lost,
and a crash needs no path of its own. Effects are not listed either. They are the difference
between the new state and what is running, which the delivery actor works out.
"""

from collections.abc import Callable
from typing import Any

from turnkeeper.models.messages import commands, protocol
from turnkeeper.models.rules import agent, control, damage, queue, requests, settlement, steering, turns
from turnkeeper.models.rules.decision import Decision, Environment, Missing, Pending
from turnkeeper.models.rules.permissions import authorize
from turnkeeper.models.rules.state import State

__all__ = ["Decision", "Environment", "Missing", "Pending", "State", "decide"]

_RULES: dict[type, Callable[[Decision, Any], object]] = {
    commands.Submit: queue.submit,
    commands.SendNow: queue.send_now,
    commands.Move: queue.move,
    commands.Edit: queue.edit,
    commands.Cancel: queue.cancel,
    commands.Wait: queue.wait,
    commands.StopTurn: control.stop_turn,
    commands.Pause: control.pause,
    commands.Resume: control.resume,
    commands.Retry: control.retry,
    commands.Compact: control.compact,
    commands.Configure: control.configure,
    commands.Delete: control.delete,
    commands.AnswerRequest: requests.answer,
    commands.Reported: settlement.reported,
    commands.Checkpoint: agent.checkpoint,
    commands.Inspect: agent.inspect,
    commands.Tick: lambda decision, command: None,
    commands.Refresh: lambda decision, command: None,
    commands.Watch: lambda decision, command: None,
    protocol.Take: agent.take,
    protocol.Append: agent.append,
    protocol.End: agent.end,
    protocol.Offered: steering.offered,
    protocol.Renew: steering.renew,
    protocol.Approve: requests.approve,
    protocol.Ask: requests.ask,
    protocol.Propose: requests.propose,
}


def decide(decision: Decision, command: object) -> Decision:
    """Fill in a new `Decision`. If this raises, drop it: the state that it was made from is untouched.

    `Missing` asks for something from the store; decide again with it in `recalled`.
    """
    if isinstance(command, commands.CallerCommand):
        authorize(command.principal, command.needs)
    if decision.state.orphaned:
        settlement.recover(decision)
    if decision.state.damaged:
        damage.set_aside(decision, command)
    if decision.state.requests:
        requests.expire(decision)
    turns.end_backoff(decision)
    reply = _RULES[type(command)](decision, command)
    turns.advance(decision)
    decision.seal(reply)
    return decision
