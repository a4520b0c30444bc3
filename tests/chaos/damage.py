"""Flips bits in a segment, in a place where that must be noticed and can be repaired."""

import contextlib
import mmap
import os
import struct
import time

from chaos.cast import PARTITION_COUNTS, partitions
from chaos.disk import BLOCK
from chaos.system import Failure

# The start of an entry frame, as in docs/storage-format.md: CRC, version, kind, whether padded, payload length.
FRAME = struct.Struct("<IBB?xI24x")


def frames(node, partition):
    """Each frame's header, with its file and its bytes' positions."""
    found = {}
    for path in sorted(node.data.glob(f"logs/{partition}.*/*.segment")):
        with contextlib.suppress(FileNotFoundError):
            content, start = path.read_bytes(), 0
            while start + FRAME.size <= len(content):
                _, version, _, is_padded, length = FRAME.unpack_from(content, start)
                end = start + FRAME.size + length
                if version != 1 or end > len(content):
                    break
                found[content[start : start + FRAME.size]] = path, range(start, end)
                start = end + (-end % BLOCK if is_padded else 0)
    return found


def shared_frames(node, others, partition):
    """A segment may end in entries that were never committed and are no part of the log. Other nodes lack those."""
    own, theirs = frames(node, partition), [frames(other, partition) for other in others]
    return [place for header, place in own.items() if all(header in each for each in theirs)]


class Damage:
    def __init__(self, node, others, chance, in_newest_entry):
        self.node, self.log, self.began = node, node.follow_log(), time.monotonic()
        self.partition = chance.choice([each for topic in PARTITION_COUNTS for each in partitions(topic)])
        if not (shared := shared_frames(node, others, self.partition)):
            raise Failure(f"the segments of {self.partition} have no entry in common")
        self.path, positions = shared[-1] if in_newest_entry else chance.choice(shared)
        self.position, self.mask = chance.choice(positions), chance.randrange(1, 256)
        self.block_start = self.position - self.position % BLOCK
        self.bad_block = None

    def inflict(self):
        with self._block() as (file, block):
            block[self.position % BLOCK] ^= self.mask
            os.pwrite(file, block, self.block_start)
            self.bad_block = bytes(block)

    def __str__(self):
        return f"byte {self.position} of {self.path}"

    def is_noticed(self):
        return any(f"{self.partition} {words}" in self.log() for words in ("cannot be read", "may have lost records"))

    def remains(self):
        # A replica that was in doubt cuts its log short of the damage, which stays in the file.
        if f"{self.partition} is back as a learner" not in self.log():
            with contextlib.suppress(FileNotFoundError), self._block() as (_, block):
                if bytes(block) == self.bad_block:
                    return f"{self} is not repaired"
        return ""

    @contextlib.contextmanager
    def _block(self):
        # A dirty page could make the node's own direct writes to the file fail.
        file = os.open(self.path, os.O_RDWR | os.O_DSYNC | (os.O_DIRECT if self.node.disk.is_ext4 else 0))
        try:
            with mmap.mmap(-1, BLOCK) as block:
                os.preadv(file, [block], self.block_start)
                yield file, block
        finally:
            os.close(file)
