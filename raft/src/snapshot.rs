//! Replaces the log of a follower that lacks entries which its leader no longer has.
//!
//! The leader sends its applied state, and all the entries that it still holds up to there, on a connection of its
//! own. The follower flushes them beside its log. Only then does raft-rs hear of it, and one journal record swaps them in.

use std::io;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_core::ids::{GroupId, LogIndex, Offset, Term};
use quoll_io::runtime::Runtime;
use quoll_io::store::{Entry, Seek, Snapshot, Staged};
use raft::SnapshotStatus;
use raft::eraftpb::{self, Message, MessageType, SnapshotMetadata};

use crate::group::{Group, Saved};
use crate::host::Host;
use crate::lead::Errand;
use crate::link::{Channel, Label, MAX_NUMBER, Payload, Remote, malformed};
use crate::membership::Membership;
use crate::storage::APPEND_BYTES;

/// For each frame, with its flush.
const FRAME_TIMEOUT: Duration = Duration::from_secs(10);

/// The frames after the first. One without entries is the last.
#[derive(Default, BorshSerialize, BorshDeserialize)]
struct Part {
    entries: Vec<(LogIndex, Term, Offset, Payload)>,
}

async fn in_time<R: Runtime, T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    R::before(R::now() + FRAME_TIMEOUT, work).await.ok_or(io::ErrorKind::TimedOut)?
}

impl<R: Runtime> Group<R> {
    pub(crate) async fn send_snapshot(&self, errand: &Errand) -> io::Result<()> {
        // A node cannot start its partitions without the controller's snapshot, so that waits for none of theirs.
        let _slot = if self.id == GroupId::CONTROLLER { None } else { Some(self.host.snapshot_slots.acquire().await) };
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
        let outcome = self.stream(errand, label, &snapshot).await;
        self.change(|replica| {
            if replica.term_as_leader() == Some(errand.term) {
                let status = if outcome.is_ok() { SnapshotStatus::Finish } else { SnapshotStatus::Failure };
                replica.node.report_snapshot(id, status);
                replica.rouse();
            }
        });
        outcome
    }

    async fn stream(&self, errand: &Errand, label: Label, snapshot: &Snapshot) -> io::Result<()> {
        let courier =
            self.host.courier.get().and_then(|courier| courier.upgrade()).ok_or(io::ErrorKind::NotConnected)?;
        let channel = courier.open_for_snapshot(errand.link.remote).await?;
        in_time::<R, _>(channel.send(&(label, snapshot))).await?;
        let (mut sent, last) = (LogIndex(0), snapshot.applied.index);
        while sent < last {
            self.replica.borrow().is_on(errand).then_some(()).ok_or(io::ErrorKind::Interrupted)?;
            let entries = self.log.read(Seek::Index(sent.next()), APPEND_BYTES).await.map_err(io::Error::other)?;
            let (mut part, mut batches) = (Part::default(), Vec::new());
            for Entry { index, term, kind, offset, payload } in
                entries.into_iter().take_while(|next| next.index <= last)
            {
                part.entries.push((index, term, offset, Payload::pack(kind, payload, &mut batches)));
            }
            // Cleaning may have left none at the end.
            let Some((last_in_part, ..)) = part.entries.last() else { break };
            sent = *last_in_part;
            self.host.pace(batches.iter().map(|batch| batch.len()).sum()).await;
            in_time::<R, _>(channel.send_with(&part, &batches)).await?;
        }
        in_time::<R, _>(channel.send(&Part::default())).await?;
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
            let (part, batches): (Part, _) = in_time::<R, _>(channel.receive_with()).await?;
            if part.entries.is_empty() {
                break;
            }
            let mut batches = quoll_wire::batch::split(batches);
            let unpack = |(index, term, offset, payload): (_, _, _, Payload)| {
                payload.unpack(&mut batches).map(|(kind, payload)| Entry { index, term, kind, offset, payload })
            };
            let entries = part.entries.into_iter().map(unpack).collect::<io::Result<Vec<_>>>()?;
            staged.add(&entries).await.ok_or_else(|| malformed("entries that do not continue the snapshot"))?;
        }
        staged.is_complete().then_some(()).ok_or_else(|| malformed("the end of a snapshot that is not complete"))?;
        group.install(&remote, &label, membership, staged);
        in_time::<R, _>(channel.send(&())).await
    }
}
