//! Slows a catch-up down where the machine asks for that. A follower that is in sync is never held back.

use std::io;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use quoll_io::runtime::Runtime;

use super::Errand;
use crate::group::Group;

/// So that a new rate takes effect soon, and the receiver of a snapshot knows that it goes on.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

impl<R: Runtime> Group<R> {
    pub(crate) fn is_throttled(&self, errand: &Errand) -> bool {
        self.throttle(errand, 0).is_some()
    }

    /// Returns once what has just been sent is paid for, or the errand is over.
    pub(crate) async fn pay_for(
        &self,
        errand: &Errand,
        mut sent_bytes: usize,
        after_each_pause: impl AsyncFn() -> io::Result<()>,
    ) -> io::Result<()> {
        while let Some(charge) = self.throttle(errand, std::mem::take(&mut sent_bytes)) {
            match charge.await {
                Duration::ZERO => break,
                pause => R::sleep(pause.min(LONGEST_PAUSE)).await,
            }
            after_each_pause().await?;
        }
        Ok(())
    }

    fn throttle(&self, errand: &Errand, sent_bytes: usize) -> Option<LocalBoxFuture<'static, Duration>> {
        let is_behind = {
            let replica = self.replica.borrow();
            replica.is_on(errand) && !replica.peer(errand.member.replica.0)?.follower.is_in_sync
        };
        self.machine().filter(|_| is_behind)?.throttle(errand.member.node, sent_bytes)
    }
}
