"""What it means for the clients to get on. A stream is one thing that one of them must keep doing."""

from chaos.cast import CLIENTS, partitions

KIND_BY_ROLE = {"join": "offset_stored", "read_committed": "read", "audit": "offset_seen"}


def stream_of(event):
    return event.group or event.who, event.kind, event.partition


def streams_of(client):
    kind = KIND_BY_ROLE.get(client.role, "ack")
    streams = {(client.group or client.name, kind, partition) for partition in partitions(client.topic)}
    if client.role == "transact":
        streams.add((client.name, "committed", ""))
    return streams


STREAMS = frozenset(stream for client in CLIENTS for stream in streams_of(client))


def without_topic(streams, topic):
    return streams - {stream for client in CLIENTS if client.topic == topic for stream in streams_of(client)}


def describe(streams):
    return ", ".join(" ".join(stream).strip() for stream in sorted(streams))
