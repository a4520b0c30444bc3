"""Machines that get Quoll from the install script, and run it as its unit says."""

import re
import shutil

from machines import BINARY, DEPLOY, REPOSITORY

SETTINGS = "/etc/quoll/server.properties"
# Names as users have them.
CHECKOUT, DOWNLOAD = "/home/a checkout", "/root/quoll (1)"


def unit_values(unit, key):
    return re.findall(rf"^{key}=(.*)", unit.read_text(), re.MULTILINE)


def install(machine):
    machine.mount(REPOSITORY, CHECKOUT)
    shutil.copy(BINARY, machine.path(DOWNLOAD))
    machine.run(f"{CHECKOUT}/deploy/install", DOWNLOAD)
    return machine


def start_service(machine, prefix="/usr/local", wrapper=()):
    unit = machine.path(f"{prefix}/lib/systemd/system/quoll.service")
    (command,), (user,) = unit_values(unit, "ExecStart"), unit_values(unit, "User")
    return machine.start(*wrapper, *command.split(), user=user)


def start_cluster(site):
    """From the example, with only the changes that it asks for."""
    machines = [install(site.add(name, f"{name}.example")) for name in "abc"]
    for number, machine in enumerate(machines, 1):
        text = (DEPLOY / "settings/cluster.properties").read_text()
        text = text.replace("node.id=1", f"node.id={number}").replace("//a.example", f"//{machine.dns_name}")
        # Three nodes share this machine's cores, however many those are.
        machine.write(SETTINGS, text + "quoll.shards=1\nquoll.cpus=any\n")
    for node in [start_service(machine) for machine in machines]:
        node.await_line()
    return machines
