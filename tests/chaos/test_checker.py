"""Plants a breach of each rule in a sound history, and expects that rule to find it."""

import unittest

from chaos import checker
from chaos.cast import Client
from chaos.history import Event

PLAIN, LEDGER = "plain-0", "ledger-0"
NODES = ("node-1", "node-2")
CLIENTS = (Client("member", "", "join", "plain", "group"), Client("reader", "", "read_committed", "ledger", "reader"))
STREAMS = {("producer", "ack", PLAIN), ("group", "offset_stored", PLAIN), ("teller", "committed", "")}


def sound_history():
    events = [Event(0, "member", "assigned", PLAIN, group="group")]

    def add(who, kind, *fields, **named):
        events.append(Event(len(events) / 10, who, kind, *fields, **named))
        return events[-1].time

    for offset, record in enumerate("abc"):
        add("producer", "send", PLAIN, record=record)
        add("producer", "ack", PLAIN, offset, record)
        began = add("member", "read", PLAIN, offset, record, group="group")
        for kind in ("offset_asked", "offset_stored"):
            add("member", kind, PLAIN, offset + 1, group="group", began=began)
        add("auditor", "offset_seen", PLAIN, offset + 1, group="group", began=events[-1].time + 0.01)
    stored = [(PLAIN, offset, record, "") for offset, record in enumerate("abc")]

    for transaction, outcome, records in [("t1", "committed", {0: "d", 1: "e"}), ("t2", "aborted", {3: "f", 4: "g"})]:
        for offset, record in records.items():
            add("teller", "send", LEDGER, record=record, transaction=transaction)
            add("teller", "ack", LEDGER, offset, record)
            stored.append((LEDGER, offset, record, outcome))
        if outcome == "committed":
            add("teller", "commit_asked", transaction=transaction)
            for offset, record in records.items():
                add("reader", "read", LEDGER, offset, record, group="reader")
        add("teller", outcome, transaction=transaction)

    add("conductor", "struck", fault="flip")
    add("node-1", "error", note=f"{PLAIN} cannot be read")
    add("node-1", "flipped", PLAIN, began=1, note="byte 9 of /1.segment")
    add("node-1", "error", note=f'{PLAIN} cannot be read: "/1.segment" is damaged')
    add("conductor", "recovery", began=1)
    add("conductor", "progress_due", began=0)
    for node in NODES:
        for *fields, outcome in stored:
            add(node, "stored", *fields, note=outcome)
    return events


def matches(event, fields):
    return all(getattr(event, name) == value for name, value in fields.items())


def without(**fields):
    return lambda events: [event for event in events if not matches(event, fields)]


def changed(fields, **changes):
    return lambda events: [event._replace(**changes) if matches(event, fields) else event for event in events]


def added(*more):
    return lambda events: [*events, *more]


def stored_everywhere(*fields, **named):
    return added(*(Event(9, node, "stored", *fields, **named) for node in NODES))


def seen(offset):
    return Event(9, "auditor", "offset_seen", PLAIN, offset, group="group", began=8.9)


def breaches(*edits):
    events = sound_history()
    for edit in edits:
        events = edit(events)
    facts = checker.Facts(events, nodes=(1, 2), clients=CLIENTS, fault_kinds=["flip"])
    facts.streams = STREAMS
    return checker.check(facts)


PLANTED = {
    checker.nothing_acknowledged_is_lost: [without(kind="stored", record="c")],
    checker.nothing_is_doubled: [stored_everywhere(PLAIN, 3, "c")],
    checker.nothing_is_moved: [changed({"kind": "stored", "record": "c"}, offset=3)],
    checker.a_producers_order_is_kept: [changed({"kind": "send", "record": "b"}, time=0)],
    checker.an_offset_has_one_value: [
        changed({"kind": "read", "record": "b"}, record="a"),
        changed({"who": "node-1", "record": "b"}, record="a"),
    ],
    checker.nothing_appears_that_was_not_sent: [
        changed({"kind": "read", "record": "b"}, record="garbled"),
        changed({"kind": "send", "record": "c"}, partition="plain-1"),
        stored_everywhere(PLAIN, 3, "stray"),
    ],
    checker.every_replica_holds_everything: [
        without(who="node-2", record="b"),
        without(who="node-1", kind="stored"),
        changed({"who": "node-1", "record": "f"}, note="committed"),
    ],
    checker.readers_go_in_order: [
        without(kind="read", record="b"),
        added(Event(9, "member", "read", PLAIN, 2, "c", group="group")),
    ],
    checker.readers_miss_nothing: [without(kind="read", record="a"), without(kind="read", record="e")],
    checker.transactions_are_all_or_nothing: [
        changed({"kind": "stored", "record": "e"}, note="aborted"),
        without(kind="stored", record="e"),
    ],
    checker.transactions_end_as_their_producer_was_told: [
        changed({"note": "committed"}, note="aborted"),
        changed({"note": "aborted"}, note="committed"),
        changed({"note": "aborted"}, note="open"),
        lambda events: without(kind="committed")(without(kind="commit_asked")(events)),
    ],
    checker.only_committed_records_are_read: [
        added(Event(9, "reader", "read", LEDGER, 3, "f", group="reader")),
        changed({"kind": "commit_asked"}, time=9),
        changed({"note": "committed"}, note="aborted"),
    ],
    checker.committed_offsets_are_kept: [added(seen(2)), added(seen(-1001)), added(seen(4))],
    checker.replicas_get_back_in_sync: [
        changed({"kind": "recovery"}, note="plain-0 has [1] in sync"),
        changed({"kind": "recovery"}, began=-checker.RECOVERY_SECONDS),
        without(kind="recovery"),
    ],
    checker.clients_get_on: [
        changed({"kind": "progress_due"}, began=2),
        without(kind="committed"),
        without(kind="progress_due"),
    ],
    checker.transactions_commit_and_abort: [without(note="aborted")],
    checker.every_kind_of_fault_strikes: [changed({"kind": "struck"}, kind="fault")],
    checker.nodes_find_only_the_damage_that_was_done: [
        changed({"kind": "error"}, who="node-2"),
        changed({"kind": "error"}, note=f"{LEDGER} cannot be read"),
        changed({"kind": "error"}, time=9),
    ],
}


class PlantedBreaches(unittest.TestCase):
    def test_every_rule_has_one(self):
        self.assertEqual(list(PLANTED), checker.RULES)

    def test_each_is_found_by_its_rule(self):
        for rule, edits in PLANTED.items():
            for number, edit in enumerate(edits):
                with self.subTest(rule.__name__, number=number):
                    self.assertIn(rule.__name__, breaches(edit))


class SoundHistories(unittest.TestCase):
    def test_the_unchanged_one_passes(self):
        self.assertEqual(breaches(), {})

    def test_a_record_that_was_not_acknowledged_may_be_stored_or_not(self):
        unsent = added(Event(5, "producer", "send", PLAIN, record="h"))
        self.assertEqual(breaches(without(kind="ack", record="b"), unsent), {})

    def test_a_member_may_read_again_after_a_rebalance(self):
        again = Event(8, "member", "assigned", PLAIN), Event(9, "member", "read", PLAIN, 1, "b", group="group")
        self.assertEqual(breaches(added(*again)), {})

    def test_a_commit_without_an_answer_may_end_as_an_abort(self):
        unanswered = changed({"kind": "aborted"}, kind="commit_asked")
        self.assertEqual(breaches(unanswered), {})

    def test_an_offset_commit_without_an_answer_may_arrive_late(self):
        self.assertEqual(breaches(without(kind="offset_stored", offset=2), added(seen(2))), {})

    def test_a_lookup_may_miss_a_commit_that_is_under_way(self):
        self.assertEqual(breaches(changed({"kind": "offset_seen", "offset": 3}, offset=2, began=1.55)), {})
