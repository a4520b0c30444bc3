"""What the cases of transactions share."""

import pytest

from harness import errors
from harness.transactions import Transactor

both_protocols = pytest.mark.parametrize("protocol", [1, 2], ids=["original", "KIP-890"])
NO_SUCH_ID = 1 << 40


def started(peer, protocol=1, **fields):
    return Transactor.started(peer, peer.name(), protocol, **fields)


def fenced(version, since=2):
    return errors.PRODUCER_FENCED if version >= since else errors.INVALID_PRODUCER_EPOCH


def impostors(producer):
    """Two that the coordinator does not know, and two with a wrong epoch. The producer's own must be above 0."""
    unknown = producer.but(name=producer.raw.name()), producer.but(id=NO_SUCH_ID)
    return *unknown, producer.but(epoch=producer.epoch - 1), producer.but(epoch=producer.epoch + 1)


def restarted(peer, protocol=1):
    """One at epoch 1."""
    return Transactor.started(peer, started(peer).name, protocol)
