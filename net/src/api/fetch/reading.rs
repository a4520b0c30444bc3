//! Reads a session's partitions within the memory that its reply can get.

use bytes::Bytes;
use quoll_io::runtime::Runtime;
use quoll_shards::{Grant, Target, Watched};
use quoll_wire::ResponseError;

use super::session::Session;
use super::{Results, Terms, topic_of};
use crate::api::{Client, Hangup, TINY_REPLY_BYTES, room_for_reply};

/// Each shard yields its first batch whatever room it has, and few batches are larger than this.
const FIRST_BATCH_BYTES: usize = 1 << 20;
const REPLY_BYTES_PER_PARTITION: usize = 48;

/// What it has read and finds no room for, it drops, and reads again once there is some.
pub(super) async fn read<R: Runtime>(
    client: &Client<R>,
    session: &mut Session,
    terms: &Terms,
    has_room_to_wait: bool,
) -> Result<(Results, Grant), Hangup> {
    let (budget, reading) = (client.reply_budget(), Reading::new(client, session, terms));
    let most_bytes = reading.most_bytes();
    let mut memory = budget.take_up_to(most_bytes);
    let shard_bytes = if memory.amount() == most_bytes { usize::MAX } else { memory.amount() / reading.shards };
    let results = reading.run(terms.max_bytes, shard_bytes).await;
    let record_bytes = record_bytes(&results);
    let bytes = record_bytes + REPLY_BYTES_PER_PARTITION * results.len();
    if memory.try_resize(bytes) || bytes <= TINY_REPLY_BYTES {
        return Ok((results, memory));
    }
    session.pass_over_quiet(results);
    drop(memory);
    // One small batch for each wait would leave the client ever further behind.
    let wanted_bytes = record_bytes.max(FIRST_BATCH_BYTES.min(terms.max_bytes));
    let memory = room_for_reply(budget, bytes - record_bytes + wanted_bytes, has_room_to_wait).await?;
    let reading = Reading::new(client, session, terms);
    let shard_bytes = wanted_bytes / reading.shards.max(1);
    Ok((reading.run(wanted_bytes, shard_bytes).await, memory))
}

pub(super) fn record_bytes(results: &Results) -> usize {
    results.iter().flatten().flat_map(|fetched| &fetched.batches).map(Bytes::len).sum()
}

struct Reading<'a, R: Runtime> {
    client: &'a Client<R>,
    terms: &'a Terms,
    wanted: Vec<(Result<Target, ResponseError>, Watched)>,
    /// How many may take part, each of which reads as if it were the only one.
    shards: usize,
}

impl<'a, R: Runtime> Reading<'a, R> {
    fn new(client: &'a Client<R>, session: &mut Session, terms: &'a Terms) -> Self {
        let (view, uses_ids) = (client.shard.view(), session.uses_ids);
        let locate = |(key, wanted)| {
            (topic_of(client, &view, key, uses_ids, terms).and_then(|topic| topic.target(key.partition)), wanted)
        };
        let wanted = Vec::from_iter(session.wanted().map(locate));
        Self { client, terms, shards: client.shard.shard_count().min(wanted.len()), wanted }
    }

    /// What the shards hold together if they have all that the client asks for.
    fn most_bytes(&self) -> usize {
        let asked_bytes: usize = self.wanted.iter().map(|(_, (wanted, _))| wanted.max_bytes).sum();
        asked_bytes.min(self.shards * self.terms.max_bytes).max(self.shards * FIRST_BATCH_BYTES)
    }

    async fn run(self, max_bytes: usize, shard_bytes: usize) -> Results {
        let shard = &self.client.shard;
        let _first_batches = match shard_bytes {
            ..FIRST_BATCH_BYTES => Some(shard.shares.trial_reads.take(self.shards * FIRST_BATCH_BYTES).await),
            _ => None,
        };
        shard.fetch(self.wanted, self.terms.reader.clone(), max_bytes, shard_bytes).await
    }
}
