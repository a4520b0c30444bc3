"""Which faults strike when. It depends on the seed alone.

A run is a row of rounds. The faults of a round overlap, and the cluster must recover before the next.
"""

import random
from typing import NamedTuple

from chaos.cast import CLIENT_HOST, NODES

# At most one of these is in a round, since a majority's data must never be lost.
LOSSY = ("wipe", "flip")
# The other two nodes must serve every client through one of these.
OUTAGES = ("kill", "stop", "freeze", "cut_one_way", "cut_both_ways", "full_disk")
HARMLESS = (*OUTAGES, "packet_loss", "low_disk")
KINDS = HARMLESS + LOSSY


class Fault(NamedTuple):
    kind: str
    node: int
    # The hosts at the other end of the links that it cuts.
    peers: tuple
    # For its further choices.
    seed: int
    # From the start of its round.
    delay: float = 0
    seconds: float = 2
    # Whether it goes on after its seconds: until it has had an effect, and until every client has got on despite it.
    awaits_effect: bool = False
    awaits_progress: bool = False


def draw(chance, kind, node, clients_share=0.3, **more):
    peers = chance.sample([other for other in NODES if other != node], chance.choice((1, 2)))
    peers += [CLIENT_HOST] * (chance.random() < clients_share)
    return Fault(kind, node, tuple(peers) if kind.startswith("cut") else (), chance.getrandbits(32), **more)


def rounds(seed):
    """The opening ones, and an endless supply of further ones."""
    chance = random.Random(seed)
    return opening(chance), iter(lambda: outage(chance) if chance.random() < 0.25 else storm(chance), None)


def opening(chance):
    """Each kind once, and only beside faults that cannot keep it from having an effect."""

    def together(*kinds, **waits):
        nodes = chance.sample(NODES, len(kinds))
        return [draw(chance, *each, awaits_effect=True, **waits) for each in zip(kinds, nodes, strict=True)]

    return [
        together("kill", awaits_progress=True),
        together("freeze", "low_disk"),
        together("flip", "packet_loss"),
        together("full_disk"),
        together("cut_one_way", "cut_both_ways"),
        together("wipe", "stop"),
    ]


def outage(chance):
    kind = chance.choice((*OUTAGES, "wipe"))
    return [draw(chance, kind, chance.choice(NODES), clients_share=0, awaits_effect=True, awaits_progress=True)]


def storm(chance):
    # Faults of one node meet more often than they would by chance, such as a restart and a full disk.
    unlucky = chance.choice(NODES)

    def fault(kind, node, delay):
        # Some end before anyone has noticed, and some outlast sessions and transactions.
        seconds = chance.uniform(*chance.choice([(0, 1), (1, 4), (1, 4), (4, 12)]))
        return draw(chance, kind, node, delay=round(delay, 2), seconds=round(seconds, 2))

    faults = [
        fault(chance.choice(HARMLESS), chance.choice((unlucky, *NODES)), chance.uniform(0, 8))
        for _ in range(chance.randint(1, 6))
    ]
    if chance.random() < 0.6:
        kind = chance.choice(LOSSY)
        # A flip picks its place while all replicas are at rest.
        faults.append(fault(kind, unlucky, chance.uniform(0, 4) if kind == "wipe" else 0))
    return sorted(faults, key=lambda each: each.delay)
