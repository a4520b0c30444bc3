//! Many Raft groups on one shard.
