"""Quotas, as the two APIs spell them. An entity is {type: name}, or a list of such pairs."""

USER, CLIENT, IP = "user", "client-id", "ip"
DEFAULT = None
EXACTLY, THE_DEFAULT, ANY_NAME = range(3)
PRODUCE_RATE, FETCH_RATE = "producer_byte_rate", "consumer_byte_rate"
REQUEST_TIME, MUTATION_RATE = "request_percentage", "controller_mutation_rate"
CONNECTION_RATE = "connection_creation_rate"


def pairs(items):
    return items.items() if isinstance(items, dict) else items


def change(entity, values):
    """One entry of AlterClientQuotas. A value of None removes its key."""
    return {
        "entity": [{"entity_type": kind, "entity_name": name} for kind, name in pairs(entity)],
        "ops": [{"key": key, "value": value or 0, "remove": value is None} for key, value in pairs(values)],
    }


def alter_quotas(raw, *changes, version=1, **fields):
    return [each.error_code for each in raw.call("AlterClientQuotas", version, entries=changes, **fields).entries]


def describe_quotas(raw, *components, version=1, strict=False):
    """The error, or else a list of (entity, values). A component is (type, how it matches, name)."""
    wanted = [{"entity_type": kind, "match_type": how, "match": name} for kind, how, name in components]
    answer = raw.call("DescribeClientQuotas", version, components=wanted, strict=strict)
    return answer.error_code or [
        ({it.entity_type: it.entity_name for it in each.entity}, {it.key: it.value for it in each["values"]})
        for each in answer.entries
    ]
