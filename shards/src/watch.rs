//! How partitions, on whatever shards, tell a consumer's fetches what has changed.
//!
//! A fetch sets its count and then takes the changes, and a partition queues a change and then counts. One of them must
//! see what the other did, which takes sequential consistency.

use std::future::poll_fn;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};
use std::sync::{Arc, Weak};
use std::task::Poll;

use crossbeam_queue::SegQueue;
use futures_util::task::AtomicWaker;

/// Lasts as long as a fetch session, so that a fetch costs in step with the partitions that have changed.
#[derive(Default)]
pub struct Watch {
    reads_committed: AtomicBool,
    missing_bytes: AtomicI64,
    waiter: AtomicWaker,
    /// Holds each mark at most once.
    changed: SegQueue<Weak<Mark>>,
}

/// One partition of a watch. Dropping it ends the partition's reports.
pub struct Mark {
    watch: Arc<Watch>,
    place: AtomicUsize,
    has_changed: AtomicBool,
    /// Whether it is among the partition's [`Marks`].
    is_listed: AtomicBool,
}

/// Those who watch one partition.
#[derive(Default)]
pub(crate) struct Marks(Vec<Weak<Mark>>);

impl Watch {
    /// Starts a fetch. What changes after the next [`Self::take_changed`] counts towards `min_bytes`.
    pub fn expect(&self, min_bytes: i32, reads_committed: bool) {
        self.reads_committed.store(reads_committed, SeqCst);
        self.missing_bytes.store(min_bytes.into(), SeqCst);
    }

    /// The places of the marks whose partitions have changed since they were last taken.
    pub fn take_changed(&self) -> impl Iterator<Item = usize> {
        (0..self.changed.len()).filter_map(|_| {
            let mark = self.changed.pop()?.upgrade()?;
            mark.has_changed.swap(false, SeqCst);
            Some(mark.place.load(SeqCst))
        })
    }

    /// Whether enough has arrived, or something has happened that the client must hear of.
    pub fn is_due(&self) -> bool {
        self.missing_bytes.load(SeqCst) <= 0
    }

    pub async fn due(&self) {
        poll_fn(|context| {
            self.waiter.register(context.waker());
            if self.is_due() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

impl Mark {
    /// `place` is the caller's number for the partition.
    pub fn new(watch: &Arc<Watch>, place: usize) -> Arc<Self> {
        Arc::new(Self { watch: watch.clone(), place: place.into(), has_changed: false.into(), is_listed: false.into() })
    }

    pub fn move_to(&self, place: usize) {
        self.place.store(place, SeqCst);
    }

    pub(crate) fn count(&self, bytes: usize) {
        let bytes = bytes.min(i32::MAX as usize) as i64;
        let less = |missing| (missing > 0).then_some(missing - bytes);
        if self.watch.missing_bytes.fetch_update(SeqCst, SeqCst, less).is_ok_and(|missing| missing <= bytes) {
            self.watch.waiter.wake();
        }
    }
}

impl Marks {
    pub(crate) fn add(&mut self, mark: &Arc<Mark>) {
        if !mark.is_listed.swap(true, SeqCst) {
            if self.0.len() == self.0.capacity() {
                self.tidy();
            }
            self.0.push(Arc::downgrade(mark));
        }
    }

    pub(crate) fn tidy(&mut self) {
        self.0.retain(|mark| mark.strong_count() > 0);
    }

    /// A watch that is due hears no more until it has read the partition again, which it then knows to do.
    pub(crate) fn tell(&mut self, new_bytes: usize, new_stable_bytes: usize) {
        self.0.retain(|listed| {
            let Some(mark) = listed.upgrade() else { return false };
            // Both before counting, so that the fetch which this wakes finds the mark, and may list it elsewhere.
            mark.is_listed.store(false, SeqCst);
            if !mark.has_changed.swap(true, SeqCst) {
                mark.watch.changed.push(listed.clone());
            }
            mark.count(if mark.watch.reads_committed.load(SeqCst) { new_stable_bytes } else { new_bytes });
            new_bytes != usize::MAX && !mark.watch.is_due() && !mark.is_listed.swap(true, SeqCst)
        });
    }

    /// Ends every wait.
    pub(crate) fn end(&mut self) {
        self.tell(usize::MAX, usize::MAX);
    }
}

impl Drop for Marks {
    /// A read that was under way may list its mark after the partition's removal.
    fn drop(&mut self) {
        self.end();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn watching(partitions: &mut [Marks], min_bytes: i32) -> (Arc<Watch>, Vec<Arc<Mark>>) {
        let watch = Arc::<Watch>::default();
        watch.expect(min_bytes, false);
        let marks = Vec::from_iter((0..partitions.len()).map(|place| Mark::new(&watch, place)));
        partitions.iter_mut().zip(&marks).for_each(|(partition, mark)| partition.add(mark));
        (watch, marks)
    }

    #[test]
    fn only_changed_partitions_are_named_and_their_bytes_count_once() {
        let mut partitions = <[Marks; 3]>::default();
        let (watch, marks) = watching(&mut partitions, 10);
        partitions[2].add(&marks[2]);
        partitions[2].tell(4, 0);
        partitions[2].tell(4, 0);
        assert!(!watch.is_due());
        partitions[0].tell(2, 0);
        assert!(watch.is_due());
        assert_eq!(Vec::from_iter(watch.take_changed()), [2, 0]);
        assert_eq!(watch.take_changed().count(), 0);
    }

    #[test]
    fn a_change_between_two_fetches_is_kept_for_the_second() {
        let mut partitions = <[Marks; 2]>::default();
        let (watch, mut marks) = watching(&mut partitions, 0);
        partitions.iter_mut().for_each(|partition| partition.tell(1, 1));
        marks.swap_remove(0);
        marks[0].move_to(0);

        watch.expect(1, true);
        assert_eq!(Vec::from_iter(watch.take_changed()), [0]);
        partitions[1].add(&marks[0]);
        partitions[1].tell(1, 0);
        assert!(!watch.is_due());
        partitions[1].end();
        assert!(watch.is_due());
    }

    #[test]
    fn a_mark_can_follow_a_partition_that_is_made_anew() {
        let mut old = vec![Marks::default()];
        let (watch, marks) = watching(&mut old, 1);
        drop(old);
        watch.expect(1, false);
        assert_eq!(Vec::from_iter(watch.take_changed()), [0]);
        let mut new = Marks::default();
        new.add(&marks[0]);
        new.tell(1, 1);
        assert!(watch.is_due());
    }
}
