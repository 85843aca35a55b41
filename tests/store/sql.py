import sqlite3
from contextlib import closing


def query(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(sql).fetchall()


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
