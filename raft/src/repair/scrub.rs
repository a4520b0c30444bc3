//! Reads every segment now and then, so that damage is found while a good copy is left.

use std::time::Duration;

use quoll_io::runtime::Runtime;

use crate::host::Host;

/// A node that has just started has catching up to do.
const FIRST_PASS: Duration = Duration::from_secs(600);

impl<R: Runtime> Host<R> {
    pub(crate) async fn scrub_forever(&self) {
        let (interval, rate) = (self.options.scrub_interval, self.options.scrub_bytes_per_second);
        if rate == 0 {
            return;
        }
        let pace = async |bytes: usize| R::sleep(Duration::from_secs_f64(bytes as f64 / rate as f64)).await;
        let mut due = R::now() + interval.min(FIRST_PASS);
        loop {
            R::sleep_until(due).await;
            due = R::now() + interval;
            let mut groups = Vec::from_iter(self.groups.borrow().keys().copied());
            // A node that restarts more often than a pass takes still gets to all of them.
            let first = R::random() as usize % groups.len().max(1);
            groups.rotate_left(first);
            for log in groups.into_iter().filter_map(|group| Some(self.group(group)?.log.clone())) {
                for segment in log.segments() {
                    if !log.verify(segment, &pace).await.is_empty() {
                        log.suspect(segment);
                    }
                }
                R::yield_if_needed().await;
            }
            tracing::debug!(name: "scrub", "checked every segment");
        }
    }
}
