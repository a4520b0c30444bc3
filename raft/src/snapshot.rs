//! Replaces the log of a follower that lacks entries which its leader no longer has.
//!
//! The leader sends its applied state, and all the entries that it still holds up to there, on a connection of its
//! own. The follower flushes them beside its log. Only then does raft-rs hear of it, and one journal record swaps them in.

use std::io;

use async_lock::SemaphoreGuard;
use quoll_core::ids::{GroupId, LogIndex};
use quoll_io::runtime::Runtime;
use quoll_io::store::{Seek, Snapshot, Staged};
use raft::SnapshotStatus;
use raft::eraftpb::{self, Message, MessageType, SnapshotMetadata};

use crate::group::{Group, Saved};
use crate::host::{Cargo, Host};
use crate::lead::Errand;
use crate::link::{Channel, Label, MAX_NUMBER, Remote, malformed};
use crate::membership::Membership;
use crate::parcel::{in_time, receive_parcel, send_pause};
use crate::storage::APPEND_BYTES;

impl<R: Runtime> Group<R> {
    pub(crate) async fn send_snapshot(&self, errand: &Errand) -> io::Result<()> {
        // A node cannot start its partitions without the controller's snapshot, so that waits for none of theirs.
        let (slot, _throttled_slot) = match self.id {
            GroupId::CONTROLLER => (None, None),
            _ if self.is_throttled(errand) => (None, Some(self.host.throttled_snapshot_slots.acquire().await)),
            _ => (Some(self.host.snapshot_slots.acquire().await), None),
        };
        let (true, id) = ({ self.replica.borrow().is_on(errand) }, errand.member.replica.0) else { return Ok(()) };
        let Some((snapshot, _pin)) = self.log.snapshot() else { return Ok(()) };
        let label = self.change(|replica| {
            replica
                .node
                .raft
                .mut_prs()
                .get_mut(id)
                .into_iter()
                .for_each(|to| to.become_snapshot(snapshot.applied.index.0));
            replica.label_for(&errand.member)
        });
        let outcome = self.stream(errand, label, &snapshot, slot).await;
        self.change(|replica| {
            if replica.term_as_leader() == Some(errand.term) {
                let status = if outcome.is_ok() { SnapshotStatus::Finish } else { SnapshotStatus::Failure };
                replica.node.report_snapshot(id, status);
                replica.rouse();
            }
        });
        outcome
    }

    async fn stream(
        &self,
        errand: &Errand,
        label: Label,
        snapshot: &Snapshot,
        mut slot: Option<SemaphoreGuard<'_>>,
    ) -> io::Result<()> {
        let channel = self.host.open_channel(errand.link.remote, Cargo::Snapshot).await?;
        in_time::<R, _>(channel.send(&(label, snapshot))).await?;
        let (mut sent, last) = (LogIndex(0), snapshot.applied.index);
        while sent < last {
            self.replica.borrow().is_on(errand).then_some(()).ok_or(io::ErrorKind::Interrupted)?;
            let mut entries = self.log.read(Seek::Index(sent.next()), APPEND_BYTES).await.map_err(io::Error::other)?;
            entries.retain(|entry| entry.index <= last);
            // Cleaning may have left none at the end.
            let Some(last_in_parcel) = entries.last() else { break };
            sent = last_in_parcel.index;
            let bytes = entries.iter().map(|entry| entry.payload.len()).sum();
            self.host.send_parcel(&*channel, entries).await?;
            // Others must not wait for a copy that has been throttled since it began.
            slot.take_if(|_| self.is_throttled(errand));
            self.pay_for(errand, bytes, async || send_pause::<R>(&*channel).await).await?;
        }
        // An empty parcel is the last.
        self.host.send_parcel(&*channel, Vec::new()).await?;
        in_time::<R, _>(channel.receive::<()>()).await
    }

    fn install(&self, remote: &Remote, label: &Label, membership: Membership, staged: Staged<R>) {
        let (index, term) = staged.last();
        let conf_state = Some(membership.conf_state()).into();
        let metadata = SnapshotMetadata { index: index.0, term: term.0, conf_state, ..SnapshotMetadata::default() };
        let message = Message {
            msg_type: MessageType::MsgSnapshot,
            from: label.from.0,
            to: label.to.0,
            term: label.term.0,
            snapshot: Some(eraftpb::Snapshot { metadata: Some(metadata).into(), ..Default::default() }).into(),
            ..Message::default()
        };
        let is_installed = self.change(|replica| {
            if !replica.admit(remote, label) || replica.node.step(message).is_err() || replica.node.snap().is_none() {
                return false;
            }
            replica.note_role();
            staged.install(replica.vote());
            (replica.applied, replica.membership) = (index, membership);
            replica.handle_ready();
            replica.list_peers();
            replica.hear_leader_of_snapshot();
            true
        });
        if !is_installed {
            return;
        }
        if self.id == GroupId::CONTROLLER {
            tracing::debug!(name: "controller snapshot", index = index.0, "installed the controller's snapshot");
        } else {
            tracing::debug!(name: "snapshot", group = self.id.0, index = index.0, "installed a snapshot");
        }
        if self.replica.borrow_mut().resign() {
            self.machine().inspect(|machine| machine.on_lead(None));
        }
        if let Err(error) = self.restore_machine() {
            self.replica.borrow_mut().stop();
            self.host.failure.replace(Some(error));
        }
    }
}

impl<R: Runtime> Host<R> {
    /// Takes the snapshot that `remote` sends on a channel from its [`Courier`](crate::Courier).
    pub async fn receive_snapshot(&self, channel: &dyn Channel, remote: Remote) -> io::Result<()> {
        let (label, snapshot): (Label, Snapshot) = in_time::<R, _>(channel.receive()).await?;
        let Saved::V1 { membership, .. } = borsh::from_slice(&snapshot.applied.state)?;
        let is_too_new = snapshot.epochs.last().is_some_and(|epoch| epoch.term > label.term);
        if !label.is_sound() || !membership.is_sound() || is_too_new || snapshot.applied.index.0 >= MAX_NUMBER {
            return Err(malformed("an impossible snapshot"));
        }
        let group = self.group(label.group).filter(|group| group.change(|replica| replica.admit(&remote, &label)));
        let group = group.ok_or(io::ErrorKind::NotFound)?;
        let mut staged = group.log.stage(snapshot).ok_or_else(|| malformed("an impossible snapshot"))?;
        loop {
            let entries = receive_parcel::<R>(channel).await?;
            if entries.is_empty() {
                break;
            }
            let added = group.log.store().unless_failed(staged.add(&entries)).await.map_err(io::Error::other)?;
            added.ok_or_else(|| malformed("entries that do not continue the snapshot"))?;
        }
        staged.is_complete().then_some(()).ok_or_else(|| malformed("the end of a snapshot that is not complete"))?;
        group.install(&remote, &label, membership, staged);
        in_time::<R, _>(channel.send(&())).await
    }
}
