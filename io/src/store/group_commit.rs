//! One flush for all of a shard's logs. A commit is whatever gathered while the last one was in flight.

use std::mem;
use std::rc::{Rc, Weak};
use std::time::Duration;

use super::Store;
use super::error::Result;
use super::journal::{Body, Writer};
use super::log::Owner;
use crate::runtime::Runtime;
use crate::tally::Histogram;

const SEAL_AFTER: Duration = Duration::from_millis(8);
/// What a checkpoint may add to a commit that holds little else.
const IMAGE_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Commit {
    body: Body,
    image_bytes: usize,
    tickets: Vec<(Weak<dyn Owner>, u64)>,
    oldest_file: Option<u64>,
    is_wanted: bool,
}

impl Commit {
    /// Appends must not queue behind many images, and a checkpoint must keep pace with the appends.
    pub(super) fn is_crowded_with_images(&self) -> bool {
        self.image_bytes > IMAGE_BYTES.max(self.body.bytes().len() / 2)
    }
}

impl<R: Runtime> Store<R> {
    /// Returns when all that has gone to the journal so far is durable. Never returns if the store fails.
    pub async fn flushed(&self) {
        self.join_commit(|_| ());
        let wanted = self.commits_started.get() + 1;
        crate::until(&self.commit_done, || self.commits_done.get() >= wanted).await;
    }

    /// Of every commit so far.
    pub fn flush_times(&self) -> Histogram {
        self.flush_times.borrow().clone()
    }

    pub(super) fn add_to_commit(&self, add: impl FnOnce(&mut Body)) {
        self.join_commit(|commit| add(&mut commit.body));
    }

    pub(super) fn add_image_to_commit(&self, add: impl FnOnce(&mut Body)) {
        self.join_commit(|commit| {
            let before = commit.body.bytes().len();
            add(&mut commit.body);
            commit.image_bytes += commit.body.bytes().len() - before;
        });
    }

    pub(super) fn tell_after_commit(&self, owner: Weak<dyn Owner>, ticket: u64) {
        self.join_commit(|commit| commit.tickets.push((owner, ticket)));
    }

    pub(super) fn give_up_files_before(&self, number: u64) {
        self.join_commit(|commit| commit.oldest_file = Some(number));
    }

    fn join_commit(&self, join: impl FnOnce(&mut Commit)) {
        let mut commit = self.next_commit.borrow_mut();
        join(&mut commit);
        if !mem::replace(&mut commit.is_wanted, true) {
            self.commit_wanted.raise();
        }
    }

    pub(super) async fn commit_forever(self: Rc<Self>, mut writer: Writer<R>) -> Result<()> {
        let mut commit = Commit::default();
        let mut is_sealed = true;
        loop {
            if is_sealed {
                self.commit_wanted.wait().await;
            } else {
                R::before(R::now() + SEAL_AFTER, self.commit_wanted.wait()).await;
            }
            if self.failure.borrow().is_some() {
                return Ok(());
            }
            mem::swap(&mut commit, &mut self.next_commit.borrow_mut());
            self.commits_started.update(|started| started + 1);
            writer.oldest_file = commit.oldest_file.take().unwrap_or(writer.oldest_file);
            let begun = R::now();
            let written = writer.commit(&commit.body).await?;
            self.flush_times.borrow_mut().record(R::now() - begun);

            for (owner, ticket) in commit.tickets.drain(..) {
                owner.upgrade().inspect(|owner| owner.on_durable(ticket));
            }
            self.commits_done.update(|done| done + 1);
            self.commit_done.notify(usize::MAX);
            self.journal_bytes.update(|bytes| bytes + written);
            self.wake_upkeep_if_needed();
            is_sealed = commit.body.bytes().is_empty();
            commit.body.clear();
            (commit.image_bytes, commit.is_wanted) = (0, false);
        }
    }
}
