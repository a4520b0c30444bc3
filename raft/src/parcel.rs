//! Runs of stored entries on a connection of their own, for snapshots and repairs.

use std::io;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_core::ids::{LogIndex, Offset, Term};
use quoll_io::runtime::Runtime;
use quoll_io::store::Entry;

use crate::host::{Cargo, Host};
use crate::link::{Channel, Payload, Remote};

/// For each frame, with its flush.
const FRAME_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(BorshSerialize, BorshDeserialize)]
enum Parcel {
    /// The sender is throttled, and will go on.
    Pause,
    Entries(Vec<(LogIndex, Term, Offset, Payload)>),
}

pub(crate) async fn in_time<R: Runtime, T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    R::before(R::now() + FRAME_TIMEOUT, work).await.ok_or(io::ErrorKind::TimedOut)?
}

impl<R: Runtime> Host<R> {
    pub(crate) async fn open_channel(&self, to: Remote, cargo: Cargo) -> io::Result<Box<dyn Channel>> {
        let courier = self.courier.get().and_then(|courier| courier.upgrade()).ok_or(io::ErrorKind::NotConnected)?;
        courier.open_for(to, cargo).await
    }

    /// At the pace of catching up.
    pub(crate) async fn send_parcel(&self, channel: &dyn Channel, entries: Vec<Entry>) -> io::Result<()> {
        let mut batches = Vec::new();
        let pack = |Entry { index, term, kind, offset, payload }| {
            (index, term, offset, Payload::pack(kind, payload, &mut batches))
        };
        let parcel = Parcel::Entries(entries.into_iter().map(pack).collect());
        self.pace(batches.iter().map(|batch| batch.len()).sum()).await;
        in_time::<R, _>(channel.send_with(&parcel, &batches)).await
    }
}

pub(crate) async fn send_pause<R: Runtime>(channel: &dyn Channel) -> io::Result<()> {
    in_time::<R, _>(channel.send(&Parcel::Pause)).await
}

pub(crate) async fn receive_parcel<R: Runtime>(channel: &dyn Channel) -> io::Result<Vec<Entry>> {
    let (entries, batches) = loop {
        match in_time::<R, _>(channel.receive_with()).await? {
            (Parcel::Entries(entries), batches) => break (entries, batches),
            (Parcel::Pause, _) => R::yield_if_needed().await,
        }
    };
    let mut batches = quoll_wire::batch::split(batches);
    let unpack = |(index, term, offset, payload): (_, _, _, Payload)| {
        payload.unpack(&mut batches).map(|(kind, payload)| Entry { index, term, kind, offset, payload })
    };
    entries.into_iter().map(unpack).collect()
}
