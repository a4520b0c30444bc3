"""The install script, the Debian package and the units."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from hosts import CHECKOUT, DOWNLOAD, SETTINGS, install, start_service, unit_values
from machines import BINARY, DEPLOY, children, run

SCRIPT = f"{CHECKOUT}/deploy/install"
UNITS = ["quoll.service", "quoll-tune.service"]


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder")
    quickly = os.environ | {"DPKG_DEB_COMPRESSOR_TYPE": "none"}
    return Path(run(DEPLOY / "debian/build", BINARY, folder, env=quickly).strip())


@pytest.fixture(params=["script", "package"])
def host(request, site):
    machine = site.add("host")
    if request.param == "script":
        machine.prefix, machine.upgrade, machine.purge = "/usr/local", [SCRIPT, DOWNLOAD], [SCRIPT, "--remove"]
        return install(machine)
    shutil.copy(request.getfixturevalue("package"), machine.path("/root/quoll.deb"))
    machine.prefix, machine.upgrade = "/usr", ["dpkg", "--install", "/root/quoll.deb"]
    machine.purge = ["dpkg", "--purge", "quoll"]
    machine.run(*machine.upgrade)
    return machine


def files_named_quoll(machine):
    """Overlays keep all that was written in their upper folders."""
    upper = machine.folder / "upper"
    found = [*upper.glob("usr/**/*quoll*"), *upper.glob("etc/**/*quoll*")]
    return {f"/{path.relative_to(upper)}" for path in found}


def test_a_node_runs_unprivileged_and_its_data_outlives_upgrades_and_removal(host):
    owners = host.run("stat", "--format=%U:%G %a", "/etc/quoll", SETTINGS, "/var/lib/quoll")
    assert owners.splitlines() == ["root:quoll 750", "root:root 644", "quoll:quoll 750"]
    assert not any("multi-user.target.wants" in name for name in files_named_quoll(host))
    host.write(SETTINGS, mine := host.path(SETTINGS).read_text() + "quoll.shards=1\n")
    node = start_service(host, host.prefix).await_line()
    host.check_round_trip("127.0.0.1:9092")

    host.run(*host.upgrade)
    assert host.path(SETTINGS).read_text() == mine
    assert host.topic("consume", "greetings") == "hello\n"
    node.stop()

    host.run("systemctl", "enable", *UNITS)
    host.run(*host.purge)
    assert files_named_quoll(host) <= {"/etc/quoll"}
    host.run(*host.upgrade)
    start_service(host, host.prefix).await_line()
    assert host.topic("consume", "greetings") == "hello\n"


def test_systemd_accepts_the_units_and_is_asked_to_stop_a_node_only_on_removal(host):
    assert host.run("sh", "-c", f"systemd-analyze verify --man=no {' '.join(UNITS)} 2>&1") == ""
    for unit in UNITS:
        (page,) = unit_values(host.path(f"{host.prefix}/lib/systemd/system/{unit}"), "Documentation")
        assert host.path(page.removeprefix("file:")).is_file()

    host.path("/run/systemd/system").mkdir(parents=True)
    host.write("/usr/bin/systemctl", '#!/bin/sh\necho "$*" >>/run/calls\n')
    host.run(*host.upgrade)
    assert set(host.path("/run/calls").read_text().splitlines()) == {"daemon-reload"}
    host.run(*host.purge)
    assert f"stop {' '.join(UNITS)}" in host.path("/run/calls").read_text().splitlines()


@pytest.mark.parametrize(("is_tuned", "status"), [(False, 0), (True, 0), (True, 1)], ids=["plain", "tuned", "refused"])
def test_removal_undoes_tuning_and_goes_on_if_that_fails(host, is_tuned, status):
    binary, folder = f"{host.prefix}/bin/quoll", host.path("/var/lib/quoll-tune")
    if is_tuned:
        folder.mkdir()
    # The real one would act on this machine's kernel.
    host.write(binary, f'#!/bin/sh\necho "$*" >>/run/calls\nexit {status}\n')
    host.write("/run/calls", "")
    host.run(*host.purge)
    assert host.path("/run/calls").read_text() == ("tune --undo\n" if is_tuned else "")
    assert folder.exists() == (status != 0)
    assert not host.path(binary).exists()


def test_the_package_is_refused_while_the_script_has_installed_a_unit(site, package):
    machine = install(site.add("host"))
    shutil.copy(package, machine.path("/root/quoll.deb"))
    assert "deploy/install --remove" in machine.run("dpkg", "--install", "/root/quoll.deb", status=1)
    machine.run(SCRIPT, "--remove")
    machine.run("dpkg", "--install", "/root/quoll.deb")


def test_completions_are_where_the_shells_look(host):
    share = f"{host.prefix}/share"
    assert "quoll" in host.run("bash", "-c", f"source {share}/bash-completion/completions/quoll && complete -p quoll")
    assert "complete -c quoll" in host.path(f"{share}/fish/vendor_completions.d/quoll.fish").read_text()
    (zsh,) = host.path(f"{share}/zsh").glob("*/_quoll")
    assert zsh.read_text().startswith("#compdef quoll")


def test_the_package_declares_its_settings_and_libraries(package):
    assert run("dpkg-deb", "--info", package, "conffiles") == f"{SETTINGS}\n"
    assert f"quoll {run('dpkg-deb', '--field', package, 'Version').replace('~', '-')}" == run(BINARY, "--version")
    assert re.search(r"libc6 .*libssl3", run("dpkg-deb", "--field", package, "Depends"))
    assert "/var/" not in run("dpkg-deb", "--contents", package)


def test_the_script_says_what_is_wrong(site):
    machine = install(site.add("host"))
    assert "needs root" in machine.run(SCRIPT, "/usr/local/bin/quoll", user="nobody", status=1)
    assert "is no program" in machine.run(SCRIPT, "/no/such file", status=1)
    assert "is not Quoll" in machine.run(SCRIPT, "/usr/bin/cat", status=1)
    assert "usage" in machine.run(SCRIPT, "--force", status=2)
    machine.run(SCRIPT, "/usr/local/bin/quoll")
    assert machine.run("quoll", "--version") == run(BINARY, "--version")
    machine.write("/usr/lib/systemd/system/quoll.service", "")
    assert "installed as a package" in machine.run(SCRIPT, DOWNLOAD, status=1)


def system_calls(name):
    if not name.startswith("@"):
        return {name}
    members = re.findall(r"^ +([@\w-]+)$", run("systemd-analyze", "syscall-filter", name), re.MULTILINE)
    return set().union(*map(system_calls, members))


@pytest.mark.parametrize("runtime", ["io_uring", "epoll"])
def test_the_unit_allows_every_system_call_of_a_node(site, runtime):
    unit = DEPLOY / "systemd/quoll.service"
    allowed = set()
    for rule in unit_values(unit, "SystemCallFilter"):
        calls = set().union(*map(system_calls, rule.lstrip("~").split()))
        allowed = allowed - calls if rule.startswith("~") else allowed | calls

    machine = install(site.add("host"))
    machine.write(SETTINGS, machine.path(SETTINGS).read_text() + f"quoll.shards=1\nquoll.runtime={runtime}\n")
    tracer = start_service(machine, wrapper=["strace", "--follow-forks", "--output=/tmp/calls"]).await_line()
    machine.check_round_trip("127.0.0.1:9092")
    machine.topic("delete", "greetings")
    os.kill(*children(tracer.pid()), signal.SIGTERM)
    assert tracer.wait() == 0

    trace = machine.path("/tmp/calls").read_text()
    made = set(re.findall(r"^\d+ +(\w+)\(", trace, re.MULTILINE))
    assert {"sched_setaffinity"} <= made <= allowed
    assert ("io_uring_enter" in made) == (runtime == "io_uring")
    (families,) = unit_values(unit, "RestrictAddressFamilies")
    assert {"AF_INET"} <= set(re.findall(r" socket\((\w+)", trace)) <= set(families.split())


def test_the_doctor_passes_a_fresh_install(site):
    audit = ["--override", "quoll.audit.file=/var/log/quoll/audit.log"]
    assert "valid, for node 1" in install(site.add("host")).run("quoll", "doctor", SETTINGS, *audit, user="quoll")


def test_the_tuning_unit_names_options_that_exist():
    # Running it would tune this machine.
    (command,) = unit_values(DEPLOY / "systemd/quoll-tune.service", "ExecStart")
    assert "Usage: quoll tune" in run(BINARY, *command.split()[1:], "--help").replace(BINARY.name, "quoll")
