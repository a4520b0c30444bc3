//! The end of a link that accepted it.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::pin::pin;

use futures_util::future::select;
use quoll_io::runtime::Runtime;

use super::{Channel, Frame, MAX_MISSED_PULSES, PULSE_EVERY, Remote, Topic};
use crate::host::{Host, News};

impl<R: Runtime> Host<R> {
    /// Hands what `remote` sends to the groups, and its news to `learn`, until the link fails. Returns why it did.
    pub async fn receive_on(&self, channel: &dyn Channel, remote: Remote, learn: impl AsyncFn(News)) -> io::Error {
        let has_heard = Cell::new(true);
        let read = async {
            loop {
                // A follower with a slow disk stops reading, and its leaders keep what it lacks on their disks.
                self.backlog.room().await;
                match channel.receive_with().await? {
                    (Frame::Pulse | Frame::Echo(_), _) => {}
                    (Frame::News(news), _) => learn(news).await,
                    (Frame::Raft(envelope), batches) => {
                        let (label, topic) = (envelope.label, envelope.topic);
                        let message = envelope.unpack(batches)?;
                        if let Some(group) = self.group(label.group) {
                            group.change(|replica| replica.receive(&remote, &label, topic, message))?;
                        } else if topic != Topic::Farewell {
                            self.answer_if_offline(&remote, &label);
                        }
                    }
                }
                has_heard.set(true);
                R::yield_if_needed().await;
            }
        };
        let (Err(error), _) = select(pin!(read), pin!(self.answer_pulses(channel, &has_heard))).await.factor_first();
        self.doubt_leaders_on(&remote).await;
        error
    }

    async fn answer_pulses(&self, channel: &dyn Channel, has_heard: &Cell<bool>) -> io::Result<Infallible> {
        let (mut missed, mut partial_bytes) = (0, 0);
        while missed <= MAX_MISSED_PULSES {
            let has_more = std::mem::replace(&mut partial_bytes, channel.partial_bytes()) != partial_bytes;
            let is_hearing = has_heard.take() || has_more || self.backlog.is_full();
            missed = if is_hearing && !self.is_stalled() { 0 } else { missed + 1 };
            if missed == 0 {
                R::before(R::now() + PULSE_EVERY, channel.send(&Frame::Echo(self.room())))
                    .await
                    .ok_or(io::ErrorKind::TimedOut)??;
            }
            R::sleep(PULSE_EVERY).await;
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}
