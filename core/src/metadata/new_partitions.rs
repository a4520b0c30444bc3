//! The rules for adding partitions to a topic.

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_wire::ResponseError::{InvalidPartitions, InvalidReplicaAssignment, InvalidTopicException};

use super::change::Decision;
use super::{Facts, Layout, Metadata, Outcome, Record, Refusal, is_internal};
use crate::ids::NodeId;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct NewPartitions {
    pub topic: String,
    /// With those that exist, so that asking twice adds them once.
    pub total: i32,
    /// Each new partition's nodes, with its preferred leader first.
    pub assignment: Option<Vec<Vec<NodeId>>>,
    pub validate_only: bool,
}

impl NewPartitions {
    pub(super) fn already_there(&self) -> Refusal {
        Refusal::new(InvalidPartitions, format!("The topic already has {} partition(s).", self.total))
    }
}

impl Metadata {
    pub(super) fn add_partitions(&self, new: &NewPartitions, facts: &Facts) -> Decision {
        let topic = self.topic(&new.topic).ok_or_else(|| Refusal::unknown_topic(&new.topic))?;
        let (count, total) = (topic.partitions.len() as i32, new.total);
        let factor = topic.partitions.first().map_or(0, |first| first.voters.len());
        if total == count {
            return Err(new.already_there());
        } else if total < count {
            let reason = format!("The topic has {count} partition(s), and cannot shrink to {total}.");
            return Err(Refusal::new(InvalidPartitions, reason));
        } else if is_internal(&topic.name) {
            let reason = "An internal topic cannot grow, since its partition count says where each key is.";
            return Err(Refusal::new(InvalidTopicException, reason));
        }
        let layout = match &new.assignment {
            None => Layout::Counts { partitions: total - count, replication_factor: factor as i16 },
            Some(assignment) if assignment.len() == (total - count) as usize => Layout::Assigned(assignment.clone()),
            Some(assignment) => {
                let reason =
                    format!("The assignment has {} partition(s), for {} new.", assignment.len(), total - count);
                return Err(Refusal::new(InvalidReplicaAssignment, reason));
            }
        };
        let added = Record::PartitionsAdded(topic.id, self.place(&layout, &topic.partitions, facts)?);
        Ok((if new.validate_only { Vec::new() } else { vec![added] }, Outcome::Done))
    }
}
