"""Running other programs, and waiting for things."""

import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path


class Failure(Exception):
    """Ends one measurement, or the command if none is under way."""


def last_lines(text: str, count: int = 2) -> str:
    return " / ".join(line.strip()[:300] for line in text.strip().splitlines()[-count:])


def output_of(command: Sequence[str | Path], timeout: float = 120, stdin: str = "") -> str:
    name = " ".join([Path(command[0]).name, *map(str, command[1:3])])
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, errors="replace", timeout=timeout)
    except subprocess.TimeoutExpired:
        raise Failure(f"{name} took more than {timeout:.0f} s") from None
    if done.returncode != 0:
        raise Failure(f"{name} ended with status {done.returncode}: {last_lines(done.stderr)}")
    return done.stdout


def wait_until(is_done: Callable[[], object], what: str, timeout: float, pause: float = 0.02) -> None:
    deadline = time.monotonic() + timeout
    while not is_done():
        if time.monotonic() > deadline:
            raise Failure(f"gave up after {timeout:.0f} s of waiting for {what}")
        time.sleep(pause)
