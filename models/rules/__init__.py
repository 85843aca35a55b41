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

from turnkeeper.models.errors import TurnStopped
from turnkeeper.models.messages import Command, T, commands, protocol
from turnkeeper.models.rules import (
    agent,
    bulk,
    control,
    damage,
    past,
    queue,
    requests,
    schedule,
    settlement,
    steering,
    turns,
)
from turnkeeper.models.rules.decision import Decision, Environment, Later, Missing, Pending
from turnkeeper.models.rules.permissions import authorize
from turnkeeper.models.rules.state import State

__all__ = ["Decision", "Environment", "Missing", "Pending", "State", "decide"]

Rule = Callable[[Decision, Any], T | Later[T] | Pending | TurnStopped]
"""An error that is returned, and not raised, is the answer to a command that still changes something."""
_RULES: dict[type, Rule[Any]] = {}


def _rule(kind: type[Command[T]], rule: Rule[T]) -> None:
    """The type checker holds `rule` to the answer that `kind` declares."""
    _RULES[kind] = rule


_rule(commands.Submit, queue.submit)
_rule(commands.SendNow, queue.send_now)
_rule(commands.Move, queue.move)
_rule(commands.Edit, queue.edit)
_rule(commands.Cancel, queue.cancel)
_rule(commands.Wait, queue.wait)
_rule(commands.StopTurn, control.stop_turn)
_rule(commands.PauseSession, control.pause)
_rule(commands.ResumeSession, control.resume)
_rule(commands.Retry, past.retry)
_rule(commands.Regenerate, past.regenerate)
_rule(commands.Rewind, past.rewind)
_rule(commands.Compact, control.compact)
_rule(commands.Configure, control.configure)
_rule(commands.Delete, bulk.delete)
_rule(commands.Prune, bulk.prune)
_rule(commands.Erase, bulk.erase)
_rule(commands.Fill, bulk.fill)
_rule(commands.AbandonFill, bulk.abandon_fill)
_rule(commands.AnswerRequest, queue.answer)
_rule(commands.Reported, settlement.reported)
_rule(commands.Overdue, control.overdue)
_rule(commands.Checkpoint, agent.checkpoint)
_rule(commands.Inspect, agent.inspect)
_rule(commands.Tick, lambda decision, command: None)
_rule(commands.Refresh, lambda decision, command: None)
_rule(commands.Watch, lambda decision, command: None)
_rule(protocol.Take, agent.take)
_rule(protocol.Append, agent.append)
_rule(protocol.End, agent.end)
_rule(protocol.Offered, steering.offered)
_rule(protocol.Renew, steering.renew)
_rule(protocol.Approve, requests.approve)
_rule(protocol.Ask, requests.ask)
_rule(protocol.Propose, requests.propose)


def decide(decision: Decision, command: object) -> Decision:
    """Fill in a new `Decision`. If this raises, drop it: the state that it was made from is untouched.

    `Missing` asks for something from the store; decide again with it in `recalled`.
    """
    writes = False
    if isinstance(command, commands.CallerCommand):
        authorize(command.principal, command.needs)
        writes = command.needs != "viewer"
        if command.guard:
            command.guard.check(decision.session)
    if decision.state.orphaned:
        settlement.recover(decision)
    elif decision.env.client and _only_looks(decision, command):
        return decision  # what time alone changes is left to a host
    if decision.state.damaged:
        damage.set_aside(decision, command)
    if decision.session.hidden:
        bulk.refuse_meanwhile(decision, command)
    if decision.state.requests:
        requests.expire(decision)
    if decision.state.scheduled and not decision.env.client:
        schedule.join_due(decision)
    if decision.session.hold_until is not None:
        turns.end_backoff(decision)
    reply = _RULES[type(command)](decision, command)
    if writes and decision.session.user is None:
        control.claim(decision, command)
    turns.advance(decision)
    decision.reply = reply() if callable(reply) else reply
    decision.seal(by_a_caller=writes)
    return decision


def _only_looks(decision: Decision, command: object) -> bool:
    return isinstance(command, commands.Tick | commands.Watch) and not decision.session.unusable
