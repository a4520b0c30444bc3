"""The API versions that Quoll serves, all of which the cases run at."""

import pytest

SERVED = {
    "Produce": range(3, 14),
    "Fetch": range(4, 19),
    "ListOffsets": range(1, 11),
    "Metadata": range(14),
    "OffsetCommit": range(2, 10),
    "OffsetFetch": range(1, 10),
    "FindCoordinator": range(7),
    "JoinGroup": range(10),
    "Heartbeat": range(5),
    "LeaveGroup": range(6),
    "SyncGroup": range(6),
    "DescribeGroups": range(7),
    "ListGroups": range(6),
    "DeleteGroups": range(3),
    "OffsetDelete": range(1),
    "ConsumerGroupHeartbeat": range(2),
    "ConsumerGroupDescribe": range(2),
    "ApiVersions": range(5),
    "CreateTopics": range(2, 8),
    "DeleteTopics": range(1, 7),
    "DeleteRecords": range(3),
    "InitProducerId": range(6),
    "OffsetForLeaderEpoch": range(2, 5),
    "DescribeCluster": range(3),
    "DescribeConfigs": range(1, 5),
    "AlterConfigs": range(3),
    "IncrementalAlterConfigs": range(2),
    "ListConfigResources": range(2),
    "CreatePartitions": range(4),
    "DescribeTopicPartitions": range(1),
    "DescribeLogDirs": range(1, 5),
    "ElectLeaders": range(3),
    "DescribeQuorum": range(3),
    "AlterPartitionReassignments": range(2),
    "ListPartitionReassignments": range(1),
    "UnregisterBroker": range(1),
    "AddRaftVoter": range(1),
    "RemoveRaftVoter": range(1),
    "AddPartitionsToTxn": range(4),
    "AddOffsetsToTxn": range(5),
    "EndTxn": range(6),
    "TxnOffsetCommit": range(6),
    "WriteTxnMarkers": range(1, 2),
    "DescribeProducers": range(1),
    "DescribeTransactions": range(1),
    "ListTransactions": range(3),
    "SaslHandshake": range(2),
    "SaslAuthenticate": range(3),
    "DescribeAcls": range(1, 4),
    "CreateAcls": range(1, 4),
    "DeleteAcls": range(1, 4),
    "DescribeClientQuotas": range(2),
    "AlterClientQuotas": range(2),
    "DescribeUserScramCredentials": range(1),
    "AlterUserScramCredentials": range(1),
}
# Older versions that Kafka 4 has dropped. Their cases run on Quoll alone.
OLDEST = {"DescribeConfigs": 0, "ListOffsets": 0, "OffsetCommit": 1}


def versions(api, first=0, last=None):
    """Runs a case at every served version of `api` from `first` to `last`."""
    chosen = [each for each in SERVED[api] if each >= first and (last is None or each <= last)]
    assert chosen
    return pytest.mark.parametrize("version", chosen, ids="v{}".format)


def table(names, rows):
    """Runs a case for each row of {label: arguments}."""
    return pytest.mark.parametrize(names, rows.values(), ids=rows.keys())
