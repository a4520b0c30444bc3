//! Offsets that are committed as part of a transaction.

use quoll_wire::ResponseError::{
    GroupIdNotFound, IllegalGeneration, RebalanceInProgress, StaleMemberEpoch, UnstableOffsetCommit,
};
use quoll_wire::messages::OffsetCommitRequest;
use quoll_wire::protocol::StrBytes;

use super::offsets::{Outcomes, cost};
use super::pending::Place;
use super::records::{self, Stored};
use super::{Committed, Groups, TopicOffsets, Turn};

/// Of OffsetCommit. Members of either protocol may commit with it.
const LATEST_VERSION: i16 = 9;

impl Groups {
    /// The turn's new records must be written in the producer's transaction.
    pub fn commit_in_transaction(
        &mut self,
        turn: &mut Turn<'_>,
        producer_id: i64,
        request: &OffsetCommitRequest,
    ) -> Outcomes {
        // Older producers cannot say for which member they commit.
        let is_anonymous = request.generation_id_or_member_epoch < 0
            && request.member_id.is_empty()
            && request.group_instance_id.is_none();
        let allowed = match self.check_committer(turn, LATEST_VERSION, request) {
            _ if is_anonymous && self.by_id.contains_key(&request.group_id.0) => Ok(()),
            Err(RebalanceInProgress) => Ok(()),
            Err(StaleMemberEpoch | GroupIdNotFound) => Err(IllegalGeneration),
            checked => checked,
        };
        self.store(turn, request, allowed, Some(producer_id))
    }

    /// Like [`Self::replay`], for a record of a transaction.
    pub fn replay_in_transaction(&mut self, producer_id: i64, key: &[u8], value: Option<&[u8]>) -> Option<()> {
        let (id, Stored::Offset(topic, partition, Some(committed))) = records::read(key, value)? else { return None };
        self.create_if_missing(&id);
        self.hold(&id, producer_id, (topic, partition), committed);
        Some(())
    }

    /// To be called at the place of the transaction's marker in the log.
    pub fn end_transaction(&mut self, producer_id: i64, commits: bool) {
        for id in self.by_producer.remove(&producer_id).into_iter().flatten() {
            self.change_offsets(&id, |group| group.offsets.end_transaction(producer_id, commits));
        }
    }

    /// For a consumer that must not start from an offset which an open transaction may yet move.
    pub fn hide_unstable(&self, id: &StrBytes, found: &mut [TopicOffsets]) {
        let Some(group) = self.by_id.get(id) else { return };
        for (topic, partitions) in found {
            let unstable = partitions.iter_mut().filter(|(index, _)| group.offsets.pending.has(topic, *index));
            unstable.for_each(|(_, offset)| *offset = Err(UnstableOffsetCommit));
        }
    }

    pub(super) fn hold(&mut self, id: &StrBytes, producer_id: i64, place: Place, committed: Committed) {
        let bytes = 2 * cost(id, &place.0, &committed);
        let own_id = self.change_offsets(id, |group| {
            group.offsets.pending.hold(producer_id, place, committed, bytes);
            group.id.clone()
        });
        self.by_producer.entry(producer_id).or_default().extend(own_id);
    }
}
