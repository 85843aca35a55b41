"""A host whose lease's connection drops while no file descriptor is free. It must say so, and recover."""

import resource
import sys

import psycopg

from tests.models.postgres.calls import answered
from tests.support.postgres import server_url
from tests.support.waiting import eventually
from turnkeeper import Host
from turnkeeper.testing import ScriptedAgent

if __name__ == "__main__":
    name = sys.argv[1].rpartition("schema=")[2]
    store = f"{sys.argv[1]}&application_name={name}"
    with psycopg.connect(server_url(), autocommit=True) as admin, Host(store, ScriptedAgent()) as host:
        newest = "SELECT pid FROM pg_stat_activity WHERE application_name = %s ORDER BY backend_start DESC"
        pid = admin.execute(newest, [name]).fetchone()
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        admin.execute("SELECT pg_terminate_backend(%s)", pid)
        eventually(lambda: any("open files" in problem for problem in host.status().problems))
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        eventually(lambda: not host.status().problems)
        assert answered(host.session("chat"), "A") == "echo: A"
