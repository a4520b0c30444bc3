from subprocess import CalledProcessError

import pytest

from clients.records import clients, record, stored


@clients("create", "delete")
def test_create_and_delete(broker, raw, client, name):
    client.run(broker, "create", name, 3)
    raw.await_topic(name)
    assert len(raw.describe(name).partitions) == 3
    with pytest.raises(CalledProcessError):
        client.run(broker, "create", name, 3)
    client.run(broker, "delete", name)
    raw.await_no_topic(name)


@clients()
def test_list(broker, raw, client, name):
    raw.create(name, 4)
    assert [name, 4] in client.run(broker, "topics")


# franz-go asks for auto-creation only if told to.
@pytest.mark.parametrize("client_name", ["java", "confluent-kafka", "kcat", "kafka-python", "sarama"])
def test_producing_creates_a_topic(broker, raw, client, name):
    assert client.run(broker, "produce", name, "none", -1, records=[record("first")]) == [[0, 0]]
    assert [each["value"] for each in stored(raw, raw.await_topic(name), 1)] == ["first"]
