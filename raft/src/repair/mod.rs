//! Heals a damaged segment with entries that other replicas lend, while the replica goes on serving all the rest.
//!
//! Past their floors, replicas have the same applied entries, so each piece may come from any of them. Up to there each
//! has cleaned its log in its own time, and a mixture could bring back a deleted record or an aborted one. So that part
//! is replaced as a whole, by one lender's.

mod loan;
mod scrub;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::time::Duration;

use futures_util::future::join_all;
use quoll_core::ids::{GroupId, LogIndex};
use quoll_io::runtime::Runtime;
use quoll_io::store::{Damage, Entry, Patch, Seek, Store};

use self::loan::Loan;
use crate::group::Group;
use crate::host::Host;
use crate::storage::APPEND_BYTES;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// For this replica to apply what its lender had applied.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_LINES_PER_SEGMENT: usize = 20;

/// What a shard can tell of its repairs.
#[derive(Default)]
pub(crate) struct Repairs {
    /// The segments in which a check has found damage, with their groups.
    due: RefCell<BTreeSet<(GroupId, u64)>>,
    done: Cell<u64>,
}

fn no_copy() -> io::Error {
    io::Error::other("no replica that can be reached has a good copy")
}

impl<R: Runtime> Host<R> {
    /// How many segments have been repaired.
    pub fn repair_count(&self) -> u64 {
        self.repairs.done.get()
    }

    pub(crate) async fn repair_forever(&self) {
        join_all(self.stores.iter().map(|store| self.repair_suspects_of(store))).await;
    }

    async fn repair_suspects_of(&self, store: &Store<R>) {
        loop {
            let (group, segment) = store.next_suspect().await;
            if let Some(group) = self.group(group).filter(|group| group.in_repair.borrow_mut().insert(segment)) {
                R::spawn(async move {
                    group.log.store().unless_failed(group.repair(segment)).await.ok();
                    group.in_repair.borrow_mut().remove(&segment);
                    group.host.repairs.due.borrow_mut().remove(&(group.id, segment));
                });
            }
        }
    }
}

impl<R: Runtime> Group<R> {
    /// Whether a segment of this replica awaits its repair, or its log is in doubt.
    pub fn is_damaged(&self) -> bool {
        let has_repair_due = self.host.repairs.due.borrow().range((self.id, 0)..=(self.id, u64::MAX)).next().is_some();
        has_repair_due || self.log.doubt().is_some()
    }

    /// Returns when the segment turns out to be sound, or has left the log.
    async fn repair(&self, segment: u64) {
        let name = self.log.descriptor().name;
        let turn = self.host.repair_turn.acquire().await;
        let damage = self.log.verify(segment, async |bytes| self.host.pace(bytes).await).await;
        drop(turn);
        self.host.repairs.due.borrow_mut().extend(damage.first().map(|_| (self.id, segment)));
        for Damage { offsets, cause, .. } in damage.iter().take(MAX_LINES_PER_SEGMENT) {
            let (first, end) = (offsets.start, offsets.end);
            tracing::error!(name: "damage", "{name} cannot be read from offset {first} to before {end}: {cause}");
        }
        let (mut pause, mut has_complained) = (FIRST_PAUSE, false);
        while !damage.is_empty() && self.log.first_index_in(segment).is_some() {
            match Box::pin(self.try_repair(segment, &damage)).await {
                Ok(()) => {
                    self.host.repairs.done.update(|count| count + 1);
                    return tracing::info!(name: "repair", "repaired {name} from other replicas");
                }
                // The first tries may only have had to wait for the segment's seal.
                Err(error) if pause > 8 * FIRST_PAUSE && !std::mem::replace(&mut has_complained, true) => {
                    tracing::error!("cannot repair {name} yet: {error}");
                }
                Err(_) => {}
            }
            R::sleep(pause).await;
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }

    async fn try_repair(&self, segment: u64, damage: &[Damage]) -> io::Result<()> {
        let _rewriting = self.rewriting.acquire().await;
        let _turn = self.host.repair_turn.acquire().await;
        let mut outcome = self.can_borrow(damage).await;
        if outcome.is_ok() {
            outcome = self.rewrite(segment, None).await;
        }
        for lender in self.lenders() {
            if outcome.is_err()
                && let Ok(loan) = self.open_loan(&lender).await
                && self.log.first_index_in(segment).is_some_and(|first| first <= loan.floor.max(self.log.floor()))
            {
                outcome = self.rewrite(segment, Some(loan)).await;
            }
        }
        outcome
    }

    /// Finding out costs far less than copying the segment in vain.
    async fn can_borrow(&self, damage: &[Damage]) -> io::Result<()> {
        for Damage { entries, .. } in damage {
            let mut next = entries.start;
            while next < entries.end {
                next = self.borrow_entries(next).await?.last().map_or(entries.end, |last| last.index.next());
            }
        }
        Ok(())
    }

    /// Some entries from this one on, which neither this replica nor their lender has cleaned.
    async fn borrow_entries(&self, from: LogIndex) -> io::Result<Vec<Entry>> {
        for lender in self.lenders().into_iter().filter(|_| from > self.log.floor()) {
            if let Ok(loan) = self.open_loan(&lender).await
                && (loan.floor < from && from <= loan.applied)
                && let Ok(entries) = loan.read::<R>(from).await
                && entries.first().is_some_and(|first| first.index == from)
                && entries.is_sorted_by_key(|entry| entry.index)
            {
                return Ok(entries);
            }
        }
        Err(no_copy())
    }

    /// All that either replica has cleaned comes from `base`, if there is one.
    async fn rewrite(&self, segment: u64, base: Option<Loan>) -> io::Result<()> {
        let patch = self.log.patch(segment, base.as_ref().map(|base| base.floor));
        let mut patch = patch.ok_or_else(|| io::Error::other("the segment is still in use, or the disk lacks room"))?;
        let (mut wanted, lenders_applied) = (patch.wanted(), base.as_ref().map(|base| base.applied));
        if let Some(base) = base {
            let cleaned = wanted.start..base.floor.max(self.log.floor()).next();
            wanted.start = wanted.start.max(cleaned.end);
            copy(&mut patch, cleaned, async |from| base.read::<R>(from).await).await?;
        }
        let own_or_borrowed = async |from| match self.log.read(Seek::Index(from), APPEND_BYTES).await {
            Ok(entries) => {
                self.host.pace(entries.iter().map(|entry| entry.payload.len()).sum()).await;
                Ok(entries)
            }
            Err(_) => self.borrow_entries(from).await,
        };
        copy(&mut patch, wanted, own_or_borrowed).await?;

        // What the lender has cleaned away, it did on the grounds of later entries.
        let deadline = R::now() + CATCH_UP_TIMEOUT;
        while lenders_applied > Some(self.applied_index()) {
            (R::now() < deadline).then_some(()).ok_or_else(|| io::Error::other("this replica is behind the others"))?;
            R::sleep(FIRST_PAUSE).await;
        }
        patch.finish().await.ok_or_else(|| io::Error::other("the log has changed meanwhile, or the copy is short"))?;
        if lenders_applied.is_some() {
            self.machine().inspect(|machine| machine.on_borrowed_cleaning());
            self.log.checkpoint();
        }
        Ok(())
    }
}

async fn copy<R: Runtime>(
    patch: &mut Patch<R>,
    mut wanted: Range<LogIndex>,
    read: impl AsyncFn(LogIndex) -> io::Result<Vec<Entry>>,
) -> io::Result<()> {
    while !wanted.is_empty() {
        let mut entries = read(wanted.start).await?;
        entries.retain(|entry| entry.index < wanted.end);
        let Some(last) = entries.last() else { break };
        wanted.start = last.index.next();
        patch.add(&entries).await.ok_or_else(|| io::Error::other("the copy does not fit the log, or the disk"))?;
    }
    Ok(())
}
