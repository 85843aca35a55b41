"""Prints each dependency that a user can get from `setup.cfg`, pinned to its lowest version, for `make test-floors`."""

import re
from configparser import ConfigParser
from pathlib import Path

TOOLS = ("test", "dev")
"""The extras that only contributors install."""


def floors(setup_cfg):
    config = ConfigParser()
    config.read_string(setup_cfg)
    extras = [lines for name, lines in config["options.extras_require"].items() if name not in TOOLS]
    lines = "\n".join([config["options"]["install_requires"], *extras]).splitlines()
    return [_pinned(line) for line in lines if line]


def _pinned(requirement):
    found = re.fullmatch(r"([\w.-]+(?:\[.*?\])?)[^;]*?[>~=]=\s*([\w.]+)[^;]*(;.*)?", requirement)
    if found is None:
        raise SystemExit(f"setup.cfg gives no lowest version for {requirement!r}; write it as NAME>=VERSION")
    return f"{found[1]}=={found[2]}{found[3] or ''}"


if __name__ == "__main__":
    print(*floors((Path(__file__).parents[1] / "setup.cfg").read_text()), sep="\n")
