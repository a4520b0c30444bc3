"""The figures of a run."""

from collections import Counter

# How much of the nodes' rarer work the faults brought about.
LOGGED = {
    "repairs": "from other replicas",
    "returns from doubt": "is back as a learner",
    "waits for space": "No space left",
}


def lines(facts, cluster):
    def count(kind):
        return f"{len(facts.by_kind[kind]):,}"

    def longest(kind):
        return f"{max((event.time - event.began for event in facts.of(kind)), default=0):.1f} s"

    begun, struck = (Counter(event.fault for event in facts.of(kind)) for kind in ("fault", "struck"))
    started = {send.transaction for send in facts.of("send") if send.transaction}
    unconfirmed = len(started - {event.transaction for event in facts.of("committed", "aborted")})
    logs = "".join(node.log.read_text(errors="replace") for node in cluster)
    figures = {
        "Faults": ", ".join(f"{kind} {struck[kind]}/{begun[kind]}" for kind in facts.fault_kinds) + " (struck/begun)",
        "Records": f"{count('send')} sent, {count('ack')} acknowledged, {count('read')} reads, "
        f"{len(facts.log):,} stored",
        "Transactions": f"{count('committed')} committed, {count('aborted')} aborted, {unconfirmed:,} cut short",
        "Offsets": f"{count('offset_stored')} committed, {count('offset_seen')} looked up",
        "Nodes": ", ".join(f"{logs.count(words)} {name}" for name, words in LOGGED.items()),
        "Longest wait": f"{longest('recovery')} for replicas, {longest('progress_due')} for clients",
    }
    return [f"{name:<14}{text}" for name, text in figures.items()]
