"""Timings, memory, and the machine."""

import math
import os
import platform
import sqlite3
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path

import psutil

from benchmarks.suite import Figures

MIB = 1024 * 1024
PACKAGES = (
    "turnkeeper",
    "dbos",
    "huey",
    "langgraph",
    "langgraph-checkpoint-sqlite",
    "openai-agents",
    "persist-queue",
    "pi-durable-python",
    "pydantic-ai-slim",
)


class Stopwatch:
    """Collects durations by name."""

    def __init__(self) -> None:
        self.samples: dict[str, list[float]] = {}

    @contextmanager
    def time(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.samples.setdefault(name, []).append(time.perf_counter() - began)

    def medians(self) -> Figures:
        return {f"{name}, ms": median_ms(samples) for name, samples in self.samples.items()}


def median_ms(seconds: Sequence[float]) -> float:
    return statistics.median(seconds) * 1000


def spread(seconds: Sequence[float]) -> Figures:
    p99 = sorted(seconds)[math.ceil(len(seconds) * 0.99) - 1]
    return {"median, ms": median_ms(seconds), "p99, ms": p99 * 1000}


def resident_mib() -> float:
    return psutil.Process().memory_info().rss / MIB


def file_system(folder: Path) -> str:
    mounts = [each for each in psutil.disk_partitions(all=True) if folder.resolve().is_relative_to(each.mountpoint)]
    return max(reversed(mounts), key=lambda each: len(each.mountpoint)).fstype


def machine(folder: Path) -> dict[str, object]:
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "memory, GiB": round(psutil.virtual_memory().total / MIB / 1024),
        "load at the start": round(psutil.getloadavg()[0], 2),
        "file system": file_system(folder),
        "fsync, ms": round(_fsync_ms(folder), 3),
        "Python": platform.python_version(),
        "SQLite": sqlite3.sqlite_version,
        **dict(sorted((each.name, each.version) for each in distributions() if each.name in PACKAGES)),
    }


def _fsync_ms(folder: Path) -> float:
    watch = Stopwatch()
    with open(folder / "fsync", "wb", buffering=0) as file:
        for _ in range(100):
            file.write(bytes(4096))
            with watch.time("fsync"):
                os.fsync(file.fileno())
    return median_ms(watch.samples["fsync"])
