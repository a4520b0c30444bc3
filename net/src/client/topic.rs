//! What a client knows of a topic at one moment.

use std::collections::BTreeMap;

use quoll_wire::messages::TopicName;
use quoll_wire::messages::metadata_response::MetadataResponseTopic;
use uuid::Uuid;

use super::{Address, Error};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    pub name: TopicName,
    /// Nil from a broker that is too old to have ids.
    pub id: Uuid,
    /// By index.
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    pub leader: Option<Address>,
    pub leader_epoch: i32,
    pub replica_count: usize,
}

impl Topic {
    /// Takes in one broker's view. It may be behind another's, so a leader from an older epoch is passed over.
    pub(super) fn learn(
        name: TopicName,
        mut told: MetadataResponseTopic,
        brokers: &BTreeMap<i32, Address>,
        known: Option<&Self>,
    ) -> Self {
        let known = known.filter(|known| known.id == told.topic_id).map_or(&[][..], |known| &known.partitions);
        told.partitions.sort_by_key(|partition| partition.partition_index);
        let partitions = told.partitions.iter().enumerate().map(|(index, told)| match known.get(index) {
            Some(known) if (0..known.leader_epoch).contains(&told.leader_epoch) => known.clone(),
            _ => Partition {
                leader: brokers.get(&told.leader_id.0).cloned(),
                leader_epoch: told.leader_epoch,
                replica_count: told.replica_nodes.len(),
            },
        });
        Self { name, id: told.topic_id, partitions: partitions.collect() }
    }

    /// Offsets and sequences mean nothing in a later topic of the same name.
    pub(super) fn check_is_still(&self, earlier: &Self) -> Result<(), Error> {
        // Some brokers of a cluster may be too old to have ids.
        if self.id == earlier.id || self.id.is_nil() || earlier.id.is_nil() { Ok(()) } else { Err(Error::Recreated) }
    }

    pub fn leader(&self, partition: usize) -> Option<&Address> {
        self.partitions.get(partition)?.leader.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use quoll_wire::messages::metadata_response::MetadataResponsePartition;

    use super::*;

    fn learn(id: u128, leader: i32, epoch: i32, known: Option<&Topic>) -> Topic {
        let brokers = (1..=2).map(|node| (node, Address { host: "broker".into(), port: node as u16 })).collect();
        let partition = MetadataResponsePartition::default().with_leader_id(leader.into()).with_leader_epoch(epoch);
        let told = MetadataResponseTopic::default().with_topic_id(Uuid::from_u128(id)).with_partitions(vec![partition]);
        Topic::learn(TopicName::default(), told, &brokers, known)
    }

    #[test]
    fn only_a_recreated_topic_goes_back_to_an_older_epoch() {
        let known = learn(1, 1, 5, None);
        let port = |id, leader, epoch| learn(id, leader, epoch, Some(&known)).leader(0).map(|leader| leader.port);
        assert_eq!(port(1, 2, 4), Some(1));
        assert_eq!(port(1, 2, 6), Some(2));
        assert_eq!(port(1, -1, 5), None);
        assert_eq!(port(2, 2, 0), Some(2));
    }
}
