"""Running programs, and waiting."""

import subprocess
import time

POLL_SECONDS = 0.1


class Failure(Exception):
    """The run cannot go on."""


def execute(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        raise Failure(f"`{' '.join(done.args)}` ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def wait_until_none(obstacles, seconds):
    """Returns what `obstacles()` still gives when the time is up, or else its first empty answer."""
    deadline = time.monotonic() + seconds
    while (left := obstacles()) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return left
