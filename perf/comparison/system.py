"""What Linux says of the machine, its disk and its processes."""

import os
import platform
import re
import time
from contextlib import suppress
from pathlib import Path

from .processes import Failure, output_of

MIB, GIB = 1 << 20, 1 << 30


def counter(path: str, name: str) -> int:
    found = re.search(rf"^{name}:\s*(\d+)", Path(path).read_text(), re.MULTILINE)
    if not found:
        raise Failure(f"{path} has no {name}")
    return int(found[1])


def memory_bytes() -> int:
    return counter("/proc/meminfo", "MemTotal") * 1024


def resident_mib(pid: int, name: str = "VmRSS") -> float:
    return counter(f"/proc/{pid}/status", name) / 1024


def disk_bytes(pids: list[int], name: str) -> int:
    return sum(counter(f"/proc/{pid}/io", name) for pid in pids)


def cpu_seconds(task: Path) -> float:
    user, kernel = (task / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(kernel)) / os.sysconf("SC_CLK_TCK")


class StealMeter:
    """The share of some CPUs' time that the host of a virtual machine has withheld since this was made."""

    def __init__(self, cpus: set[int]) -> None:
        self.names = {f"cpu{cpu}" for cpu in cpus}
        self.began, self.before = time.monotonic(), self.stolen_seconds()

    def stolen_seconds(self) -> float:
        lines = map(str.split, Path("/proc/stat").read_text().splitlines())
        return sum(int(fields[8]) for fields in lines if fields[0] in self.names) / os.sysconf("SC_CLK_TCK")

    def share(self) -> float:
        return (self.stolen_seconds() - self.before) / (time.monotonic() - self.began) / len(self.names)


def threads(pid: int) -> list[Path]:
    return list(Path(f"/proc/{pid}/task").iterdir())


def pin(pid: int, cpus: set[int]) -> None:
    # The second pass catches threads that began during the first.
    for _ in range(2):
        for thread in threads(pid):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cpus)


def files(folder: Path) -> list[Path]:
    return [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]


def stored_bytes(folder: Path) -> int:
    total = 0
    for path in files(folder):
        with suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512
    return total


def evict(folder: Path) -> None:
    """Drops a folder's files from the page cache, which lets go of clean pages only."""
    for path in files(folder):
        with suppress(FileNotFoundError), path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def quiet_disk(folder: Path, patience: float = 20) -> bool:
    """Flushes everything, and waits until the disk is nearly idle: freed blocks may be discarded later still."""
    os.sync()
    device = folder.stat().st_dev
    statistics = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    if not statistics.exists():
        return True
    glance, deadline = 0.15, time.monotonic() + patience
    while time.monotonic() < deadline:
        before = statistics.read_text().split()
        time.sleep(glance)
        after = statistics.read_text().split()
        in_flight, busy_ms = int(after[8]), int(after[9]) - int(before[9])
        if in_flight == 0 and busy_ms < glance * 1000 / 5:
            return True
    return False


def file_system(folder: Path) -> str:
    return output_of(["df", "--output=fstype", folder]).split()[-1]


def describe() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} CPUs ({processor}), {memory_bytes() / GIB:.1f} GiB of memory, Linux {platform.release()}"
