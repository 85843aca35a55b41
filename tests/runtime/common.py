import psutil

from tests.support.puppet import ROOT
from tests.support.waiting import PATIENCE, eventually
from turnkeeper import RestartPolicy, Sidecar

QUICK = RestartPolicy(base_delay=0.01)
AWKWARD = "line\u2028paragraph\u2029next\u0085nul\0cr\rlf\nemoji\U0001f9f5 end"


def sidecar(function="agent", **options):
    return Sidecar(f"tests.runtime.agents:{function}", **{"cwd": ROOT, **options})


def run(session, text):
    return session.wait(session.submit(text).id, PATIENCE)


def child(host, name="sidecar"):
    return host.status().children[name]


def restarted(host, name="sidecar", times=1):
    return eventually(lambda: (now := child(host, name)).restarts == times and now.state == "running" and now)


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
