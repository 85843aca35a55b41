"""How much the adapter lets an agent's process cost it."""

from turnkeeper.models.limits import MIB

LINE_BYTES = 64 * MIB
"""The longest message. An agent that sends a longer one is killed."""

OPEN_SESSIONS = 16
"""Past this many, idle sessions are closed, since some agents keep a process for each."""
INPUT_WAIT = 1.0
"""Seconds that a call's input is waited for. A call is announced without it, and one that has none looks the same."""
