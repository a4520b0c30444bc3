"""A namespace for each node and one for the clients, joined by a bridge on which nftables drops packets.

The bridge is in the run's own namespace. What the run itself asks of a node is not forwarded, so no rule touches it.
"""

import contextlib
import itertools
import json

from chaos.cast import CLIENT_HOST, NODES
from chaos.system import execute

HUB = 200
PORT, CONTROLLER_PORT = 9092, 9093
TABLE_NUMBERS = itertools.count()


def address(host):
    return f"192.0.2.{host}"


def inside(host):
    """The start of a command that runs on that host."""
    return ["nsenter", f"--net=/run/netns/host{host}"]


def build():
    execute("ip", "link", "add", "name", "hub", "up", "type", "bridge")
    execute("ip", "address", "add", f"{address(HUB)}/24", "dev", "hub")
    for host in (*NODES, CLIENT_HOST):
        name = f"host{host}"
        execute("ip", "netns", "add", name)
        execute("ip", "link", "add", "name", name, "type", "veth", "peer", "name", "eth0", "netns", name)
        execute("ip", "link", "set", name, "master", "hub", "up")
        execute(*inside(host), "ip", "address", "add", f"{address(host)}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            execute(*inside(host), "ip", "link", "set", link, "up")


@contextlib.contextmanager
def dropping(links, percent=100):
    """Drops packets on each link, which is a sender and a receiver. Gives a function that counts them."""
    table = f"fault{next(TABLE_NUMBERS)}"
    share = f"numgen random mod 100 < {percent}" if percent < 100 else ""
    rules = "".join(f"ip saddr {address(one)} ip daddr {address(other)} {share} counter drop\n" for one, other in links)
    chain = f"chain links {{ type filter hook forward priority 0\n{rules} }}"
    execute("nft", "--file", "-", input=f"table bridge {table} {{\n{chain}\n}}\n")

    def count_dropped():
        listed = json.loads(execute("nft", "--json", "list", "table", "bridge", table))["nftables"]
        steps = (step for item in listed if "rule" in item for step in item["rule"]["expr"])
        return sum(step["counter"]["packets"] for step in steps if "counter" in step)

    try:
        yield count_dropped
    finally:
        execute("nft", "delete", "table", "bridge", table)
