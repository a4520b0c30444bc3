"""Each kind of fault. It lasts for a `with` block, which gets a function that says whether it has had an effect."""

import contextlib
import random
import shutil
import signal

from chaos import network, probe
from chaos.cast import CLIENT_HOST
from chaos.damage import Damage
from chaos.disk import RESERVE_BYTES


def pick(fault, *choices):
    return random.Random(fault.seed).choice(choices)


def pick_shards(fault):
    return pick(fault, 1, 1, 2)


def missed_by_others(cluster, node):
    logs = [other.follow_log() for other in cluster.others(node)]
    return lambda: any(f"node {node.id} is down" in log() for log in logs)


@contextlib.contextmanager
def kill(cluster, node, fault):
    with node.process_turn:
        is_missed = missed_by_others(cluster, node)
        node.kill()
        yield is_missed
        node.start(pick_shards(fault))


@contextlib.contextmanager
def stop(cluster, node, fault):
    with node.process_turn:
        # A node that waits for space cannot stop cleanly.
        with node.disk_turn:
            log = node.follow_log()
            node.stop()
        yield lambda: "stopped" in log()
        node.start(pick_shards(fault))


@contextlib.contextmanager
def freeze(cluster, node, fault):
    with node.process_turn:
        is_missed = missed_by_others(cluster, node)
        node.signal(signal.SIGSTOP)
        yield is_missed
        node.signal(signal.SIGCONT)


@contextlib.contextmanager
def wipe(cluster, node, fault):
    with node.process_turn:
        node.kill()
        had_records = any(node.data.glob("logs/*/*.segment"))
        shutil.rmtree(node.data)
        yield lambda: had_records
        node.start(pick_shards(fault))


@contextlib.contextmanager
def flip(cluster, node, fault):
    chance = random.Random(fault.seed)
    # A start that finds damage in the newest entries puts the replica in doubt. Elsewhere it is only repaired.
    restarts = chance.random() < 0.4
    damage = Damage(node, cluster.others(node), chance, in_newest_entry=restarts)
    with node.process_turn if restarts else contextlib.nullcontext():
        if restarts:
            node.kill()
        damage.inflict()
        cluster.damage = damage
        if restarts:
            node.start(pick_shards(fault))
    yield damage.is_noticed


def both_ways(node, hosts):
    return [link for host in hosts for link in ((node.id, host), (host, node.id))]


def cut_one_way(cluster, node, fault):
    return network.dropping(both_ways(node, fault.peers)[pick(fault, 0, 1) :: 2])


def cut_both_ways(cluster, node, fault):
    return network.dropping(both_ways(node, fault.peers))


def packet_loss(cluster, node, fault):
    hosts = [CLIENT_HOST, *(other.id for other in cluster.others(node))]
    return network.dropping(both_ways(node, hosts), percent=pick(fault, 5, 15, 40))


@contextlib.contextmanager
def low_disk(cluster, node, fault):
    with node.disk_turn:
        log = node.follow_log()
        # Repairs and catching up go on above half of the reserve, and wait below.
        node.disk.fill(leaving_bytes=pick(fault, 1, 3) * RESERVE_BYTES // 4)
        yield lambda: "producers are refused" in log()
        node.disk.free()


@contextlib.contextmanager
def full_disk(cluster, node, fault):
    def has_stalled():
        # The node may have freed some.
        node.disk.fill(leaving_bytes=0)
        # Until the others miss it, it is only short of room, and they refuse producers too.
        if "No space left" in log() and is_missed():
            return True
        # With producers refused, the node would get by on the space that its files already have.
        probe.commit_large_offsets()
        return False

    with node.disk_turn:
        log, is_missed = node.follow_log(), missed_by_others(cluster, node)
        node.disk.fill(leaving_bytes=0)
        yield has_stalled
        node.disk.free()


BY_KIND = {
    each.__name__: each
    for each in (kill, stop, freeze, wipe, flip, cut_one_way, cut_both_ways, packet_loss, low_disk, full_disk)
}
