import pytest

from clients.records import await_count, numbered, places, samples, stored
from harness.batches import CODECS
from harness.clients import able_to


@pytest.mark.parametrize("acks", [0, 1, -1], ids="acks={}".format)
@pytest.mark.parametrize("client_name, codec", [(name, codec) for codec in CODECS for name in able_to(codec)])
def test_what_is_sent_is_stored(broker, raw, client, name, codec, acks):
    topic, records = raw.create(name, 2), samples(client, name)
    acknowledged = client.run(broker, "produce", name, codec, acks, records=records)
    await_count(raw, topic, 2, len(records))

    expected, found = numbered(records), stored(raw, topic, 2)
    if "timestamps" in client.lacks:
        expected = [each | {"timestamp": got["timestamp"]} for each, got in zip(expected, found, strict=True)]
    assert found == expected
    assert len(acknowledged) == len(records)
    if acks:
        assert sorted(acknowledged) == places(expected)

    batches = raw.stored_batches(topic)
    if acks == -1:
        assert all(each.producer_id >= 0 for each in batches), "the client gave up idempotence"
    # Clients leave a batch alone if it would not shrink, so look at the largest.
    largest = max(batches, key=lambda each: sum(len(got.value or b"") for got in each.records))
    assert largest.codec == codec
