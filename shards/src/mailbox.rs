//! A bounded queue into one shard, from all the others.

use std::future::poll_fn;
use std::task::Poll;

use crossbeam_queue::ArrayQueue;
use event_listener::Event;
use futures_util::task::AtomicWaker;

pub(crate) struct Mailbox<T> {
    letters: ArrayQueue<T>,
    /// Registered only while the reader waits, so a burst of letters costs one wake-up.
    reader: AtomicWaker,
    has_room: Event,
}

impl<T> Mailbox<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { letters: ArrayQueue::new(capacity), reader: AtomicWaker::new(), has_room: Event::new() }
    }

    /// Waits while the mailbox is full. One task's letters arrive in the order in which it sent them.
    pub(crate) async fn send(&self, mut letter: T) {
        while let Err(refused) = self.letters.push(letter) {
            letter = refused;
            let has_room = self.has_room.listen();
            if self.letters.is_full() {
                has_room.await;
            }
        }
        self.reader.wake();
    }

    /// Waits for letters, and opens at most a mailbox full of them.
    pub(crate) async fn drain(&self, open: impl FnMut(T)) {
        poll_fn(|context| {
            if self.letters.is_empty() {
                self.reader.register(context.waker());
            }
            if self.letters.is_empty() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
        std::iter::from_fn(|| self.letters.pop()).take(self.letters.capacity()).for_each(open);
        self.has_room.notify(usize::MAX);
    }
}

#[cfg(test)]
mod tests {
    use quoll_io::runtime::Native;

    use super::*;

    #[test]
    fn a_full_mailbox_holds_senders_back_and_keeps_their_order() {
        const LETTERS: usize = 5000;
        let mailbox = &Mailbox::new(4);
        let mut next = [0; 2];
        std::thread::scope(|scope| {
            for sender in 0..2 {
                scope.spawn(move || {
                    let send_all = async || {
                        for number in 0..LETTERS {
                            mailbox.send((sender, number)).await;
                        }
                    };
                    Native::run(None, send_all).unwrap();
                });
            }
            let receive_all = async || {
                while next != [LETTERS; 2] {
                    let open = |(sender, number): (usize, usize)| {
                        assert_eq!(number, next[sender]);
                        next[sender] += 1;
                    };
                    mailbox.drain(open).await;
                }
            };
            Native::run(None, receive_all).unwrap();
        });
    }
}
