//! One replica reads another's applied entries. The lender's log is not cleaned for as long as their connection lasts.

use std::io;

use quoll_core::ids::{GroupId, LogIndex, ReplicaId};
use quoll_core::metadata::Member;
use quoll_io::runtime::Runtime;
use quoll_io::store::{Entry, Seek};

use crate::group::Group;
use crate::host::{Cargo, Host};
use crate::link::Channel;
use crate::parcel::{in_time, receive_parcel};
use crate::storage::APPEND_BYTES;

pub(super) struct Loan {
    channel: Box<dyn Channel>,
    pub(super) floor: LogIndex,
    pub(super) applied: LogIndex,
}

impl Loan {
    /// Fails if the lender cannot read them either.
    pub(super) async fn read<R: Runtime>(&self, from: LogIndex) -> io::Result<Vec<Entry>> {
        in_time::<R, _>(self.channel.send(&from)).await?;
        receive_parcel::<R>(&*self.channel).await
    }
}

impl<R: Runtime> Group<R> {
    pub(super) fn lenders(&self) -> Vec<Member> {
        self.replica.borrow().peers.iter().map(|peer| peer.member).collect()
    }

    pub(super) async fn open_loan(&self, lender: &Member) -> io::Result<Loan> {
        let remote = self.host.link_to(lender).ok_or(io::ErrorKind::NotConnected)?.remote;
        let channel = self.host.open_channel(remote, Cargo::Loan).await?;
        in_time::<R, _>(channel.send(&(self.id, lender.replica))).await?;
        let (floor, applied): (LogIndex, LogIndex) = in_time::<R, _>(channel.receive()).await?;
        Ok(Loan { channel, floor, applied })
    }
}

impl<R: Runtime> Host<R> {
    /// Serves a channel that another node's [`Courier`](crate::Courier) has opened for a loan.
    pub async fn lend(&self, channel: &dyn Channel) -> io::Result<()> {
        let (group, replica): (GroupId, ReplicaId) = in_time::<R, _>(channel.receive()).await?;
        let group = self.group(group).filter(|group| group.me().replica == replica).ok_or(io::ErrorKind::NotFound)?;
        let (_pin, floor, applied) = (group.log.pin(), group.log.floor(), group.applied_index());
        let first_segment = group.log.segments().first().copied();
        in_time::<R, _>(channel.send(&(floor, applied))).await?;
        loop {
            let from: LogIndex = in_time::<R, _>(channel.receive()).await?;
            let turn = self.catch_up_reads.acquire().await;
            let mut entries = group.log.read(Seek::Index(from), APPEND_BYTES).await.map_err(io::Error::other)?;
            drop(turn);
            // No pin keeps a snapshot or a removal from replacing the log.
            let has_kept_segments = first_segment.is_none_or(|first| group.log.first_index_in(first).is_some());
            if group.log.floor() != floor || group.log.is_removed() || !has_kept_segments {
                return Err(io::ErrorKind::Interrupted.into());
            }
            entries.retain(|entry| entry.index <= applied);
            self.send_parcel(channel, entries).await?;
        }
    }
}
