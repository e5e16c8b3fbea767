"""What the benchmarks share: a process for each measurement, timers, and the command line."""

import argparse
import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

THREADS = min(2, len(os.sched_getaffinity(0)))


def parser_of(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)


def alone(function: Callable, *arguments: object) -> Any:
    """Calls a function in a new process on `THREADS` cores, so that its threads and memory are its own."""
    cores = sorted(os.sched_getaffinity(0))[:THREADS]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _settle, (cores,)) as pool:
        return pool.submit(function, *arguments).result()


def _settle(cores: list[int]) -> None:
    os.sched_setaffinity(0, cores)
    os.environ |= {"OMP_NUM_THREADS": str(len(cores)), "TF_CPP_MIN_LOG_LEVEL": "3"}
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Peers print their progress; results go back by value.


def median_ms(run: Callable, inputs: Iterable, warm_up: int = 2) -> float:
    times = []
    for value in inputs:
        began = time.perf_counter()
        run(value)
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times[warm_up:])


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
