"""What clients see of three nodes. A case's `peer` is connected to node 1."""

import contextlib

import pytest

from conformance.served import versions
from harness import errors
from harness.batches import batch
from harness.cluster import IDS, Cluster, assigned, await_brokers, await_layout, await_on, create_topic, rack
from harness.groups import Group
from harness.raw import BROKER, EARLIEST, LATEST, QUORUM, TOPIC, UNCLEAN, RawClient, new_topic, offsets_of
from harness.transactions import ABORT, COMMIT, READ_COMMITTED, Transactor, coordinator_of

# Node 1 leads partition 0, follows in partition 1, and has no part in partition 2.
LAYOUT = [(1, 3), (2, 1), (3, 2)]
LED, FOLLOWED, FOREIGN = range(3)
SHARED = {}


@pytest.fixture(scope="module")
def clusters(request, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        kinds = dict.fromkeys(["kafka", request.config.getoption("broker")])
        yield [stack.enter_context(Cluster(kind, tmp_path_factory.mktemp(f"{kind}-cluster"))) for kind in kinds]


@pytest.fixture
def peer(clusters):
    return clusters[0].nodes[1], clusters[-1].nodes[1]


def create(peer, layout=LAYOUT, configs=None, name=None):
    topic = create_topic(peer.broker.nodes, name or peer.name(), layout, configs)
    peer.topic_names[topic.id] = topic.name
    return topic


def filled(peer, name=None):
    """A topic with three records in each partition, which all replicas know to be committed."""
    topic, nodes = create(peer, name=name), peer.broker.nodes
    for index, ids in enumerate(LAYOUT):
        with RawClient(nodes[ids[0]].port) as leader:
            assert leader.produce(topic, batch(b"a", b"b", b"c"), index=index).error_code == errors.NONE
        replicas = [nodes[each] for each in ids]
        await_on(replicas, lambda raw, index=index: raw.fetch(topic, index=index).high_watermark == 3, "the records")
    return topic


def shared(peer):
    """The same for all cases that change nothing, since Kafka takes seconds to fill one."""
    if peer.broker not in SHARED:
        SHARED[peer.broker] = filled(peer, "shared")
    topic = SHARED[peer.broker]
    peer.topic_names[topic.id] = topic.name
    return topic


def in_order(topic):
    return sorted(topic.partitions, key=lambda each: each.partition_index)


def epoch_end(peer, topic, index, current_leader_epoch=-1):
    asked = {"partition": index, "current_leader_epoch": current_leader_epoch, "leader_epoch": 0}
    answer = peer.call("OffsetForLeaderEpoch", 4, replica_id=-1, topics=[{"topic": topic.name, "partitions": [asked]}])
    return answer.topics[0].partitions[0]


def assert_points_to(peer, answer, partition, node_id):
    assert partition.current_leader.leader_id == node_id
    endpoints = [(each.node_id, each.port, each.rack) for each in answer.node_endpoints]
    assert endpoints == [(node_id, peer.broker.nodes[node_id].port, rack(node_id))]


@versions("Metadata")
def test_every_node_gives_the_same_metadata(peer, version):
    topic = shared(peer)
    for node_id in IDS:
        with peer.another(node_id) as node:
            answer = node.call("Metadata", version, topics=[{"name": topic.name}])
        assert sorted(each.node_id for each in answer.brokers) == list(IDS)
        assert [tuple(each.replica_nodes) for each in in_order(answer.topics[0])] == LAYOUT


@versions("DescribeCluster")
def test_describe_cluster(peer, version):
    brokers = peer.call("DescribeCluster", version).brokers
    assert sorted((each.broker_id, each.rack) for each in brokers) == [(each, rack(each)) for each in IDS]


@versions("Produce", 8)
def test_produce_to_another_than_the_leader(peer, version):
    topic = shared(peer)
    for index in (FOLLOWED, FOREIGN):
        data = [topic.writes({index: batch(b"v")})]
        answer = peer.call("Produce", version, acks=-1, timeout_ms=10_000, topic_data=data)
        (partition,) = answer.responses[0].partition_responses
        assert partition.error_code == errors.NOT_LEADER_OR_FOLLOWER
        if version >= 10:
            assert_points_to(peer, answer, partition, LAYOUT[index][0])


@versions("Fetch")
def test_fetch_from_another_than_the_leader(peer, version):
    topic = shared(peer)
    followed = peer.fetch(topic, version=version, index=FOLLOWED)
    if version >= 11:
        assert offsets_of(followed) == [0, 1, 2]
    else:
        assert followed.error_code == errors.NOT_LEADER_OR_FOLLOWER
    answer = peer.call("Fetch", version, topics=[topic.reads({FOREIGN: 0})])
    (foreign,) = answer.responses[0].partitions
    assert foreign.error_code == errors.NOT_LEADER_OR_FOLLOWER
    if version >= 16:
        assert_points_to(peer, answer, foreign, LAYOUT[FOREIGN][0])


@versions("Fetch", 11)
def test_the_leader_sends_a_consumer_to_its_rack(peer, version):
    topic = shared(peer)

    def fetch(index, rack_id):
        # A redirect does not wait, and this would outlast the connection's patience.
        request = {"rack_id": rack_id, "min_bytes": 1, "max_wait_ms": 60_000}
        partition = peer.fetch(topic, version=version, index=index, request=request)
        return partition.preferred_read_replica, offsets_of(partition)

    assert fetch(LED, rack(3)) == (3, [])
    for index, rack_id in [(LED, rack(1)), (LED, "elsewhere"), (FOLLOWED, rack(1)), (FOLLOWED, rack(3))]:
        assert fetch(index, rack_id) == (-1, [0, 1, 2])


def test_only_its_coordinator_serves_a_group(peer):
    topic, name = shared(peer), peer.name()
    with peer.unrecorded():
        coordinator = Group(peer, name).coordinator()
    with peer.another(next(each for each in IDS if each != coordinator)) as other:
        with other.unrecorded():
            assert Group(other, name).coordinator() == coordinator
        group, me = Group(other, name), {"group_id": name, "member_id": "a"}
        deleted = [{"name": topic.name, "partitions": [{"partition_index": 0}]}]
        codes = [group.commit(topic, 1), group.describe().error_code, group.delete()]
        codes += [
            group.fetch(topic, version=1)[0].error_code,
            other.call("OffsetFetch", 7, group_id=name, topics=None).error_code,
            other.call("OffsetFetch", 8, groups=[{"group_id": name, "topics": None}]).groups[0].error_code,
            other.call("OffsetDelete", 0, group_id=name, topics=deleted).error_code,
            other.call("JoinGroup", 9, session_timeout_ms=10_000, **me).error_code,
            other.call("SyncGroup", 4, **me).error_code,
            other.call("Heartbeat", 4, **me).error_code,
            other.call("LeaveGroup", 1, **me).error_code,
        ]
        assert set(codes) == {errors.NOT_COORDINATOR}


def test_a_long_poll_on_a_follower_is_woken(peer):
    topic = filled(peer)
    peer.send("Fetch", 12, topics=[topic.reads({FOLLOWED: 3})], min_bytes=1, max_wait_ms=60_000)
    assert peer.is_silent()
    with peer.another(2) as leader:
        leader.produce(topic, batch(b"d"), index=FOLLOWED)
    assert offsets_of(peer.receive().responses[0].partitions[0]) == [3]


def test_a_fetch_past_a_followers_end(peer):
    error = peer.fetch(shared(peer), 4, index=FOLLOWED).error_code
    assert error == peer.either(kafka=errors.OFFSET_OUT_OF_RANGE, quoll=errors.OFFSET_NOT_AVAILABLE)


def test_a_fetch_past_the_leaders_end_is_not_redirected(peer):
    assert peer.fetch(shared(peer), 4, request={"rack_id": rack(3)}).error_code == errors.OFFSET_OUT_OF_RANGE


@pytest.mark.parametrize("index", [FOLLOWED, FOREIGN], ids=["follower", "no replica"])
def test_only_the_leader_looks_up_offsets(peer, index):
    topic = shared(peer)
    for timestamp in (LATEST, EARLIEST, 0):
        assert peer.list_offset(topic, timestamp, index=index).error_code == errors.NOT_LEADER_OR_FOLLOWER
    assert epoch_end(peer, topic, index).error_code == errors.NOT_LEADER_OR_FOLLOWER


def test_an_epoch_from_the_future_on_a_follower(peer):
    topic = shared(peer)
    for answer in (
        peer.fetch(topic, version=16, index=FOLLOWED, current_leader_epoch=99),
        peer.list_offset(topic, LATEST, index=FOLLOWED, current_leader_epoch=99),
        epoch_end(peer, topic, FOLLOWED, 99),
    ):
        assert answer.error_code == errors.UNKNOWN_LEADER_EPOCH


def test_delete_records_reaches_the_followers(peer):
    topic = filled(peer)
    for index in (FOLLOWED, FOREIGN):
        assert peer.delete_records(topic, 2, index=index).error_code == errors.NOT_LEADER_OR_FOLLOWER
    assert peer.delete_records(topic, 2, index=LED).low_watermark == 2
    with peer.another(3) as follower:
        await_on([follower.broker], lambda raw: raw.fetch(topic, 2).log_start_offset == 2, "the new start")
        assert follower.fetch(topic, 0).error_code == errors.OFFSET_OUT_OF_RANGE


@pytest.mark.parametrize("node_id", IDS)
def test_any_node_takes_admin_writes(peer, node_id):
    name, nodes = peer.name(), peer.broker.nodes.values()
    with peer.another(node_id) as node:
        topics = [new_topic(name, 2, 3), new_topic(peer.name(), 1, 4), assigned(peer.name(), [(1, 4)])]
        found = {each.name: each.error_code for each in node.call("CreateTopics", 7, topics=topics).topics}
        expected = [errors.NONE, errors.INVALID_REPLICATION_FACTOR, errors.INVALID_REPLICA_ASSIGNMENT]
        assert [found[each["name"]] for each in topics] == expected
        await_on(nodes, lambda raw: len(raw.describe(name).partitions) == 2, "the topic")
        assert node.call("DeleteTopics", 5, topic_names=[name], timeout_ms=10_000).responses[0].error_code == 0
        await_on(nodes, lambda raw: raw.describe(name).error_code == errors.UNKNOWN_TOPIC_OR_PARTITION, "its end")
        assert node.new_producer_id() != peer.new_producer_id()


@pytest.mark.parametrize("node_id", IDS)
def test_any_node_changes_a_topic_for_all(peer, node_id):
    topic, nodes = create(peer), peer.broker.nodes.values()
    with peer.another(node_id) as node:
        assert node.alter(TOPIC, topic.name, {"max.message.bytes": "100"}).error_code == errors.NONE
        assert node.grow(topic.name, 4, [(1,)]).error_code == errors.INVALID_REPLICA_ASSIGNMENT
        assert node.grow(topic.name, 5, [(1, 2), (3, 1)]).error_code == errors.NONE
    await_layout(nodes, topic, [*LAYOUT, (1, 2), (3, 1)])
    assert peer.produce(topic, batch(bytes(200)), index=3).error_code == errors.MESSAGE_TOO_LARGE


def test_a_brokers_setting_is_its_own_and_the_clusters_is_everyones(peer):
    nodes, name = peer.broker.nodes, "log.cleaner.delete.retention.ms"

    def await_values(values):
        for node, value in zip(nodes.values(), values, strict=True):
            own = str(node.id)
            await_on([node], lambda raw, own=own, value=value: raw.setting(BROKER, own, name).value == value, value)

    assert peer.alter(BROKER, "", {name: "5"}).error_code == errors.NONE
    assert peer.alter(BROKER, "1", {name: "6"}).error_code == errors.NONE
    assert peer.alter(BROKER, "2", {name: "7"}).error_code == errors.INVALID_REQUEST
    await_values(["6", "5", "5"])
    for resource in ("", "1"):
        peer.alter(BROKER, resource, {name: None})
    await_values(["86400000"] * 3)


def test_log_dirs_has_only_this_nodes_replicas(peer):
    wanted = [{"topic": shared(peer).name, "partitions": [LED, FOLLOWED, FOREIGN]}]
    ((topic,),) = (each.topics for each in peer.call("DescribeLogDirs", 4, topics=wanted).results)
    assert sorted(each.partition_index for each in topic.partitions if each.partition_size > 0) == [LED, FOLLOWED]


def test_every_node_describes_the_same_quorum(peer):
    leaders = set()
    for node_id in IDS:
        with peer.another(node_id) as node:
            with node.unrecorded():
                answer = node.call("DescribeQuorum", 2, topics=QUORUM)
            (quorum,) = answer.topics[0].partitions
            leaders.add(quorum.leader_id)
            voters = sorted(each.replica_id for each in quorum.current_voters)
            assert voters == sorted(each.node_id for each in answer.nodes if each.listeners) == list(IDS)
            node.record("DescribeQuorum", {"voters": voters, "observers": quorum.observers})
    assert len(leaders) == 1


@contextlib.contextmanager
def without_node_3(peer):
    nodes = peer.broker.nodes
    nodes[3].stop()
    try:
        await_brokers([nodes[1], nodes[2]])
        yield [nodes[1], nodes[2]]
    finally:
        nodes[3].start()
        await_brokers(nodes.values())


def test_a_transaction_across_nodes(peer):
    def stable(raw, index):
        found = raw.fetch(topic, index=index, request=READ_COMMITTED)
        return found.last_stable_offset, [each.first_offset for each in found.aborted_transactions or []]

    topic, name = create(peer), peer.name()
    with peer.unrecorded():
        home = coordinator_of(peer, name)
    producer = Transactor.started(peer.another(home), name, protocol=2)
    stranger = producer.but(raw=peer.another(home % len(IDS) + 1))
    codes = [stranger.init(), *stranger.add(topic), stranger.describe().error_code]
    assert codes == [errors.NOT_COORDINATOR] * 3
    for decision in ABORT, COMMIT:
        for index, ids in enumerate(LAYOUT):
            producer.but(raw=peer.another(ids[0])).write(topic, index=index)
        producer.finish(decision)
    await_on([peer.broker], lambda raw: stable(raw, FOLLOWED)[0] == 4, "the follower to have the markers")
    assert [stable(peer, index) for index in (LED, FOLLOWED)] == [(4, [0])] * 2
    assert [peer.producers(topic, index).error_code for index in (LED, FOLLOWED, FOREIGN)] == [0, 0, 6]


def test_replicas_move(peer):
    topic, nodes = create(peer, [(1, 2)]), peer.broker.nodes.values()
    assert peer.produce(topic, batch(b"a", b"b")).error_code == errors.NONE
    assert peer.reassign(topic.name, [3], allow_replication_factor_change=False) == errors.INVALID_REPLICATION_FACTOR
    assert peer.reassign(topic.name, [3]) == errors.NONE
    await_layout(nodes, topic, [(3,)])
    await_on(nodes, lambda raw: not raw.moves(), "the move to end")
    assert peer.produce(topic, batch(b"c")).error_code == errors.NOT_LEADER_OR_FOLLOWER
    with RawClient(peer.broker.nodes[3].port) as raw:
        assert offsets_of(raw.fetch(topic)) == [0, 1]


def test_with_a_node_down(peer):
    """One case, since Kafka is slow to restart."""
    topic = create(peer, [(1, 2, 3), (3, 2, 1)])
    lost, strict = create(peer, [(3,)]), create(peer, [IDS], {"min.insync.replicas": "3"})
    assert peer.produce(strict, batch(b"v")).error_code == errors.NONE
    with without_node_3(peer) as live:
        await_layout(live, topic, [(1, 2), (2, 1)])
        await_layout(live, strict, [(1, 2)])
        await_on(live, lambda raw: raw.describe(lost.name).partitions[0].leader_id == -1, "the loss")

        kept, moved = in_order(peer.describe(topic.name))
        assert (kept.offline_replicas, moved.offline_replicas, moved.replica_nodes) == ([3], [3], [3, 2, 1])
        assert peer.describe(lost.name).partitions[0].error_code == errors.LEADER_NOT_AVAILABLE
        assert peer.produce(lost, batch(b"v")).error_code == errors.NOT_LEADER_OR_FOLLOWER
        assert peer.elect(topic.name, 1).error_code == errors.PREFERRED_LEADER_NOT_AVAILABLE
        assert peer.elect(topic.name, 1, UNCLEAN).error_code == errors.ELECTION_NOT_NEEDED
        assert peer.elect(lost.name, 0).error_code == errors.PREFERRED_LEADER_NOT_AVAILABLE
        assert peer.elect(lost.name, 0, UNCLEAN).error_code == errors.ELIGIBLE_LEADERS_NOT_AVAILABLE
        assert len(peer.call("DescribeCluster", 2).brokers) == 2
        assert len(peer.call("DescribeCluster", 2, include_fenced_brokers=True).brokers) == 3

        # Node 1 follows, and the client's epoch is that of node 3.
        answer = peer.call("Fetch", 16, topics=[topic.reads({1: 0}, current_leader_epoch=0)])
        (fenced,) = answer.responses[0].partitions
        assert_points_to(peer, answer, fenced, 2)
        assert fenced.current_leader.leader_epoch == moved.leader_epoch > 0
        stale = [fenced, peer.list_offset(topic, LATEST, index=1, current_leader_epoch=0), epoch_end(peer, topic, 1, 0)]
        assert {each.error_code for each in stale} == {errors.FENCED_LEADER_EPOCH}

        assert peer.produce(topic, batch(b"v")).error_code == errors.NONE
        assert peer.fetch(topic, request={"rack_id": rack(3)}).preferred_read_replica == -1
        assert peer.delete_records(topic, 1).low_watermark == 1
        assert peer.produce(strict, batch(b"v")).error_code == errors.NOT_ENOUGH_REPLICAS
        assert peer.produce(strict, batch(b"v"), acks=1).base_offset == 1
        assert peer.list_offset(strict, LATEST).offset == peer.either(kafka=1, quoll=2)
        (created,) = peer.call("CreateTopics", 7, topics=[new_topic(peer.name(), 1, 3)]).topics
        assert created.error_code == errors.NONE

        # A move to the node that is down stays under way.
        narrow = create_topic({1: peer.broker}, peer.name(), [(1, 2)])
        assert peer.reassign(narrow.name, [1, 2, 3]) == errors.NONE
        ((moving,),) = [each.partitions for each in peer.moves()]
        assert (moving.replicas, moving.adding_replicas, moving.removing_replicas) == ([1, 2, 3], [3], [])
        assert (peer.reassign(narrow.name, None), peer.moves()) == (errors.NONE, [])
