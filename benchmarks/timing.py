"""Clocks for speed.py."""

import os
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
import torch

CLOCK = time.perf_counter


def processor_time() -> float:
    """Of this process, and of those that it has waited for."""
    return time.process_time() + os.times().children_user + os.times().children_system


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return CLOCK()


def timed(work: Callable[[], object]) -> float:
    start = now()
    work()
    return now() - start


def interleaved(repeats: int, *works: Callable[[], object]) -> np.ndarray:
    """Seconds, a row per work. They take turns, so that a machine's drift hits all alike."""
    return np.array([[timed(work) for work in works] for _ in range(repeats)]).T


def seconds(times: np.ndarray) -> str:
    typical = np.median(times)
    return f"{typical:.3g} s" if typical >= 1 else f"{1000 * typical:.3g} ms"


def ratio(values: np.ndarray, style: str = "{:.2f}×") -> str:
    return f"{style.format(np.median(values))} ({style.format(values.min())} to {style.format(values.max())})"


def run_python(*arguments: object, **variables: str) -> str:
    """Runs a new process, with these variables added, and returns the last line that it printed."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout.strip().rpartition("\n")[2]


def run_command(*arguments: object, **variables: str) -> None:
    run_python("-m", "concept_geom", *arguments, **variables)


# The peak of getrusage would include this process's own size at the fork.
PEAK = "int(next(line for line in open('/proc/self/status') if 'VmHWM' in line).split()[1]) / 1024"


def python(code: str, *arguments: object) -> str:
    return run_python("-c", code, *arguments)


def command_peak(*arguments: object) -> float:
    """Runs concept-geom, and returns its peak resident memory in MiB. Linux only."""
    code = f"import atexit\nfrom concept_geom.cli.app import main\natexit.register(lambda: print({PEAK}))\nmain()"
    return float(python(code, *arguments))
