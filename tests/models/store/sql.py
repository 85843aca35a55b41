"""Plain SQL on a store of either kind, as another program would run it."""

import re
import sqlite3
from contextlib import closing, contextmanager


def is_postgres(store):
    return "://" in str(store)


def split_url(url):
    """The server's URL, and the schema."""
    return re.fullmatch(r"(.*)[?&]schema=(\w+)", url).groups()


@contextmanager
def _postgres(url):
    import psycopg

    server, schema = split_url(url)
    with psycopg.connect(server) as connection:
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}; SET LOCAL search_path = {schema}")
        yield connection


def query(store, sql):
    with _postgres(store) if is_postgres(store) else closing(sqlite3.connect(store)) as connection:
        return connection.execute(sql).fetchall()


def execute(store, script):
    if is_postgres(store):
        with _postgres(store) as connection:
            connection.execute(script)
    else:
        with closing(sqlite3.connect(store)) as connection:
            connection.executescript(script)


def version(store):
    return query(store, "SELECT value FROM meta WHERE name = 'version'")[0][0]


def contents(store):
    """The rows of each table that sessions are stored in, comparable between the two kinds."""
    names = ("session", "draft", "message", "turn", "entry", "chunk", "request")
    return {name: set(query(store, f'SELECT * FROM "{name}"')) for name in names}


def shape(store):
    """The columns of each table and index, and the foreign keys."""
    if is_postgres(store):
        here = "current_schema()"
        return set(
            query(
                store,
                f"""SELECT table_name, concat_ws(' ', column_name, data_type, is_nullable, collation_name)
                FROM information_schema.columns WHERE table_schema = {here}
                UNION SELECT indexname, replace(indexdef, {here}, '') FROM pg_indexes WHERE schemaname = {here}
                UNION SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
                WHERE contype = 'f' AND connamespace = {here}::regnamespace""",
            )
        )
    return {
        (name, *column)
        for pragma, columns in (
            ("table_info", 'p.name, p.type, p."notnull", p.pk'),
            ("index_info", "p.name, p.seqno"),
            ("foreign_key_list", 'p."from", p."table", p.on_delete'),
        )
        for name, *column in query(store, f"SELECT m.name, {columns} FROM sqlite_master m, pragma_{pragma}(m.name) p")
    }
