"""Makes a store with every kind of row, as a crash would leave it.

`python -m tests.support.postgres
python -m tests.models.store.specimen` writes its SQL dumps for the present schema version.
A released version's dumps are never made again: they stand for the stores that users have.
"""

import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from tests.models.store.sql import execute, is_postgres, split_url
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import Attachment, Draft, Host, Inspector, Principal, RetryLater, Usage, copy_store
from turnkeeper.models.store.migrations import latest_version
from turnkeeper.testing import ScriptedAgent

DUMPS = Path(__file__).parent / "dumps"
RICH_DRAFT = Draft("nul \0, quote ', 😀", [Attachment("data:,hi", "hi.txt", "text/plain")], {"tags": [1, 2.5, None]})
GUEST = Principal("guest", ceiling="accept_edits")


def write_specimen(path):
    async def on_result(result):
        if result.session_id == "owed":
            raise ConnectionError

    agent = ScriptedAgent()
    with tempfile.TemporaryDirectory() as folder, Host(Path(folder, "live.db"), agent, on_result=on_result) as host:
        with Inspector(Path(folder, "live.db")) as inspector:
            for fill in (_cut, _done, _held, _backoff, _plan, _owed, _revised):
                fill(host, agent)
            eventually(lambda: inspector.snapshot("cut").reply)
            inspector.backup(path)
        host.close(0)


def _run(chat, text):
    return chat.wait(chat.submit(text, id=text).id, PATIENCE)


def _cut(host, agent):
    async def work(turn):
        await turn.record("assistant", "let me look")
        await turn.record("tool_call", "rm", data={"path": "build"}, call_id="call")
        turn.emit("is it safe?", kind="reasoning")
        turn.emit("asking", kind="progress", call_id="call")
        turn.emit("half a repl")
        await turn.approve("rm", {"path": "build"}, call_id="call")

    chat = host.session("cut")
    agent.on("running", work)
    chat.submit("running", id="running")
    eventually(lambda: chat.snapshot().requests)
    chat.submit("steering", id="steering", when_busy="steer")
    eventually(lambda: chat.snapshot().sending)
    chat.submit("queued", id="queued")


def _done(host, agent):
    chat = host.session("done")
    agent.fail("retried", ConnectionError("no route"))
    agent.on("retried", lambda turn: turn.record("tool_result", "42", call_id="call"))
    chat.retry(_run(chat, "retried").turn.id)
    chat.wait("retried", PATIENCE)
    chat.compact()
    chat.wait(chat.submit(RICH_DRAFT, id="rich").id, PATIENCE)


def _held(host, agent):
    chat, guest = host.session("held"), host.session("held", GUEST)
    chat.configure(permission="auto")
    chat.pause()
    for id in ("edited", "cancelled", "promoted"):
        guest.submit(id, id=id, when_busy="collect")
    guest.edit("edited", "edited twice")
    chat.cancel("cancelled")
    guest.send_now("promoted")


def _backoff(host, agent):
    chat = host.session("backoff")
    agent.fail("limited", RetryLater(after=365 * 24 * 3600))
    chat.submit("limited", id="limited")
    eventually(lambda: chat.snapshot().hold)


def _plan(host, agent):
    chat = host.session("plan")
    chat.configure(mode="plan")
    agent.on("plan it", lambda turn: turn.propose("1. do it"))
    _run(chat, "plan it")


def _owed(host, agent):
    _run(host.session("owed"), "unreported")


def _revised(host, agent):
    async def think(turn):
        turn.emit("let me think", kind="reasoning")
        await turn.record("assistant", "cut sho", usage=Usage(10, 2, 5, 0.25), partial=True)

    chat = host.session("revised", GUEST)
    host.session("revised").configure(title="Second thoughts", metadata={"pinned": True})
    chat.regenerate(_run(chat, "regenerated").turn.id)
    chat.wait("regenerated", PATIENCE)
    _run(chat, "replaced")
    agent.on("replacement", think)
    chat.wait(chat.submit("replacement", id="replacement", replacing="replaced").id, PATIENCE)
    chat.fork("revised again")
    eventually(lambda: not chat.info().results_owed)


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        return "\n".join([f"PRAGMA application_id = {application};", *connection.iterdump(), ""])


def dump_postgres(url):
    """`pg_dump`'s statements, with no mention of the schema, so that they load into any."""
    from tests.support.postgres import program

    server, schema = split_url(url)
    text = subprocess.check_output([program("pg_dump"), "--inserts", "--no-owner", "-n", schema, server], text=True)
    noise = ("--", "\\", "SET ", "SELECT pg_catalog", "CREATE SCHEMA")
    lines = [line for line in text.split("\n") if line and not line.startswith(noise)]
    return "\n".join([*lines, ""]).replace(f"{schema}.", "").replace("pg_catalog.", "")


def dump_file(store, version):
    return DUMPS / f"version-{version}{'.postgres' if is_postgres(store) else ''}.sql"


def load_dump(store, version):
    execute(store, dump_file(store, version).read_text(encoding="utf-8"))


if __name__ == "__main__":
    from tests.support.postgres import new_database

    with tempfile.TemporaryDirectory() as folder, new_database() as url:
        write_specimen(path := Path(folder, "specimen.db"))
        copy_store(path, url)
        dump_file(path, latest_version()).write_text(dump(path), encoding="utf-8")
        dump_file(url, latest_version()).write_text(dump_postgres(url), encoding="utf-8")
