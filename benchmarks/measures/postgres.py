"""One throwaway server on loopback, with its default `fsync` and `synchronous_commit`. Each run has a new database."""

import asyncio
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from statistics import median

import psycopg

from benchmarks.agents import answer, await_steering
from benchmarks.delay import delayed
from benchmarks.gauges import Stopwatch, spread
from benchmarks.hosts import submitter
from benchmarks.measures.steering import send_now_latencies
from benchmarks.peers import dbos
from benchmarks.suite import Benchmark, Case, Figures, Run, Target, figure, ratio, verify
from benchmarks.workload import BATCH, PATIENCE, Tally, client_sessions, new_text, saturate_async, throughput
from tests.support.postgres import Server
from tests.support.waiting import eventually
from turnkeeper import AsyncHost, Host, Limits

RATE = "turns/s"
NETWORK_DELAY, LONG_DELAY = 0.001, 0.02
SPAWN = get_context("spawn")
WORK = {
    "transactions a turn": "xact_commit + xact_rollback",
    "rows written a turn": "tup_inserted + tup_updated + tup_deleted",
    "rows read a turn": "tup_returned",
    "WAL a turn, bytes": "pg_current_wal_lsn() - '0/0'",
}


@contextmanager
def prepare(run: Run) -> Iterator[str]:
    with Server() as server:
        yield server.url


def ask_server(run: Run, sql: str, *parameters: str) -> tuple | None:
    with psycopg.connect(run.prepared, autocommit=True) as connection:
        cursor = connection.execute(sql, parameters)
        return cursor.fetchone() if cursor.description else None


def new_database(run: Run) -> str:
    name = f"bench_{uuid.uuid4().hex}"
    ask_server(run, f"CREATE DATABASE {name}")
    return f"{run.prepared.rpartition('/')[0]}/{name}"


def work_so_far(run: Run, url: str) -> list[float]:
    """A connection adds to the statistics as it closes."""
    name = url.rpartition("/")[2]
    eventually(lambda: not ask_server(run, "SELECT 1 FROM pg_stat_activity WHERE datname = %s", name), "all to close")
    row = ask_server(run, f"SELECT {', '.join(WORK.values())} FROM pg_stat_database WHERE datname = %s", name)
    return [float(value) for value in row]


def drive_host(url: str, sessions: list[str], batch: int, seconds: float, start) -> Tally:
    async def drive() -> Tally:
        async with AsyncHost(url, answer) as host:
            await asyncio.to_thread(start.wait, PATIENCE)
            tally = await saturate_async(submitter(host), sessions, seconds, batch)
            await asyncio.to_thread(start.wait, PATIENCE)  # this host may be running another's messages
            return tally

    return asyncio.run(drive())


def measure_hosts(hosts: int, shared: bool, run: Run, delay: float = 0) -> Figures:
    """Each host is a process. It has its own sessions, or else a share of every session's batch."""
    url, sessions = new_database(run), client_sessions(run)
    Host(url, answer).close()
    before = work_so_far(run, url)
    with delayed(url, delay) as far, SPAWN.Manager() as manager, ProcessPoolExecutor(hosts, SPAWN) as pool:
        drive = partial(pool.submit, drive_host, far, seconds=run.seconds(2), start=manager.Barrier(hosts))
        running = [
            drive(sessions, len(range(host, BATCH, hosts))) if shared else drive(sessions[host::hosts], BATCH)
            for host in range(hosts)
        ]
        tallies = [each.result() for each in running]
    total = Tally(sum(each.turns for each in tallies), max(each.seconds for each in tallies))
    work = zip(WORK, before, work_so_far(run, url), strict=True)
    return {RATE: total.rate} | {name: (after - before) / total.turns for name, before, after in work}


def measure_dbos(run: Run, delay: float = 0) -> Figures:
    with delayed(new_database(run), delay) as url:
        return {RATE: throughput(lambda run: dbos.on_postgres(url), run).rate}


def measure_round_trips(run: Run) -> Figures:
    """How many delays a submit to a paused session takes longer. Only the delay differs between the two."""
    url, watch = new_database(run), Stopwatch()
    for delay in (NETWORK_DELAY, NETWORK_DELAY + LONG_DELAY):
        with delayed(url, delay) as far, Host(far, answer, limits=Limits(lease=60)) as host:
            chat = host.session(str(delay))
            chat.pause()
            for _ in range(run.count(7)):
                with watch.time(str(delay)):
                    chat.submit(new_text())
    near, far = (median(samples) for samples in watch.samples.values())
    return {"round trips": round((far - near) / LONG_DELAY)}


@contextmanager
def other_host(url: str, limits: Limits) -> Iterator[tuple]:
    """A host in a process of its own, which runs a turn in the session `chat`, and a pipe from its agent."""
    ours, theirs = SPAWN.Pipe()
    process = SPAWN.Process(target=serve, args=(url, limits, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        ours.recv()
        yield process, ours
    finally:
        process.kill()
        process.join()


def serve(url: str, limits: Limits, pipe) -> None:
    with Host(url, partial(await_steering, report=pipe.send), limits=limits) as host:
        host.session("chat").submit(new_text(), id="first")
        pipe.poll(None)  # until the parent is gone


def measure_takeover(run: Run) -> Figures:
    """From SIGKILL until the next message's turn has been run by the other host."""
    url, limits = new_database(run), Limits(lease=max(2.0, run.seconds(Limits().lease)))
    with (
        other_host(url, limits) as (process, _),
        Host(url, answer, auto_resume=True, limits=limits) as host,
    ):
        chat = host.session("chat")
        queued = chat.submit(new_text())
        process.kill()
        began = time.monotonic()
        reply = chat.wait(queued.id, PATIENCE).reply
        seconds = time.monotonic() - began
        verify(reply and chat.wait("first", PATIENCE).turn.status == "interrupted", "the session was not taken over")
    return {"takeover, s": seconds}


async def measure_send_now(run: Run) -> Figures:
    url = new_database(run)
    with other_host(url, Limits()) as (_, pipe):
        async with AsyncHost(url, answer) as host:
            next_wake = partial(asyncio.to_thread, pipe.recv)
            return spread(await send_now_latencies(host.session("chat"), next_wake, run.seconds(2)))


def beside_dbos(label: str, case: str, times: float | None, peer: str = "DBOS") -> Target:
    rates = ratio(figure(case, RATE), figure(peer, RATE))
    return Target(f"No-op turns a second, PostgreSQL: {label} / DBOS", rates, at_least=times)


BENCHMARK = Benchmark(
    "the throughput workload on one PostgreSQL server, a takeover, and Send now across hosts",
    {
        "one-host": Case(partial(measure_hosts, 1, False)),
        "three-hosts": Case(partial(measure_hosts, 3, False)),
        "three-hosts-same-sessions": Case(partial(measure_hosts, 3, True)),
        "DBOS": Case(measure_dbos, dbos.GUARANTEES),
        "one-host-delayed": Case(partial(measure_hosts, 1, False, delay=NETWORK_DELAY)),
        "DBOS-delayed": Case(partial(measure_dbos, delay=NETWORK_DELAY), dbos.GUARANTEES),
        "round-trips": Case(measure_round_trips),
        "takeover": Case(measure_takeover),
        "send-now": Case(measure_send_now),
    },
    [
        Target("Round trips to PostgreSQL for each commit", figure("round-trips", "round trips"), at_most=2),
        beside_dbos("one host", "one-host", 5),
        beside_dbos("one host, 1 ms away", "one-host-delayed", 5, "DBOS-delayed"),
        beside_dbos("three hosts with their own sessions", "three-hosts", 2),
        beside_dbos("three hosts that all write to every session", "three-hosts-same-sessions", 2),
        Target("takeover after SIGKILL, s", figure("takeover", "takeover, s"), at_most=10),
        Target("Send now across hosts, median, ms", figure("send-now", "median, ms")),
    ],
    prepare=prepare,
)
