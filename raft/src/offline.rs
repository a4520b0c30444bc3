//! A replica on a failed drive is offline until its node restarts. Its links stay open for other groups, so it has to
//! tell its peers, which then treat it as they would one on a node that is down.

use quoll_core::ids::GroupId;
use quoll_core::metadata::Member;
use quoll_io::runtime::Runtime;
use raft::eraftpb::Message;

use crate::group::{Group, Replica};
use crate::host::Host;
use crate::link::{Envelope, Label, Remote, Topic};

impl<R: Runtime> Group<R> {
    /// Stops the replica, and keeps its log.
    pub fn go_offline(&self) {
        self.change(|replica| {
            replica.stop();
            for peer in &replica.peers {
                let (to, term) = (peer.member.replica.0, replica.node.raft.term.max(1));
                replica.send_as(Topic::Farewell, Message { to, term, ..Message::default() });
            }
        });
        self.host.groups.borrow_mut().remove(&self.id);
        self.host.note_offline(self.id, Some(self.me()));
        self.machine().inspect(|machine| machine.on_lead(None));
    }
}

impl<R: Runtime> Host<R> {
    /// With `None`, the group no longer has a replica here.
    pub fn note_offline(&self, group: GroupId, me: Option<Member>) {
        match me {
            Some(me) => self.offline.borrow_mut().insert(group, me),
            None => self.offline.borrow_mut().remove(&group),
        };
    }

    pub fn is_offline(&self, group: GroupId) -> bool {
        self.offline.borrow().contains_key(&group)
    }

    /// For peers that have not heard, since one of the two nodes has restarted or was cut off.
    pub(crate) fn answer_if_offline(&self, remote: &Remote, label: &Label) {
        let sender = Member { replica: label.from, node: remote.node, folder: remote.folder, slot: label.from_slot };
        if let Some(me) = self.offline.borrow().get(&label.group).filter(|me| me.replica == label.to)
            && let Some(link) = self.link_to(&sender)
        {
            let label = Label { from: me.replica, from_slot: me.slot, to: sender.replica, ..*label };
            link.send(Envelope::pack(label, Topic::Farewell, Message::default()).0, &[]);
        }
    }
}

impl<R: Runtime> Replica<R> {
    pub(crate) fn on_farewell(&mut self, remote: &Remote, id: u64) {
        self.peer_mut(id).into_iter().for_each(|peer| peer.offline_in = Some(remote.run));
        self.review();
    }
}
