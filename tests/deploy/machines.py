"""Scratch machines on one bridge. Each has its own addresses, name and files, and borrows this one's programs."""

import itertools
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
DEPLOY = REPOSITORY / "deploy"
BINARY = Path(os.environ["QUOLL_BIN"])
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
BORROWED = ["usr", "etc", "var/lib/dpkg"]
NUMBERS = itertools.count(2)


def run(*command, stdin="", status=0, **options):
    """Returns the standard output, or what went to standard error if a failure is expected."""
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, f"{command} ended with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stderr if status else done.stdout


def eventually(check, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what()}"
        time.sleep(0.1)
    return result


def make_hub():
    assert os.getpid() == 1, "start these tests with tests/deploy/run, which isolates them"
    run("mount", "-t", "tmpfs", "deploy", "/run")
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", "name", "hub", "up", "type", "bridge")
    run("ip", "address", "add", "10.9.0.1/24", "dev", "hub")


class Site:
    """Machines that know each other by name."""

    def __init__(self):
        self.machines = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for machine in self.machines:
            machine.remove()

    def add(self, host_name, dns_name=None):
        self.machines.append(machine := Machine(host_name, dns_name or host_name))
        for each in self.machines:
            names = "".join(f"{other.address} {other.dns_name}\n" for other in self.machines)
            each.write("/etc/hosts", f"127.0.0.1 localhost\n{names}{each.address} {each.host_name}\n")
        return machine


class Machine:
    """Its files are in memory. It runs no init system, so each command is the first process of its own namespace."""

    def __init__(self, host_name, dns_name):
        number = next(NUMBERS)
        self.host_name, self.dns_name, self.address = host_name, dns_name, f"10.9.0.{number}"
        self.name, self.processes = f"machine{number}", []
        self.folder = Path("/run", self.name)
        self.root = self.folder / "root"
        self._make_files()
        self._connect()

    def _make_files(self):
        self.folder.mkdir()
        run("mount", "-t", "tmpfs", self.name, self.folder)
        self.root.mkdir()
        run("mount", "-t", "tmpfs", "-o", "mode=755", self.name, self.root)
        for name in [*BORROWED, "dev", "home", "proc", "root", "run", "sys", "tmp", "var/log"]:
            (self.root / name).mkdir(parents=True)
        (self.root / "tmp").chmod(0o1777)
        for link in filter(Path.is_symlink, Path("/").iterdir()):
            shutil.copy(link, self.root, follow_symlinks=False)
        for name in BORROWED:
            (upper := self.folder / "upper" / name).mkdir(parents=True)
            (work := self.folder / "work" / name).mkdir(parents=True)
            layers = f"lowerdir=/{name},upperdir={upper},workdir={work}"
            run("mount", "-t", "overlay", "-o", layers, self.name, self.root / name)
        for device in ["null", "zero", "urandom"]:
            run("cp", "--archive", f"/dev/{device}", self.root / "dev")
        (self.root / "dev/fd").symlink_to("/proc/self/fd")
        self.mount("/sys", "/sys")

    def _connect(self):
        run("ip", "netns", "add", self.name)
        link = f"link add name {self.name} up master hub type veth peer name eth0 netns {self.name}"
        run("ip", *link.split())
        steps = f"link set lo up\nlink set eth0 up\naddress add {self.address}/24 dev eth0\n"
        run("ip", "-netns", self.name, "-batch", "-", stdin=steps)

    def remove(self):
        for process in self.processes:
            process.kill()
        run("ip", "netns", "delete", self.name)
        run("umount", "--lazy", self.folder)

    def path(self, path):
        return self.root / str(path).lstrip("/")

    def write(self, path, text):
        # From the inside, where no symbolic link leads to the real machine.
        run("chroot", self.root, "sh", "-c", 'mkdir -p "${0%/*}" && cat >"$0"', path, stdin=text)

    def mount(self, source, path):
        self.path(path).mkdir(parents=True, exist_ok=True)
        run("mount", "--bind", "--read-only", source, self.path(path))

    def run(self, *command, user="root", variables=None, **options):
        return run(*self._inside(command, user), env={"PATH": PATH, **(variables or {})}, **options)

    def start(self, *command, user="root", variables=None):
        files = self.folder / f"process{len(self.processes)}"
        self.processes.append(Process(self._inside(command, user), {"PATH": PATH, **(variables or {})}, files))
        return self.processes[-1]

    def _inside(self, command, user):
        enter = ["nsenter", f"--net=/run/netns/{self.name}", "unshare", "--uts", "--pid", "--fork", "--mount-proc"]
        become = f'hostname {self.host_name} && exec setpriv --reuid {user} --regid "$(id -g {user})" --clear-groups'
        return [*enter, f"--root={self.root}", "--wd=/", "sh", "-c", f'{become} --no-new-privs "$@"', "sh", *command]

    def topic(self, *arguments, bootstrap="127.0.0.1:9092", **options):
        return self.run("quoll", "topic", *arguments, "--bootstrap", bootstrap, **options)

    def check_round_trip(self, bootstrap, *options, topic="greetings"):
        self.topic("create", topic, *options, bootstrap=bootstrap)
        self.topic("produce", topic, *options, bootstrap=bootstrap, stdin="hello\n")
        assert self.topic("consume", topic, *options, bootstrap=bootstrap) == "hello\n"


class Process:
    def __init__(self, command, variables, files):
        self.output, self.errors = files.with_suffix(".out"), files.with_suffix(".err")
        with self.output.open("w") as output, self.errors.open("w") as errors:
            self.outer = subprocess.Popen(command, env=variables, stdout=output, stderr=errors)

    def log(self):
        return self.output.read_text() + self.errors.read_text()

    def await_line(self, words="is ready"):
        def is_there():
            has_ended = self.outer.poll() is not None
            is_logged = words in self.log()
            assert is_logged or not has_ended, self.log()
            return is_logged

        eventually(is_there, lambda: f"{words!r} in:\n{self.log()}")
        return self

    def pid(self):
        (first,) = children(self.outer.pid)
        return first

    def wait(self):
        return self.outer.wait(60)

    def stop(self, how=signal.SIGTERM):
        os.kill(self.pid(), how)
        assert self.wait() == 0, self.log()

    def kill(self):
        if self.outer.poll() is None:
            for first in children(self.outer.pid):
                os.kill(first, signal.SIGKILL)
            self.outer.kill()
            self.outer.wait()


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
