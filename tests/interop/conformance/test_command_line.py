"""`quoll topic` and `quoll group` do the same on Kafka and on Quoll."""

import contextlib
import datetime
import json
import pty
import subprocess
import tty

import pytest
from confluent_kafka import Consumer, Producer

from harness.batches import CODECS, T0, batch, record
from harness.broker import quoll_binary
from harness.connection import eventually
from harness.groups import Group
from harness.raw import LATEST, RawClient, records_of
from harness.transactions import Transactor

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


class Shell:
    def __init__(self, broker):
        self.broker = broker

    def command(self, words):
        return [quoll_binary(), *words.split(), "-b", self.broker.address]

    def run(self, words, **options):
        return subprocess.run(self.command(words), timeout=60, check=False, **PIPES | options)

    @contextlib.contextmanager
    def running(self, words, stdin=subprocess.PIPE):
        with subprocess.Popen(self.command(words), stdin=stdin, **PIPES) as process:
            try:
                yield process
            finally:
                process.kill()

    def __call__(self, words, status=0, **options):
        """What the command printed, or its complaint if it is to fail."""
        done = self.run(words, **(options or {"input": ""}))
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    def json(self, words):
        return json.loads(self(f"{words} --json"))

    def rows(self, words):
        return [line.split() for line in self(words).splitlines()]


@pytest.fixture(params=["kafka", "quoll"])
def shell(request):
    return Shell(request.getfixturevalue(request.param))


@pytest.fixture
def raw(shell):
    with RawClient(shell.broker.port) as connection:
        yield connection


@pytest.fixture
def name(tmp_path):
    return f"cli-{tmp_path.name}"


@contextlib.contextmanager
def terminal():
    """The user's end, and the program's."""
    user, program = pty.openpty()
    tty.setraw(program)
    with open(user, "r+b", buffering=0) as user_end, open(program, "r+b", buffering=0) as program_end:
        yield user_end, program_end


def test_the_life_of_a_topic(shell, raw, name):
    assert shell.json(f"topic create {name} -p 2 -c retention.ms=777000 -c segment.ms=888000")["partitions"] == 2
    assert "already exists" in shell(f"topic create {name}", status=1)
    assert not shell.json(f"topic create {name} --if-not-exists")["created"]
    assert "retention.ms" in shell(f"topic alter {name} -p 9 -c retention.ms=soon", status=1)
    shell(f"topic alter {name} -p 3 -c retention.bytes=5000000 --delete-config segment.ms")
    shell(f"topic produce {name} -p 2", input="a\nb\n")
    assert [name, "3", "1"] in shell.rows("topic list")

    def own_settings():
        return {each["setting"]: each["value"] for each in shell.json(f"topic describe {name}")["settings"]}

    eventually(lambda: own_settings() == {"retention.bytes": "5000000", "retention.ms": "777000"}, "the settings")
    rows = shell.rows(f"topic describe {name} --all")
    assert ["segment.ms", "604800000", "true"] in rows
    assert rows[-1] == ["2", "1", "1", "1", "0", "2"]

    with terminal() as (user, program):
        user.write(b"\n")
        assert "[y/N] error: nothing was deleted" in shell(f"topic delete {name}", status=1, stdin=program)
        user.write(b"y\n")
        assert "Deleted" in shell(f"topic delete {name}", stdin=program)
    raw.await_no_topic(name)
    assert shell.json(f"topic delete {name} --if-exists") == {"deleted": []}


def test_a_later_topic_of_the_same_name_is_left_alone(shell, raw, name):
    raw.create(name)
    with (
        terminal() as (user, program),
        shell.running(f"topic delete {name}", stdin=program) as deleter,
        shell.running(f"topic produce {name}") as producer,
        shell.running(f"topic consume {name} --follow") as consumer,
    ):
        print("old", file=producer.stdin, flush=True)
        assert (consumer.stdout.readline(), deleter.stderr.read(6)) == ("old\n", "Delete")
        shell(f"topic delete {name}")
        raw.await_no_topic(name)
        topic = raw.create(name)
        raw.produce(topic, batch(b"a", b"b"))
        user.write(b"y\n")
        assert deleter.wait(60) == 0
        assert raw.list_offset(topic, LATEST).offset == 2
        for process, line in [(producer, "new\n"), (consumer, "")]:
            printed, complaint = process.communicate(line, timeout=60)
            assert (process.returncode, printed, "created anew" in complaint) == (1, "", True), complaint


@pytest.mark.parametrize("codec", CODECS)
def test_keys_go_where_java_sends_them(shell, raw, name, codec):
    topic, keys = raw.create(name, 5), ["é-key-number"[:length] for length in range(13)]
    shell(f"topic produce {name} -k : --compression {codec}", input="".join(f"{key}:v\r\n" for key in keys))
    like_java = Producer({"bootstrap.servers": shell.broker.address, "partitioner": "murmur2"})
    for key in keys:
        like_java.produce(name, "theirs", key)
    assert like_java.flush(30) == 0
    found = [(at, each) for at in range(5) for each in records_of(raw.fetch(topic, index=at))]
    ours, theirs = ({each.key: at for at, each in found if each.value == value} for value in (b"v", b"theirs"))
    assert (ours, len(ours)) == (theirs, len(keys))


def test_every_codec_is_read_and_a_terminal_is_spared(shell, raw, name):
    topic = raw.create(name)
    for codec in CODECS:
        raw.produce(topic, batch(b"x", codec.encode(), codec=codec))
    raw.produce(topic, batch(record(b"\x1b[2J\xff\n", b"\r", [(b"h", None)]), record(None)))
    assert shell(f"topic consume {name} --from 1 -n 9").split()[::2] == CODECS
    last = {"partition": 0, "offset": 11, "timestamp": T0, "key": None, "value": None, "headers": []}
    assert shell.json(f"topic consume {name} --from 11") == last
    assert shell.json(f"topic consume {name} --from 10 -n 1")["headers"] == [["h", None]]
    assert shell(f"topic consume {name} --from latest") == ""
    with terminal() as (user, program):
        shell(f"topic consume {name} --from 10 -n 1 -k =", stdout=program)
        assert user.readline() == rb"\r=\u{1b}[2J\xff\n" + b"\n"


def test_transactions_are_read_whole_or_only_if_committed(shell, raw, name):
    topic, producer = raw.create(name), Transactor.started(raw, name)
    for value, commits in (b"a", True), (b"b", False), (b"c", True):
        producer.write(topic, value)
        producer.finish(commits)
    producer.write(topic, b"d")
    assert shell(f"topic consume {name}").split() == ["a", "b", "c", "d"]
    assert shell(f"topic consume {name} --committed").split() == ["a", "c"]
    assert shell(f"topic consume {name} --committed --from 3").split() == ["c"]


def test_each_kind_of_reset(shell, raw, name):
    topic, group = raw.create(name, 2), Group(raw, name)
    raw.produce(topic, batch(*[record(timestamp=T0 + 1000 * second) for second in range(10)]))
    raw.delete_records(topic, 2)
    time = datetime.datetime.fromtimestamp(T0 / 1000 + 6.5, datetime.timezone(datetime.timedelta(hours=2)))
    for options, expected in [
        (f"-t {name} --to earliest", 2),
        ("--to latest", 10),
        ("--shift -4", 6),
        ("--shift -5", 2),
        ("--to 99", 10),
        (f"--to {time.isoformat()}", 7),
        ("--to 2999-01-01T00:00:00Z", 10),
        (f"-t {name}:0 --to 3", 3),
        (f"-t {name}:1 --to latest", 3),
    ]:
        shell(f"group reset {name} {options}")
        assert group.offsets() == {0: expected, 1: 0}, options
    assert [name, "0", "3", "10"] in shell.rows(f"group reset {name} --to latest --dry-run")
    assert [name, "0", "3", "10", "7", "-"] in shell.rows(f"group describe {name}")
    assert [name, "classic", "Empty", "-"] in shell.rows("group list")
    shell(f"group delete {name}")
    assert "no such group" in shell(f"group describe {name}", status=1)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_live_group(shell, raw, name, protocol):
    raw.produce(raw.create(name, 2), batch(b"a", b"b", b"c"))
    shell(f"group reset {name} -t {name}:0 --to 1")
    settings = {"bootstrap.servers": shell.broker.address, "group.id": name, "group.protocol": protocol}
    with contextlib.closing(Consumer(settings | {"client.id": "a\x1b\tb", "enable.auto.commit": False})) as consumer:
        consumer.subscribe([name])

        def settled():
            consumer.poll(0.05)
            described = shell.json(f"group describe {name}")
            return [each["partitions"] for each in described["members"]] == [2] and described

        group = eventually(settled, "the assignment")
        member = group["members"][0]["member"]
        assert (group["type"], group["lag"], group["members"][0]["client"]) == (protocol, 2, "a\x1b\tb")
        assert [(each["lag"], each["member"]) for each in group["partitions"]] == [(2, member), (None, member)]
        assert r" a\u{1b}\tb " in shell(f"group describe {name}")
        for words in (f"reset {name} --to 0", f"reset {name} --to 0 --dry-run", f"delete {name}"):
            assert "it is active" in shell(f"group {words}", status=1)
    eventually(lambda: not shell.json(f"group describe {name}")["members"], "the member to leave")
    assert shell.json(f"group reset {name} --shift 1")["partitions"][0]["new"] == 2
