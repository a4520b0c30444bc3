//! Plays a script to the rig. Any bytes are a script, and its frames get the right checksums.

use std::rc::Rc;

use borsh::BorshDeserialize;
use bytes::Bytes;
use quoll_core::ids::{GroupId, LogIndex, Offset, ReplicaId, Term};
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Machine, Sim, World};
use quoll_io::store::{Kind, Seek, Snapshot};
use quoll_wire::{batch, crc32c};

use super::rig::{Feed, MOMENT, Rig, placement, remote};
use crate::link::channel::open;
use crate::link::{Frame, Label, MAX_NUMBER, Payload};

pub(crate) type Parcel = Option<Vec<(LogIndex, Term, Offset, Payload)>>;

/// The low four bits of a step's first byte.
#[derive(Clone, Copy, BorshDeserialize)]
pub(crate) enum Action {
    LinkFrom2,
    LinkFrom3,
    /// Comes back on the link to replica 2.
    Echo,
    /// Opens a connection, which [`Self::SnapshotParcel`] goes on with.
    Snapshot,
    SnapshotParcel,
    /// Opens a connection, which [`Self::LoanRead`] goes on with.
    Loan,
    LoanRead,
    /// These two answer a loan that the replica has asked for.
    LenderRange,
    LenderParcel,
    /// The rest have no frame, and some take the next byte for an amount.
    Agree,
    Wait,
    Propose,
    Confirm,
    Place,
    /// Seals the open segment, and trims the log to the amount.
    Clean,
    /// Flips a bit in each segment.
    Damage,
}

/// In a step's first byte: the next step comes at once, or before any write is flushed.
pub(crate) const AT_ONCE: u8 = 1 << 4;
pub(crate) const SOON: u8 = 1 << 5;

/// The replica after a restart.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Outcome {
    pub(crate) term: u64,
    pub(crate) floor: u64,
    /// The indexes of the entries that can be read.
    pub(crate) entries: Vec<u64>,
}

struct Player {
    rig: Rig,
    disk: Machine,
    snapshot: Feed,
    loan: Feed,
    is_damaged: bool,
}

/// Whatever a replica has taken in, it must start again with it.
pub(crate) fn play(steps: &[impl AsRef<[u8]>]) -> Outcome {
    let steps = Vec::from_iter(steps.iter().map(|step| step.as_ref().to_vec()));
    World::run(1, async |world| {
        let machine = world.machine("node");
        let disk = machine.clone();
        let play = async move || {
            let (rig, snapshot, loan) = (Rig::new().await, Feed::default(), Feed::default());
            let mut player = Player { rig, disk, snapshot, loan, is_damaged: false };
            for (first, rest) in steps.iter().filter_map(|step| step.split_first()) {
                player.act(borsh::from_slice(&[first & 0xf]).expect("there are 16 actions"), rest).await;
                if first & AT_ONCE == 0 {
                    Sim::sleep(if first & SOON == 0 { MOMENT } else { MOMENT / 200 }).await;
                }
            }
            Sim::sleep(5 * MOMENT).await;
            player.is_damaged
        };
        let is_damaged = machine.run(play).await.unwrap();
        machine.run(async move || restart(is_damaged).await).await.unwrap()
    })
}

async fn restart(is_damaged: bool) -> Outcome {
    let rig = Rig::new().await;
    let (log, mut entries) = (rig.group.log(), Vec::new());
    loop {
        let next = entries.last().map_or(0, |last| last + 1);
        match log.read(Seek::Index(LogIndex(next)), usize::MAX).await {
            Ok(more) if !more.is_empty() => entries.extend(more.iter().map(|entry| entry.index.0)),
            Err(error) if !is_damaged => panic!("the log cannot be read back: {error}"),
            _ => return Outcome { term: log.vote().term.0, floor: log.floor().0, entries },
        }
    }
}

impl Player {
    async fn act(&mut self, action: Action, rest: &[u8]) {
        let (rig, amount) = (&self.rig, rest.first().copied().unwrap_or_default());
        let (group, host, log) = (rig.group.clone(), rig.group.host.clone(), rig.group.log());
        // The rig fails on a message that it would refuse, and numbers that go on from here make one.
        let is_near_limit = group.term().0.max(group.last_index().0).max(log.end_offset().0 as u64) > MAX_NUMBER / 2;
        match action {
            Action::LinkFrom2 => rig.link_from(2).push(sealed::<Frame>(rest)),
            Action::LinkFrom3 => rig.link_from(3).push(sealed::<Frame>(rest)),
            // The rig also fails if this link closes.
            Action::Echo if open::<Frame>(sealed::<Frame>(rest)).is_ok() => rig.outward[0].push(sealed::<Frame>(rest)),
            Action::Snapshot => {
                let feed = begin(&mut self.snapshot, sealed::<(Label, Snapshot)>(rest));
                Sim::spawn(async move { drop(host.receive_snapshot(&feed, remote(2)).await) });
            }
            Action::SnapshotParcel => self.snapshot.0.push(sealed::<Parcel>(rest)),
            Action::Loan => {
                let feed = begin(&mut self.loan, sealed::<(GroupId, ReplicaId)>(rest));
                Sim::spawn(async move { drop(host.lend(&feed).await) });
            }
            Action::LoanRead => self.loan.0.push(sealed::<LogIndex>(rest)),
            Action::LenderRange => rig.reader.answers.0.push(sealed::<(LogIndex, LogIndex)>(rest)),
            Action::LenderParcel => rig.reader.answers.0.push(sealed::<Parcel>(rest)),
            Action::Agree if !is_near_limit => rig.agree(&[2, 3][..1 + usize::from(amount % 2 == 0)]).await,
            Action::Wait => Sim::sleep(MOMENT * u32::from(amount) * 2).await,
            Action::Propose if !is_near_limit && group.replica.borrow().is_serving() => {
                // Earlier proposals may not be in the log yet.
                let offset = log.end_offset().0 + (group.last_index() - log.last_index()) as i64;
                group.propose(Kind::Batch, super::rig::batch(Offset(offset), 32 * usize::from(amount))).ok();
            }
            Action::Confirm => Sim::spawn(async move { group.confirm().await.unwrap_or(()) }),
            Action::Place => group.place(&placement(1, [&[1, 2, 4][..], &[2, 3], &[1, 2]][usize::from(amount % 3)])),
            Action::Clean => {
                log.roll();
                log.trim(Offset(amount.into()));
            }
            Action::Damage => self.damage(amount),
            Action::Echo | Action::Agree | Action::Propose => {}
        }
    }

    fn damage(&mut self, amount: u8) {
        for path in self.disk.files().iter().filter(|path| path.extension().is_some_and(|it| it == "segment")) {
            let byte = self.disk.read(path).get(usize::from(amount)).copied();
            byte.inspect(|byte| self.disk.overwrite(path, amount.into(), &[byte ^ 1]));
        }
        let log = self.rig.group.log();
        log.segments().into_iter().for_each(|segment| log.suspect(segment));
        self.is_damaged = true;
    }
}

fn begin(feed: &mut Feed, first_frame: Bytes) -> Feed {
    *feed = Feed(Rc::default());
    feed.0.push(first_frame);
    feed.clone()
}

/// Gives a frame that starts with a `T` its checksum, and each batch after that its own.
fn sealed<T: BorshDeserialize>(unsealed: &[u8]) -> Bytes {
    let mut batches = unsealed;
    T::deserialize(&mut batches).ok();
    let mut start = unsealed.len() - batches.len();
    let mut frame = [&crc32c(0, &unsealed[..start]).to_le_bytes(), unsealed].concat();
    start += size_of::<u32>();
    while let Some(len) = batch::Header::of(&frame[start..]).map(batch::Header::total_bytes)
        && let Some(batch) = frame[start..].get_mut(..len)
    {
        let crc = crc32c(0, &batch[21..]);
        batch[17..21].copy_from_slice(&crc.to_be_bytes());
        start += len;
    }
    frame.into()
}
