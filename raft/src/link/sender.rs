//! The end of a link that opened it.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::rc::Rc;

use event_listener::Event;
use futures_util::future::select;
use quoll_io::Signal;
use quoll_io::runtime::Runtime;

use super::{Channel, Frame, Link, MAX_MISSED_PULSES, PULSE_EVERY, Remote, STEADY_AFTER};
use crate::host::Host;

/// More than the largest frame, and a message for each of a shard's groups on top.
pub(super) const MAX_OVERDRAFT_BYTES: usize = 256 << 20;
const NEWS_PER_FRAME: usize = 1000;

impl<R: Runtime> Host<R> {
    /// Sends the groups' messages for `remote` until the link fails, and returns why. One link to each node must
    /// carry the news of who leads.
    pub async fn send_on(&self, channel: &dyn Channel, remote: Remote, carries_news: bool) -> io::Error {
        let link = Rc::new(Link {
            remote,
            opened: R::now(),
            room: Cell::default(),
            is_open: Cell::new(true),
            budget_bytes: self.options.link_bytes,
            outbox: RefCell::default(),
            unsent_bytes: Cell::new(0),
            news: carries_news.then(|| RefCell::new(self.leaderships())),
            has_output: Signal::default(),
            has_room: Event::new(),
        });
        self.add_link(link.clone());
        let missed = Cell::new(0);
        let (listen, pulse) = (pin!(listen(&link, channel, &missed)), pin!(self.pulse(&link, &missed)));
        let watch = pin!(async { select(listen, pulse).await.factor_first().0 });
        let (Err(error), _) = select(pin!(write::<R>(&link, channel)), watch).await.factor_first();
        self.remove_link(&link);
        error
    }

    async fn pulse(&self, link: &Link, missed: &Cell<u32>) -> io::Result<Infallible> {
        let mut is_steady = false;
        while missed.get() <= MAX_MISSED_PULSES {
            link.push(&Frame::Pulse, &[]);
            R::sleep(PULSE_EVERY).await;
            missed.update(|missed| missed + 1);
            if !is_steady && R::now() >= link.opened + STEADY_AFTER {
                is_steady = true;
                self.review_links();
            }
        }
        Err(io::Error::new(io::ErrorKind::TimedOut, "it has fallen silent, or its disk has stalled"))
    }
}

async fn listen(link: &Link, channel: &dyn Channel, missed: &Cell<u32>) -> io::Result<Infallible> {
    loop {
        if let Frame::Echo(room) = channel.receive().await? {
            link.room.set(room);
        }
        missed.set(0);
    }
}

async fn write<R: Runtime>(link: &Link, channel: &dyn Channel) -> io::Result<Infallible> {
    while link.is_open() {
        let news = link.news.as_ref().map(RefCell::take).unwrap_or_default();
        for news in Vec::from_iter(news).chunks(NEWS_PER_FRAME) {
            link.push(&Frame::News(news.to_vec()), &[]);
        }
        let (mut chunks, bytes) = (link.outbox.borrow_mut().take(), link.unsent_bytes.get());
        channel.write(&mut chunks).await?;
        link.unsent_bytes.update(|unsent| unsent - bytes);
        link.has_room.notify(usize::MAX);
        R::yield_if_needed().await;
        link.has_output.wait().await;
    }
    Err(io::Error::other("it has restarted, or does not read"))
}
