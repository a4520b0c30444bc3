//! Has a partition's leader do something for a transaction, wherever that leader is.
//!
//! A shard opens a line to another node's shard when it first needs one. All errands between the two share it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use futures_util::future::{Either, select, try_join};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use quoll_core::ids::{NodeId, Offset, Slot, Term, TopicId};
use quoll_core::metadata::Placement;
use quoll_io::runtime::Runtime;
use quoll_io::{Signal, until};
use quoll_raft::Channel;
use quoll_wire::ResponseError::{self, NotLeaderOrFollower, RequestTimedOut};

use super::Purpose;
use crate::calls::{Responder, question};
use crate::coordinator::{Enlistment, Marking};
use crate::shard::Shard;

/// For an errand, at its leader. Its sender waits twice as long before it gives the line up.
const TIMEOUT: Duration = Duration::from_secs(3);
/// The sender then closes a line. The other side does after twice as long.
const IDLE: Duration = Duration::from_secs(60);
const MAX_UNDER_WAY: usize = 4096;

#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) enum Errand {
    /// Answered with the coordinator's serial.
    Enlist(Enlistment, Vec<(TopicId, i32)>),
    Mark(Marking),
}

/// Each has the number that its answer will have, and the leader's slot.
type Errands = Vec<(u64, Slot, Errand)>;
type Answers = Vec<(u64, Result<Offset, i16>)>;

#[derive(Default)]
pub(crate) struct Line {
    unsent: RefCell<Errands>,
    has_unsent: Signal,
    under_way: RefCell<BTreeMap<u64, Responder<Offset>>>,
    last_number: Cell<u64>,
    is_given_up: Signal,
}

impl<R: Runtime> Shard<R> {
    /// `errand` is told the leader's term. After an error it may or may not be carried out.
    pub(crate) async fn send_to_leader(
        self: &Rc<Self>,
        placement: &Placement,
        errand: impl FnOnce(Term) -> Errand,
    ) -> Result<Offset, ResponseError> {
        let leader = || self.leadership(placement.group).and_then(|known| Some((known.leader?, known.term)));
        let (node, term) = leader().ok_or(NotLeaderOrFollower)?;
        let slot = placement.members().find(|member| member.node == node).ok_or(NotLeaderOrFollower)?.slot;
        let Some(remote) = self.host.remote(node) else { return self.run_errand(slot, errand(term)).await };

        let line = self.line_to(node, slot.shard(remote.shard_count.into()) as u16);
        if line.under_way.borrow().len() >= MAX_UNDER_WAY {
            return Err(RequestTimedOut);
        }
        let (number, (responder, answer)) = (line.last_number.get() + 1, question());
        line.last_number.set(number);
        line.under_way.borrow_mut().insert(number, responder);
        line.unsent.borrow_mut().push((number, slot, errand(term)));
        line.has_unsent.raise();
        let is_replaced = pin!(until(&self.leaders.changed, || leader() != Some((node, term))));
        match R::before(R::now() + 2 * TIMEOUT, select(answer, is_replaced)).await {
            Some(Either::Left((answer, _))) => answer,
            Some(_) if self.is_live(node) => Err(NotLeaderOrFollower),
            _ => {
                line.is_given_up.raise();
                Err(RequestTimedOut)
            }
        }
    }

    pub(super) async fn serve_errands(self: &Rc<Self>, channel: &dyn Channel) -> io::Result<()> {
        let receive = async |()| {
            R::before(R::now() + 2 * IDLE, channel.receive::<Errands>()).await.ok_or(io::ErrorKind::TimedOut)?
        };
        let errands =
            stream::repeat(()).then(receive).map_ok(|all| stream::iter(all).map(io::Result::Ok)).try_flatten();
        let run = async |(number, slot, errand)| {
            Ok((number, self.run_errand(slot, errand).await.map_err(|error| error.code())))
        };
        let mut answers = pin!(errands.map_ok(run).try_buffer_unordered(MAX_UNDER_WAY).ready_chunks(MAX_UNDER_WAY));
        while let Some(ready) = answers.next().await {
            let ready = ready.into_iter().collect::<io::Result<Answers>>()?;
            R::before(R::now() + IDLE, channel.send(&ready)).await.ok_or(io::ErrorKind::TimedOut)??;
        }
        Ok(())
    }

    async fn run_errand(self: &Rc<Self>, slot: Slot, errand: Errand) -> Result<Offset, ResponseError> {
        let run = async |shard: Rc<Self>| match errand {
            Errand::Enlist(who, partitions) => shard.enlist(who, partitions).await,
            Errand::Mark(marking) => shard.mark(marking).await.map(|()| Offset::default()),
        };
        let done = self.call(slot.shard(self.shard_count()), run).boxed_local();
        R::before(R::now() + TIMEOUT, done).await.ok_or(RequestTimedOut)?
    }

    fn line_to(self: &Rc<Self>, node: NodeId, shard: u16) -> Rc<Line> {
        if let Some(line) = self.lines.borrow().get(&(node, shard)) {
            return line.clone();
        }
        let (this, line) = (self.clone(), Rc::new(Line::default()));
        self.lines.borrow_mut().insert((node, shard), line.clone());
        let kept = line.clone();
        R::spawn(async move {
            let talk = async { kept.talk::<R>(&*this.open_channel(node, shard, Purpose::Errands).await?).await };
            select(pin!(talk), kept.is_given_up.wait()).await;
            this.lines.borrow_mut().remove(&(node, shard));
            kept.under_way.take();
        });
        line
    }
}

impl Line {
    /// Ends only with an error.
    async fn talk<R: Runtime>(&self, channel: &dyn Channel) -> io::Result<((), ())> {
        let send = async {
            loop {
                let next = self.has_unsent.wait().then(async |()| channel.send(&self.unsent.take()).await);
                R::before(R::now() + IDLE, next).await.ok_or(io::ErrorKind::TimedOut)??;
            }
        };
        let receive = async {
            loop {
                for (number, answer) in channel.receive::<Answers>().await? {
                    let answer = answer.map_err(|code| ResponseError::try_from_code(code).unwrap_or(RequestTimedOut));
                    let responder = self.under_way.borrow_mut().remove(&number);
                    responder.map(|responder| responder.send(answer));
                }
            }
        };
        try_join(send, receive).await
    }
}
