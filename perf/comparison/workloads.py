"""The shapes of load, as options of `quoll bench`."""

from dataclasses import dataclass, replace

KIB = 1024
# At full speed, a rate counts only if the consumer keeps it too.
MAX_LAG_BYTES = 64 * KIB * KIB


@dataclass(frozen=True)
class Workload:
    producers: int
    partitions: int
    batch_bytes: int
    linger_ms: int
    buffer_bytes: int
    record_size: int = KIB
    keys: int | None = None
    consumers: int = 1
    compression: str = "none"
    acks: str = "all"
    rate: int | None = None
    groups: int | None = None
    behind: float | None = None
    max_bytes: int | None = None

    def arguments(self) -> list[str]:
        options = vars(self) | {"max_lag_bytes": MAX_LAG_BYTES if self.consumers and not self.rate else None}
        return [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value is not None]


# With 32 unsent records for 288 partitions, few batches get a second record however slow the broker is.
SMALL = Workload(100, 288, batch_bytes=16 * KIB, linger_ms=0, buffer_bytes=32 * KIB, keys=1_000_000)
# The linger is long enough for batches to fill at a fixed rate too.
BULK = Workload(4, 16, batch_bytes=512 * KIB, linger_ms=250, buffer_bytes=2048 * KIB)
BULK_ALONE = replace(BULK, consumers=0)
TINY = Workload(4, 16, batch_bytes=16 * KIB, linger_ms=5, buffer_bytes=1024 * KIB, record_size=100)
TINY_LZ4 = replace(TINY, compression="lz4")
# About 20 MiB a second, in batches of about 50 KiB.
LIVE = Workload(4, 16, batch_bytes=64 * KIB, linger_ms=10, buffer_bytes=1024 * KIB, rate=20_000)

# These run all at once, so each has fewer producers, and none crowds the others out.
WARMING_THREE_NODES = (replace(SMALL, producers=16, partitions=64), replace(BULK, producers=1))
# More than Quoll keeps of its newest entries, on each of two shards.
FILLING_CACHES = replace(BULK_ALONE, max_bytes=640 * KIB * KIB)
WARMING_ONE_NODE = (*WARMING_THREE_NODES, replace(TINY, producers=1), replace(TINY_LZ4, producers=1))
