"""Finds where two transcripts disagree."""

from conformance.differences import DIFFERENCES

ABSENT = "<absent>"


def disagreements(case, kafka, ours):
    assert [api for api, _ in kafka] == [api for api, _ in ours]
    for number, ((api, expected), (_, found)) in enumerate(zip(kafka, ours, strict=True), 1):
        for path, left, right in unequal(api, expected, found):
            if not any(each.excuses(case, path, left, right) for each in DIFFERENCES):
                yield f"answer {number}, {path}: Kafka {left!r:.300}, here {right!r:.300}"


def unequal(path, left, right):
    if isinstance(left, dict) and isinstance(right, dict):
        for key in {**left, **right}:
            yield from unequal(f"{path}/{key}", left.get(key, ABSENT), right.get(key, ABSENT))
    elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        for index, pair in enumerate(zip(left, right, strict=True)):
            yield from unequal(f"{path}/{index}", *pair)
    elif left != right:
        yield path, left, right
