"""The ways to name a database, and the password that none of them may show."""

import os
import socket
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from tests.models.postgres.calls import answered
from tests.support.postgres import PASSWORD, Server, run_sql, server_url
from tests.support.waiting import eventually
from turnkeeper import Host, Inspector, InvalidArgument, StoreError, TurnkeeperError, copy_store
from turnkeeper.testing import ScriptedAgent

SECRET = "hunter2planted"
URL = "{user}:{password}@{host}:{port}/{dbname}?schema={schema}"
PAIRS = "host={host} port={port} dbname={dbname} user={user} password={password} schema={schema}"
SPELLINGS = [
    f"postgres://{URL}",
    f"POSTGRESQL://{URL}",
    f"  postgresql://{URL}\r\n",
    f'"postgresql://{URL}"',
    f"\ufeff' postgresql://{URL}' ",
    f"postgresql+psycopg2://{URL}",
    f"postgresql+asyncpg://{URL}&ssl=prefer&pgbouncer=true",
    "jdbc:postgresql://{host}:{port}/{dbname}?user={user}&password={password}&currentSchema={schema}&ssl=false",
    "postgresql://{host}:{port}?user={user}&application_name=a@b&password={password}&dbname={dbname}&schema={schema}",
    PAIRS,
    f'"{PAIRS}"',
    "PASSWORD = '{password}'\n HOST={host} PORT={port} DBNAME={dbname} USER={user} SCHEMA='{schema}'",
]
MISSPELLINGS = [
    "postgresql://me:{password}%zz@{host}:{port}/db",
    "postgresql://me:x@{password}@{host}:{port}/db",
    "postgresql://me:{password}/x@{host}:{port}/db",
    "postgresql://me:{password}",
    "postgresql://{host}:{port}/db&password={password}",
    "postgresql://{host}:{port}/db;password={password}",
    "postgresql://{host}:{port}/db?password=x&{password}=1",
    "postgresql://{host}:{port}/db?sslmode=require?password={password}",
    "postgresql://me:{password}@{host}:{port}/db?schema=a;b",
    "postgresql://me:{password}\ud800@{host}:{port}/db",
    "postgresql:/me:{password}@{host}:{port}/db",
    "postgresql:me:{password}@{host}:{port}",
    "postgresql//me:{password}@{host}:{port}/db",
    "/srv/postgresql:/me:{password}@{host}:{port}/db",
    "'postgresql://me:{password}@{host}:{port}/db",
    "DATABASE_URL=postgresql://me:{password}@{host}:{port}/db",
    "psql 'postgresql://me:{password}@{host}:{port}/db'",
    "me:{password}@{host}:{port}",
    "//me:{password}@{host}:{port}/db",
    " mysql://me:{password}@{host}:{port}/db",
    "host={host} port={port} password=x {password}",
    "host={host} port={port} password='{password}",
    "host={host} port={port} user= password={password}",
    "host={host},port={port},password={password}",
    "Host={host};Port={port};Username=me;Password={password}",
    "Password={password};Host={host};Port={port}",
    '{{"host": "{host}", "password": "{password}"}}',
]


@pytest.fixture
def parts(store):
    return conninfo_to_dict(server_url()) | {"schema": store.rpartition("schema=")[2]}


@pytest.fixture
def refusing(tmp_path, monkeypatch):
    """The parts of an address that refuses connections. No file may appear meanwhile."""
    monkeypatch.chdir(tmp_path)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        yield {"user": "me", "password": SECRET, "host": "127.0.0.1", "port": port, "dbname": "db", "schema": "s"}
    assert os.listdir() == []


def assert_refused(address, kind):
    for opener in (
        lambda: Host(address, ScriptedAgent()),
        lambda: Inspector(address),
        lambda: copy_store(*[address] * 2),
    ):
        with pytest.raises(kind) as raised:
            opener()
        error = raised.value
        while error:
            assert SECRET not in f"{error!r} {vars(error)}" and not isinstance(error, psycopg.Error)
            error = error.__cause__ or error.__context__


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_opens_the_same_store(store, parts, spelling):
    with Host(spelling.format(**parts), ScriptedAgent()) as host:
        host.session("chat").pause()
    with Inspector(store) as inspector:
        assert [session.id for session in inspector.sessions()] == ["chat"]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_server_that_refuses_is_named_without_the_password(refusing, spelling):
    assert_refused(spelling.format(**refusing), StoreError)


@pytest.mark.parametrize("spelling", MISSPELLINGS)
def test_a_misspelling_is_refused_without_the_password(refusing, spelling):
    assert_refused(spelling.format(**refusing), InvalidArgument)


def test_a_url_that_went_through_pathlib_is_refused(refusing):
    assert_refused(Path(f"postgresql://{URL}".format(**refusing)), InvalidArgument)


@pytest.mark.parametrize("name", ["postgres.db", "user=42.db", "host=a.db", "me@example.db", "./a:b@c", "12:30 x"])
def test_an_odd_file_name_is_still_a_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Host(name, ScriptedAgent()).close()
    assert Path(name).is_file()


def test_a_password_may_hold_anything_also_for_a_core_in_another_process(own_server):
    password = "a b'\\@/?&%#=;é"
    with psycopg.connect(own_server.url, autocommit=True) as admin:
        admin.execute(psycopg.sql.SQL("CREATE ROLE odd SUPERUSER LOGIN PASSWORD {}").format(password))
    escaped = password.replace("\\", "\\\\").replace("'", "\\'")
    for address in (
        f"host=127.0.0.1 port={own_server.port} dbname=postgres user=odd password='{escaped}'",
        f"postgresql://odd:{quote(password, safe='')}@127.0.0.1:{own_server.port}/postgres",
    ):
        with Host(address, ScriptedAgent(), core="process") as host:
            assert answered(host.session("chat"), "A") == "echo: A"


@pytest.mark.parametrize("source", ["variables", "PGSERVICE", "service="])
def test_variables_and_service_files_come_before_our_defaults(store, parts, source, tmp_path, monkeypatch):
    schema = parts.pop("schema")
    options = parts | {"application_name": schema, "connect_timeout": "77"}
    if source == "variables":
        names = {"dbname": "PGDATABASE", "application_name": "PGAPPNAME"}
        for name, value in options.items():
            monkeypatch.setenv(names.get(name, f"PG{name.upper()}"), value)
    else:
        options["keepalives_idle"] = "78"
        (file := tmp_path / "services").write_text("[app]\n" + "".join(f"{k}={v}\n" for k, v in options.items()))
        monkeypatch.setenv("PGSERVICEFILE", str(file))
        monkeypatch.setenv("PGHOST", "127.0.0.2")  # which a service's own host comes before
        if source == "PGSERVICE":
            monkeypatch.setenv("PGSERVICE", "app")
    real, used = psycopg.Connection.connect.__func__, []

    def connect(cls, *args, **kwargs):
        connection = real(cls, *args, **kwargs)
        used.append({each.keyword.decode(): (each.val or b"").decode() for each in connection.pgconn.info})
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(psycopg.Connection, "connect", classmethod(connect))
        host = Host(
            f"service=app schema={schema}" if source == "service=" else f"postgresql://?schema={schema}",
            ScriptedAgent(),
        )
    with host:
        assert [{name: each[name] for name in options} for each in used] == [options] * 2
        assert run_sql(store, "SELECT count(*) FROM pg_stat_activity WHERE application_name = '{schema}'")[0][0] >= 2


def test_a_standby_that_is_listed_first_is_passed_over_until_it_is_promoted(own_server):
    with Server(primary=own_server) as standby:
        both = f"postgresql://tester:{PASSWORD}@127.0.0.1:{standby.port},127.0.0.1:{own_server.port}/postgres"
        with Host(both, ScriptedAgent(), auto_resume=True) as host:
            chat = host.session("chat")
            assert answered(chat, "A") == "echo: A"

            def replicated():
                try:
                    with Inspector(standby.url) as inspector:
                        return inspector.snapshot("chat").last_turn
                except TurnkeeperError:
                    return False

            eventually(replicated)
            with pytest.raises(StoreError, match="read-only"):
                Host(standby.url, ScriptedAgent())
            own_server.stop()
            eventually(lambda: host.status().problems)
            standby.promote()
            assert answered(chat, "B") == "echo: B"
            eventually(lambda: not host.status().problems)
