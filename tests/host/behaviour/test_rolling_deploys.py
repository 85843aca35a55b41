"""Ten deploys under load lose nothing. On PostgreSQL three hosts run, and are replaced in turn."""

import asyncio
from collections import Counter, deque

from tests.support.helpers import Results
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Inspector, Limits, Tool, TurnStopped

DEPLOYS, STEPS, PAYING_STEPS = 10, 8, (2, 5)
SESSIONS = [f"chat{number}" for number in range(6)]


class Worker:
    """One host's agent. A turn makes `STEPS` steps, and some of them need an approval."""

    def __init__(self, ledger):
        self.ledger, self.at_work = ledger, set()

    async def __call__(self, turn):
        turn.resumable = True
        self.at_work.add(turn.session_id)
        try:
            await self._work(turn)
        except TurnStopped:
            self.ledger.gave_way += 1
            raise
        finally:
            self.at_work.discard(turn.session_id)

    async def _work(self, turn):
        for call in turn.waiting_calls:
            self.ledger.approvals_that_moved += 1
            await turn.call(call.text, call.data, call_id=call.call_id)
        done = sum(entry.turn_id == turn.id and entry.role == "assistant" for entry in await turn.history())
        for step in range(done, STEPS):
            await turn.take()
            name = f"{turn.inputs[0].id} {step}"
            self.ledger.steps.append(name)
            await asyncio.sleep(0.01)  # the model
            await turn.record("assistant", name)
            if step in PAYING_STEPS:
                await turn.call("pay", {"bill": name}, call_id=f"call{step}")


class Ledger:
    def __init__(self):
        self.steps, self.paid, self.approved = [], [], []
        self.gave_way = self.approvals_that_moved = 0

    async def pay(self, bill: str) -> str:
        """Pay a bill."""
        self.paid.append(bill)
        return "paid"


def test_no_turn_is_cut_no_step_repeated_and_no_approval_lost(grace, store, open_host):
    ledger, results, sent = Ledger(), Results(), []
    options = {"tools": [Tool(ledger.pay, effect="execute")], "limits": Limits(queue=DEPLOYS, running_turns=4)}

    def start():
        worker = Worker(ledger)
        return open_host(worker, auto_resume=True, on_result=results, **options), worker

    def approve(sessions):
        for number, id in enumerate(sessions):
            chat = fleet[number % len(fleet)][0].session(id)
            for request in chat.snapshot().requests:
                ledger.approved.append(request.args["bill"])
                chat.answer(request.id, True)

    def only_approvals_wait(worker):
        with Inspector(store) as inspector:
            return worker.at_work.copy() <= {info.id for info in inspector.sessions() if info.open_requests}

    fleet = deque(start() for _ in range(3 if store.startswith("postgres") else 1))
    for deploy in range(DEPLOYS):
        for number, id in enumerate(SESSIONS):
            if number % 3 == deploy % 3:
                sent.append(fleet[0][0].session(id).submit("work", id=f"{id}.{deploy}").id)
        approve(SESSIONS[deploy % 2 :: 2])
        eventually(lambda: len(ledger.paid) == len(ledger.approved))
        host, worker = fleet.popleft()
        grace.begin(host)
        grace.pass_half()
        eventually(lambda worker=worker: only_approvals_wait(worker))
        grace.run_out()
        fleet.append(start())
    eventually(lambda: approve(SESSIONS) or len(results) >= len(sent), timeout=3 * PATIENCE)
    for host, _ in fleet:
        host.close()

    assert Counter((each.messages[0].id, each.turn.status) for each in results) == {(id, "completed"): 1 for id in sent}
    assert sorted(ledger.steps) == sorted(f"{id} {step}" for id in sent for step in range(STEPS))
    assert sorted(ledger.paid) == sorted(ledger.approved) == sorted(f"{id} {n}" for id in sent for n in PAYING_STEPS)
    assert all(len(result.texts) == STEPS for result in results)
    assert ledger.gave_way and ledger.approvals_that_moved, "the deploys met no work"
