"""What can go wrong. To add a fault, write a function here and give it a weight."""

from functools import partial

from tests.simulation.program import LEASE

MOMENTS = ("before", "amid", "after")
# How often each actor is the one to crash, and how many of its messages may pass first.
ACTORS = {
    "SessionActor": (30, 12),
    "DeliveryActor": (20, 3),
    "CoreActor": (10, 3),
    "RouterActor": (2, 12),
    "BatcherActor": (1, 12),
    "CapacityActor": (1, 6),
    "ClusterActor": (1, 3),
    "AlarmActor": (1, 2),
}


def _some_message(random):
    (kind,) = random.choices(list(ACTORS), [weight for weight, _ in ACTORS.values()])
    return kind, random.randrange(ACTORS[kind][1])


def crash_actor(program, random):
    program.machine.crash_at(*_some_message(random), random.choice(MOMENTS))


def crash_supervisor(program, random):
    program.machine.crash_at("SupervisorActor", random.randrange(3), random.choice(["before", "after"]))


def kill_host(program, random):
    program.machine.crash_at(*_some_message(random), random.choice(["before", "after"]), whole_host=True)


def close_host(program, random):
    if program.phase == "open":
        program.machine.struck("host closed")
        program.close(random.choice([0, 0.02, 0.3]))


def freeze_host(program, random):
    machine = program.machine
    if machine.process.frozen_until <= machine.scheduler.time:
        machine.hold_up(LEASE * random.uniform(0.1, 2))


def stall_thread(program, random):
    program.machine.hold_up(_a_while(random), random.choice(program.machine.process.threads))


def lose_an_answer(victim, program, random):
    program.machine.lose_an_answer(victim)


def afflict(trouble, program, random):
    program.machine.afflict(trouble, _a_while(random))


def outlast_the_lease(trouble, program, random):
    program.machine.afflict(trouble, LEASE * random.uniform(0.7, 2))


def _a_while(random):
    """Mostly a moment, and at times longer than a lease or a caller's patience."""
    return random.uniform(0, 1 if random.random() < 0.03 else 0.03)


ON_ANY_STORE = {
    crash_actor: 60,
    crash_supervisor: 0.2,
    kill_host: 1,
    close_host: 0.7,
    freeze_host: 0.5,
    stall_thread: 6,
    partial(lose_an_answer, "session"): 8,
    partial(lose_an_answer, "core"): 6,
    partial(lose_an_answer, "connection"): 2,
    partial(lose_an_answer, "host"): 0.5,
    partial(afflict, "store away"): 1.5,
    partial(afflict, "rows locked"): 3,
    partial(afflict, "writes fail"): 3,
    partial(afflict, "store flaky"): 3,
}
ON_A_SHARED_STORE = ON_ANY_STORE | {
    freeze_host: 1.5,
    partial(afflict, "lost notifications"): 8,
    partial(outlast_the_lease, "lease not renewed"): 1,
    partial(outlast_the_lease, "host cut off"): 0.7,
}
