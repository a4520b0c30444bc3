//! The rules for changing the controller's voters. Every node follows its log, so only the vote is given or taken.

use std::sync::Arc;

use quoll_wire::ResponseError::{DuplicateVoter, InvalidRequest, VoterNotFound};
use uuid::Uuid;

use super::change::Decision;
use super::{Facts, GroupName, Member, Metadata, Outcome, Record, Refusal};
use crate::ids::NodeId;

impl Metadata {
    pub(super) fn add_voter(&self, id: NodeId, folder: Uuid, facts: &Facts) -> Decision {
        if self.controller.voting_nodes().any(|voter| voter == id) {
            return Err(Refusal::new(DuplicateVoter, format!("Node {id} has a vote already.")));
        }
        let observer = self.controller.observers.iter().find(|member| (member.node, member.folder) == (id, folder));
        let fault = match self.nodes.get(&id).zip(observer) {
            None => "has not joined the cluster with that directory id; start it first",
            Some((node, _)) if !node.is_controller => "lacks `controller` in its process.roles",
            Some((node, _)) if !facts.is_live(node) => "is down",
            Some((_, new)) => return self.set_voters([&self.controller.voters[..], &[*new]].concat(), facts),
        };
        Err(Refusal::new(InvalidRequest, format!("Node {id} {fault}.")))
    }

    pub(super) fn remove_voter(&self, id: NodeId, folder: Uuid, facts: &Facts) -> Decision {
        let mut voters = self.controller.voters.clone();
        voters.retain(|voter| (voter.node, voter.folder) != (id, folder));
        if voters.len() == self.controller.voters.len() {
            Err(Refusal::new(VoterNotFound, format!("Node {id} has no vote with that directory id.")))
        } else if voters.is_empty() {
            Err(Refusal::new(InvalidRequest, format!("Node {id} is the only voter; add another first.")))
        } else {
            self.set_voters(voters, facts)
        }
    }

    fn set_voters(&self, voters: Vec<Member>, facts: &Facts) -> Decision {
        let mut next = self.controller.moving_to(voters);
        let followers = self.controller.voters.iter().chain(&self.controller.observers);
        next.observers = followers.filter(|member| !next.voters.contains(member)).copied().collect();
        facts.check_majority(&next).map_err(|reason| Refusal::new(InvalidRequest, reason))?;
        Ok((vec![Record::Placed(GroupName::Controller, Arc::new(next))], Outcome::Done))
    }
}
