import json
import subprocess
import sys
import time
from functools import partial
from itertools import islice

from benchmarks.agents import DELTA
from benchmarks.hosts import sidecar
from benchmarks.suite import Benchmark, Case, Figures, Run, Target, figure, ratio, verify
from turnkeeper import Host

DELTAS = 20_000
BURST = 16
RATE = "deltas/s"

PIPE_WRITER = """
import json, sys
for _ in range(int(input())):
    sys.stdout.write(json.dumps({"method": "emit", "params": {"text": sys.argv[1]}}) + "\\n")
    sys.stdout.flush()
"""


def through_a_pipe(run: Run) -> Figures:
    """The clock starts at the first line, so the writer's start-up is left out."""
    count = run.count(10 * DELTAS)
    command = [sys.executable, "-c", PIPE_WRITER, DELTA]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        print(count + 1, file=writer.stdin, flush=True)
        writer.stdout.readline()
        began = time.monotonic()
        received = sum(len(json.loads(line)["params"]["text"]) for line in islice(writer.stdout, count))
        seconds = time.monotonic() - began
    verify(received == count * len(DELTA), "the pipe lost text")
    return {RATE: count / seconds}


def through_a_sidecar(deltas: int, burst: int, run: Run) -> Figures:
    """From the submit until the subscriber has all the text."""
    count = run.count(deltas)
    parts, length, snapshots = [], 0, 0
    with Host(run.store, sidecar("stream")) as host, host.session("chat").events() as events:
        next(events)
        began = time.monotonic()
        host.session("chat").submit(f"{count} {burst}")
        for event in events:
            if event.kind == "delta":
                parts.append(event.data["text"])
                length += len(parts[-1])
            elif event.kind == "snapshot":
                parts, length, snapshots = [event.data["reply"]], len(event.data["reply"]), snapshots + 1
            elif event.kind == "turn":
                verify(event.data["status"] in ("pending", "running"), f"the turn ended early: {event.data}")
            if length >= count * len(DELTA):
                break
        seconds = time.monotonic() - began
        host.session("chat").stop()
    verify("".join(parts) == DELTA * count, "the subscriber did not get the reply")
    return {RATE: count / seconds, "times the subscriber fell behind": snapshots}


BENCHMARK = Benchmark(
    f"a reply of 20,000 deltas, and one of 200,000, from a sidecar to a subscriber, emitted {BURST} at a time",
    {
        "pipe": Case(through_a_pipe),
        "sidecar": Case(partial(through_a_sidecar, DELTAS, BURST)),
        "sidecar-long": Case(partial(through_a_sidecar, 10 * DELTAS, BURST)),
        "sidecar-one-by-one": Case(partial(through_a_sidecar, DELTAS, 1)),
    },
    [
        Target("rate / a bare JSON-lines pipe's", ratio(figure("sidecar", RATE), figure("pipe", RATE)), at_least=0.5),
        Target(
            "the same, if the agent yields after each delta",
            ratio(figure("sidecar-one-by-one", RATE), figure("pipe", RATE)),
        ),
        Target(
            "time for each delta: a reply ten times as long / the usual one",
            ratio(figure("sidecar", RATE), figure("sidecar-long", RATE)),
            at_most=1.5,
        ),
    ],
)
