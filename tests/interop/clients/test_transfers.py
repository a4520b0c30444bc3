"""Tellers move money between accounts in transactions, on three nodes, while brokers and tellers are killed."""

import contextlib
import itertools
import json
from collections import defaultdict

import pytest

from harness.batches import CONTROL, batch
from harness.cluster import Cluster, await_in_sync, await_on, create_topic
from harness.connection import eventually
from harness.groups import Group
from harness.raw import RawClient
from harness.transactions import ABORT, COMMIT, Transactor, commits, coordinator_of

pytestmark = pytest.mark.spread

LAYOUT = [(1, 2, 3), (2, 3, 1), (3, 1, 2)]
# Each is a partition of the ledger, and the partition of orders that it pays.
ACCOUNTS = range(len(LAYOUT))
# More than the tellers get through.
ORDERS = [[f"{payer} {(payer + 1 + at % 2) % 3} {1 + at % 97} {at}" for at in range(5000)] for payer in ACCOUNTS]
SETTINGS = {"offsets.topic.replication.factor": 3}


class Bank:
    def __init__(self, cluster, name):
        self.nodes = cluster.nodes
        self.orders, self.ledger = (create_topic(self.nodes, f"{name}-{it}", LAYOUT) for it in ("orders", "ledger"))
        for account in ACCOUNTS:
            with RawClient(self.nodes[LAYOUT[account][0]].port) as raw:
                assert raw.produce(self.orders, batch(*map(str.encode, ORDERS[account])), index=account).error_code == 0

    def ask(self, locate, question):
        """Returns the first true answer of the node that `locate` names."""

        def answer():
            with RawClient(self.nodes[1].port) as anyone, RawClient(self.nodes[locate(anyone)].port) as raw:
                return question(raw)

        return eventually(answer, "an answer")

    def group_home(self, raw):
        return Group(raw, self.orders.name).coordinator()

    def teller_ids(self):
        """Two whose coordinator is not the group's, so that each kind fails on its own."""
        with RawClient(self.nodes[1].port) as raw:
            home, ids = self.group_home(raw), map("teller-{}".format, range(100))
            return list(itertools.islice((each for each in ids if coordinator_of(raw, each) != home), 2))

    def await_open_transaction(self, teller):
        """Returns the node that coordinates it."""

        def is_open(raw):
            return Transactor(raw, teller).describe().transaction_state == "Ongoing" and coordinator_of(raw, teller)

        return self.nodes[self.ask(lambda raw: coordinator_of(raw, teller), is_open)]

    def orders_done(self):
        def offsets(raw):
            found = Group(raw, self.orders.name).fetch(self.orders, ACCOUNTS, require_stable=True)
            return not any(each.error_code for each in found) and found

        found = self.ask(self.group_home, offsets)
        return [order for each in found for order in ORDERS[each.partition_index][: max(each.committed_offset, 0)]]

    def entries(self):
        """The ledger's (order, account, change), by the marker that follows each."""
        decided = {COMMIT: [], ABORT: []}

        def read(raw, account):
            undecided, found = defaultdict(list), {COMMIT: [], ABORT: []}
            for each in raw.stored_batches(self.ledger, account):
                if each.attributes & CONTROL:
                    found[commits(each.records[0])] += undecided.pop(each.producer_id, [])
                else:
                    undecided[each.producer_id] += [(it.key.decode(), account, int(it.value)) for it in each.records]
            return not undecided and found[COMMIT] and found

        def leader(raw, account):
            return next(
                it.leader_id for it in raw.describe(self.ledger.name).partitions if it.partition_index == account
            )

        for account in ACCOUNTS:
            found = self.ask(lambda raw, at=account: leader(raw, at), lambda raw, at=account: read(raw, at))
            decided = {decision: decided[decision] + found[decision] for decision in decided}
        return decided


def booked(order):
    payer, payee, amount, _ = map(int, order.split())
    return [(order, payer, -amount), (order, payee, amount)]


@pytest.mark.parametrize("client_name", ["java", "franz-go", "confluent-kafka"])
def test_each_transfer_is_booked_whole_and_once(request, tmp_path, client, name):
    def hire(teller):
        if teller in tellers:
            tellers[teller].process.kill()
            dismissed.append(tellers[teller])
        tellers[teller] = stack.enter_context(
            client.start(cluster, "teller", teller, bank.orders.name, bank.ledger.name)
        )

    def await_work():
        for each in tellers.values():
            goal = each.lines_so_far() + 5
            eventually(lambda it=each, goal=goal: it.lines_so_far() >= goal, "transfers", seconds=90, pause=0.05)

    def recover(node):
        await_work()
        node.start()
        await_in_sync(cluster.nodes.values())

    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(Cluster(request.config.getoption("broker"), tmp_path, lambda *_: SETTINGS))
        bank, tellers, dismissed = Bank(cluster, name), {}, []
        first, second = bank.teller_ids()
        hire(first)
        hire(second)
        await_work()

        (node := bank.await_open_transaction(first)).kill()
        recover(node)

        bank.await_open_transaction(second)
        hire(second)
        await_work()

        with RawClient(cluster.nodes[1].port) as raw:
            (node := cluster.nodes[bank.group_home(raw)]).kill()
        if "offsets failover" in client.lacks:
            others = [each for each in cluster.nodes.values() if each is not node]
            await_on(others, lambda raw: bank.group_home(raw) != node.id, "the group to move")
            hire(first)
            hire(second)
        recover(node)

        for each in tellers.values():
            each.process.stdin.close()
        reported = [json.loads(line) for each in dismissed for line in each.output.read_bytes().splitlines()]
        reported += [order for each in tellers.values() for order in each.finish()]
        done, entries = bank.orders_done(), bank.entries()
        seen = client.run(cluster, "committed", bank.ledger.name, len(entries[COMMIT]), *[0] * len(ACCOUNTS))

    expected = sorted(entry for order in done for entry in booked(order))
    assert sum(change for _, _, change in entries[COMMIT]) == 0
    assert sorted(entries[COMMIT]) == expected
    assert sorted((each["key"], each["partition"], int(each["value"])) for each in seen) == expected
    assert entries[ABORT]
    # A killed teller may have had no time to report its last.
    assert sorted(reported) == sorted(set(done) & set(reported)) and len(done) - len(reported) <= len(dismissed)
