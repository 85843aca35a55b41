"""A host with both children and some descendants, for a test to interrupt or kill."""

import os
import signal
import sys
import time

from tests.runtime.common import run, sidecar
from turnkeeper import Host

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it for its background jobs

with Host(sys.argv[1], sidecar(), core="process") as host:
    chat = host.session("chat")
    run(chat, "breed")
    chat.submit(sys.argv[2])
    fork = os.fork() if "fork" in sys.argv else None
    if fork == 0:
        time.sleep(600)
    while not chat.snapshot().reply:
        time.sleep(0.005)
    try:
        print(fork, flush=True)
        while True:
            time.sleep(0.01)
    except KeyboardInterrupt:
        chat.stop()
        print(chat.wait(chat.submit("echo still here").id).reply)
        print([status.restarts for status in host.status().children.values()])
