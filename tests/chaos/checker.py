"""The rules that a finished run's history must keep. Each yields a line for every breach."""

import bisect
import itertools
import math
from collections import defaultdict

from chaos import cast, progress
from chaos.schedule import KINDS

RECOVERY_SECONDS = 90
# A commit that took longer may have been sent twice, and its first copy can arrive at any later time.
REPEAT_SECONDS = 1
RULES = []


class Facts:
    """A history, and what it should have in it."""

    def __init__(self, events, nodes=cast.NODES, clients=cast.CLIENTS, fault_kinds=KINDS):
        self.nodes, self.fault_kinds = [cast.node_name(node) for node in nodes], fault_kinds
        self.streams = {stream for client in clients for stream in progress.streams_of(client)}
        self.topics = {client.group: client.topic for client in clients if client.group}
        self.events = sorted(events, key=lambda event: event.time)
        self.by_kind = defaultdict(list)
        for event in self.events:
            self.by_kind[event.kind].append(event)
        self.sends = {send.record: send for send in self.of("send")}
        self.replicas = {node: {} for node in self.nodes}
        for stored in self.of("stored"):
            self.replicas[stored.who][place(stored)] = stored
        # What any replica holds, in order.
        self.log = dict(sorted({place(stored): stored for stored in self.of("stored")}.items()))

    def of(self, *kinds):
        return itertools.chain.from_iterable(self.by_kind[kind] for kind in kinds)

    def visible(self):
        return (stored for stored in self.log.values() if stored.note in ("", "committed"))

    def transaction_of(self, event):
        return self.sends[event.record].transaction if event.record in self.sends else ""


def place(event):
    return event.partition, event.offset


def at(event):
    return f"{event.record} at {event.partition}@{event.offset}"


def rule(function):
    RULES.append(function)
    return function


def check(facts):
    """The breaches of each rule that has any."""
    return {each.__name__: breaches for each in RULES if (breaches := list(each(facts)))}


@rule
def nothing_acknowledged_is_lost(facts):
    kept = {stored.record for stored in facts.log.values()}
    for ack in facts.of("ack"):
        if ack.record not in kept:
            yield f"no replica has {at(ack)}"


@rule
def nothing_is_doubled(facts):
    first = {}
    for stored in facts.log.values():
        if (other := first.setdefault(stored.record, stored)) is not stored:
            yield f"{at(stored)} is also at {other.partition}@{other.offset}"


@rule
def nothing_is_moved(facts):
    kept = {stored.record: stored for stored in facts.log.values()}
    for event in facts.of("ack", "read"):
        if place(stored := kept.get(event.record, event)) != place(event):
            yield f"{event.who} had {at(event)}, which is now at {stored.partition}@{stored.offset}"


@rule
def a_producers_order_is_kept(facts):
    last = {}
    for stored in facts.log.values():
        if send := facts.sends.get(stored.record):
            before = last.get((send.who, stored.partition), send)
            if before.time > send.time:
                yield f"{at(stored)} follows {before.record}, which was sent later"
            last[send.who, stored.partition] = send


@rule
def an_offset_has_one_value(facts):
    first = {}
    for event in facts.of("ack", "read", "stored"):
        if (other := first.setdefault(place(event), event)).record != event.record:
            yield f"{event.who} had {at(event)}, and {other.who} had {other.record} there"


@rule
def nothing_appears_that_was_not_sent(facts):
    for event in facts.of("read", "stored"):
        send = facts.sends.get(event.record)
        if not send or send.partition != event.partition or send.time > event.time:
            yield f"{event.who} had {at(event)}"


@rule
def every_replica_holds_everything(facts):
    known = {place(event): event for event in facts.of("read", "stored")}
    for node, replica in facts.replicas.items():
        for where, event in known.items():
            if where not in replica:
                yield f"{node} lacks {at(event)}"
            elif replica[where].note != facts.log[where].note:
                yield f"replicas disagree on whether {at(event)} is committed"


@rule
def readers_go_in_order(facts):
    following = {place(one): place(other) for one, other in itertools.pairwise(facts.visible())}
    last = {}
    for event in facts.events:
        if event.kind == "assigned":
            last.pop((event.who, event.partition), None)
        elif event.kind == "read":
            before = last.get((event.who, event.partition))
            if before and following.get(place(before)) != place(event):
                yield f"{event.who} read {at(event)} right after offset {before.offset}"
            last[event.who, event.partition] = event


@rule
def readers_miss_nothing(facts):
    read = {(event.group, event.record) for event in facts.of("read")}
    for group, topic in facts.topics.items():
        partitions = cast.partitions(topic)
        for stored in facts.visible():
            if stored.partition in partitions and (group, stored.record) not in read:
                yield f"{group} never read {at(stored)}"


@rule
def transactions_are_all_or_nothing(facts):
    visible = {stored.record for stored in facts.visible()}
    outcomes = defaultdict(set)
    for send in facts.of("send"):
        outcomes[send.transaction].add(send.record in visible)
    for transaction, found in outcomes.items():
        if transaction and len(found) > 1:
            yield f"only a part of {transaction} is committed"


@rule
def transactions_end_as_their_producer_was_told(facts):
    told = {event.transaction: event.kind for event in facts.of("committed", "aborted")}
    asked = {event.transaction for event in facts.of("commit_asked")}
    for stored in facts.log.values():
        if transaction := facts.transaction_of(stored):
            possible = ["committed", "aborted"] if transaction in asked else ["aborted"]
            if stored.note not in ([told[transaction]] if transaction in told else possible):
                yield f"{at(stored)} of {transaction} is {stored.note or 'in no transaction'}"


@rule
def only_committed_records_are_read(facts):
    asked = {event.transaction: event.time for event in facts.of("commit_asked")}
    for read in facts.of("read"):
        if transaction := facts.transaction_of(read):
            stored = facts.log.get(place(read))
            if read.time < asked.get(transaction, math.inf):
                yield f"{read.who} read {at(read)} when no commit of {transaction} had been asked for"
            elif stored and stored.note != "committed":
                yield f"{read.who} read {at(read)}, which is {stored.note}"


@rule
def committed_offsets_are_kept(facts):
    """A lookup must give the offset of a commit that no confirmed one had replaced by then."""
    confirmed, ends = defaultdict(list), {}
    for stored in facts.of("offset_stored"):
        earlier = confirmed[stored.group, stored.partition]
        earlier.append((stored.time, max(stored.began, earlier[-1][1] if earlier else -math.inf)))
        if stored.time - stored.began < REPEAT_SECONDS:
            ends[stored.who, stored.partition, stored.began] = stored.time
    commits = defaultdict(list)
    for asked in facts.of("offset_asked"):
        end = ends.get((asked.who, asked.partition, asked.began), math.inf)
        commits[asked.group, *place(asked)].append((asked.began, end))
    for seen in facts.of("offset_seen"):
        earlier = confirmed[seen.group, seen.partition]
        count = bisect.bisect_left(earlier, (seen.began,))
        replaced_before = earlier[count - 1][1] if count else -math.inf
        sources = commits[seen.group, *place(seen)] if seen.offset >= 0 else [(-math.inf, -math.inf)]
        if not any(began <= seen.time and end >= replaced_before for began, end in sources):
            yield f"{seen.group} was given offset {seen.offset} of {seen.partition} at {seen.time:.3f}"


@rule
def replicas_get_back_in_sync(facts):
    if not facts.by_kind["recovery"]:
        yield "nobody looked"
    for recovery in facts.of("recovery"):
        if recovery.note or recovery.time - recovery.began > RECOVERY_SECONDS:
            yield f"{recovery.time - recovery.began:.0f} s after the faults: {recovery.note or 'too late'}"


@rule
def clients_get_on(facts):
    if not facts.by_kind["progress_due"]:
        yield "nobody looked"
    for due in facts.of("progress_due"):
        first, end = (bisect.bisect(facts.events, each, key=lambda event: event.time) for each in (due.began, due.time))
        wanted = progress.without_topic(facts.streams, due.note)
        if stalled := wanted - set(map(progress.stream_of, facts.events[first:end])):
            yield f"for {due.time - due.began:.0f} s from {due.began:.3f} there was no {progress.describe(stalled)}"


@rule
def transactions_commit_and_abort(facts):
    for outcome in ("committed", "aborted"):
        if not any(stored.note == outcome for stored in facts.log.values()):
            yield f"no stored record is {outcome}"


@rule
def every_kind_of_fault_strikes(facts):
    struck = {event.fault for event in facts.of("struck")}
    for kind in facts.fault_kinds:
        if kind not in struck:
            yield f"{kind} never had an effect"


def explains(flip, error):
    # A replica in doubt cuts its log short of the damage, which stays in the file until a read or the scrub finds it.
    is_of_same_file = f'"{flip.note.rpartition(" ")[2]}" is damaged' in error.note
    return flip.began <= error.time and flip.partition in error.note and (error.time <= flip.time or is_of_same_file)


@rule
def nodes_find_only_the_damage_that_was_done(facts):
    for error in facts.of("error"):
        flips = (flip for flip in facts.of("flipped") if flip.who == error.who)
        if not any(explains(flip, error) for flip in flips):
            yield f"{error.who} logged: {error.note}"
