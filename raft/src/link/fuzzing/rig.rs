//! Replica 1 of a group of three, on a simulated disk, with the far ends of its links in the test's hands.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use futures_util::task::AtomicWaker;
use quoll_core::ids::{GroupId, LogIndex, NodeId, Offset, ReplicaId, Slot, Term};
use quoll_core::metadata::{Member, Placement};
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;
use quoll_io::store::{Entry, Folder, Kind, Limits, Store};
use quoll_wire::batch::{Builder, Compression};
use raft::eraftpb::{self, Message, MessageType};
use uuid::Uuid;

use crate::link::channel::{Outbox, open};
use crate::link::{Channel, Envelope, Frame, Label, Remote, Topic};
use crate::membership::Membership;
use crate::storage::to_raft;
use crate::{Cargo, Courier, Group, Host, Machine, Options};

pub(crate) const GROUP: GroupId = GroupId(1);
pub(crate) const MOMENT: Duration = Duration::from_millis(10);

pub(crate) fn member(id: u64) -> Member {
    Member { replica: ReplicaId(id), node: NodeId(id as i32), folder: Uuid::from_u128(id.into()), slot: Slot(0) }
}

pub(crate) fn placement(revision: u32, voters: &[u64]) -> Arc<Placement> {
    let (voters, founders) = (voters.iter().copied().map(member).collect(), [1, 2, 3].map(member).into());
    Arc::new(Placement {
        group: GROUP,
        revision,
        voters,
        observers: Vec::new(),
        leaving: Vec::new(),
        founders,
        first_term: Term::FOUNDING,
        origin: Vec::new(),
    })
}

pub(crate) fn batch(offset: Offset, bytes: usize) -> Bytes {
    let mut builder = Builder::new(Compression::None);
    builder.push(0, None, Some(&vec![7; bytes]));
    [&offset.0.to_be_bytes(), &builder.finish(None)[8..]].concat().into()
}

pub(crate) fn members(voters: &[u64], learners: &[u64]) -> Bytes {
    let all = |ids: &[u64]| ids.iter().copied().map(member).collect();
    quoll_io::encode(&Membership { voters: all(voters), learners: all(learners), ..Membership::default() }).into()
}

/// After entry 1 of term 1.
pub(crate) fn append(payloads: impl IntoIterator<Item = (Kind, Bytes)>) -> Message {
    let entry = |(index, (kind, payload))| eraftpb::Entry { index, term: 2, ..to_raft(kind, payload) };
    let entries = (2..).zip(payloads).map(entry).collect();
    let msg_type = MessageType::MsgAppend;
    Message { msg_type, from: 2, to: 1, term: 2, index: 1, log_term: 1, commit: 1, entries, ..Message::default() }
}

pub(crate) fn append_of_every_kind(batch_bytes: usize) -> Message {
    append([
        (Kind::Noop, Bytes::new()),
        (Kind::Batch, batch(Offset(0), batch_bytes)),
        (Kind::Command, Bytes::from_static(b"do")),
        (Kind::Membership, members(&[1, 2, 3], &[4])),
        (Kind::Batch, batch(Offset(1), 10)),
    ])
}

/// For replica 1, without its length.
pub(crate) fn frame(topic: Topic, message: Message) -> Bytes {
    let (from, term) = (ReplicaId(message.from), Term(message.term));
    let label = Label { group: GROUP, from, from_slot: Slot(0), to: ReplicaId(1), term };
    let (envelope, batches) = Envelope::pack(label, topic, message);
    let mut outbox = Outbox::default();
    outbox.push(&Frame::Raft(envelope), &batches);
    split(&mut outbox.take()).remove(0)
}

/// `None` for a frame that holds no Raft message.
pub(crate) fn read(frame: Bytes) -> io::Result<Option<(Topic, Message)>> {
    let (Frame::Raft(envelope), batches) = open(frame)? else { return Ok(None) };
    Ok(Some((envelope.topic, envelope.unpack(batches)?)))
}

fn split(chunks: &mut VecDeque<Bytes>) -> Vec<Bytes> {
    let mut bytes = Bytes::from(Vec::from_iter(chunks.drain(..)).concat());
    std::iter::from_fn(|| bytes.try_get_u32().ok().map(|len| bytes.split_to(len as usize))).collect()
}

/// Answers pulses by itself.
#[derive(Default)]
pub(crate) struct Pipe {
    incoming: RefCell<VecDeque<Bytes>>,
    reader: AtomicWaker,
    written: RefCell<Vec<Bytes>>,
    pub(crate) is_closed: Cell<bool>,
}

impl Pipe {
    pub(crate) fn push(&self, frame: Bytes) {
        self.incoming.borrow_mut().push_back(frame);
        self.reader.wake();
    }

    pub(crate) fn close(&self) {
        self.is_closed.set(true);
        self.reader.wake();
    }
}

impl Channel for Pipe {
    fn poll_frame(&self, context: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        self.reader.register(context.waker());
        if self.is_closed.get() {
            return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
        }
        self.incoming.borrow_mut().pop_front().map_or(Poll::Pending, |frame| Poll::Ready(Ok(frame)))
    }

    fn partial_bytes(&self) -> usize {
        0
    }

    fn write<'a>(&'a self, chunks: &'a mut VecDeque<Bytes>) -> LocalBoxFuture<'a, io::Result<()>> {
        for frame in split(chunks) {
            match open(frame.clone()).unwrap() {
                (Frame::Pulse | Frame::Echo(_), _) => self.push(frame),
                _ => self.written.borrow_mut().push(frame),
            }
        }
        async { Ok(()) }.boxed_local()
    }
}

/// A connection apart from the links. What the replica writes to it is dropped.
#[derive(Clone, Default)]
pub(crate) struct Feed(pub(crate) Rc<Pipe>);

impl Channel for Feed {
    fn poll_frame(&self, context: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        self.0.poll_frame(context)
    }

    fn partial_bytes(&self) -> usize {
        0
    }

    fn write<'a>(&'a self, chunks: &'a mut VecDeque<Bytes>) -> LocalBoxFuture<'a, io::Result<()>> {
        chunks.clear();
        async { Ok(()) }.boxed_local()
    }
}

/// Fails if offsets do not rise from one entry to the next.
#[derive(Default)]
pub(crate) struct Reader {
    pub(crate) end: Cell<Offset>,
    next: Cell<LogIndex>,
    /// What the replica reads from any connection that it opens.
    pub(crate) answers: Feed,
}

impl Machine for Reader {
    fn apply(&self, entries: &[Entry]) -> io::Result<()> {
        for entry in entries {
            let follows_snapshot = self.next.replace(entry.index.next()) < entry.index;
            assert!(self.end.replace(entry.end_offset()) <= entry.offset || follows_snapshot);
        }
        Ok(())
    }

    fn on_lead(&self, _: Option<Term>) {}

    fn on_settled(&self, _: u32) {}

    fn save(&self) -> Vec<u8> {
        Vec::new()
    }

    fn restore(&self, _: &[u8]) -> io::Result<()> {
        Ok(())
    }
}

impl Courier for Reader {
    fn open_for(self: Rc<Self>, _: Remote, _: Cargo) -> LocalBoxFuture<'static, io::Result<Box<dyn Channel>>> {
        async move { Ok(Box::new(self.answers.clone()) as Box<dyn Channel>) }.boxed_local()
    }
}

pub(crate) struct Rig {
    pub(crate) group: Rc<Group<Sim>>,
    pub(crate) reader: Rc<Reader>,
    /// The links to replicas 2 and 3, and from them.
    pub(crate) outward: [Rc<Pipe>; 2],
    inward: RefCell<[Option<Rc<Pipe>>; 2]>,
    _folder: Folder<Sim>,
}

pub(crate) fn remote(id: u64) -> Remote {
    Remote { node: member(id).node, folder: member(id).folder, run: 1, shard: 0, shard_count: 1 }
}

impl Rig {
    /// With the log that is on the disk, if there is one.
    pub(crate) async fn new() -> Self {
        let mut folder = Folder::open("/data".as_ref(), NodeId(1), None).await.unwrap();
        let locations = folder.divide(1, &Limits::tiny()).await.unwrap();
        let (store, mut logs) = Store::open(&locations[0], Limits::tiny()).await.unwrap();
        let options = Options {
            link_bytes: 64 << 10,
            backlog_bytes: 1 << 20,
            catch_up_bytes_per_second: 100 << 20,
            scrub_bytes_per_second: 0,
            scrub_interval: Duration::ZERO,
            max_lag: Duration::from_secs(30),
            prefers_first_voter: true,
        };
        let (host, reader, placement) =
            (Host::new(vec![store.clone()], options), Rc::new(Reader::default()), placement(0, &[1, 2, 3]));
        let log = logs.pop().unwrap_or_else(|| crate::create_log(&store, "test".into(), &member(1), &placement));
        let group = Group::open(&host, log, member(1), placement).unwrap();
        group.start(&reader).unwrap();
        let outward = [2, 3].map(|id| {
            let (host, pipe) = (host.clone(), Rc::new(Pipe::default()));
            let end = pipe.clone();
            Sim::spawn(async move { panic!("{}", host.send_on(&*end, remote(id), false).await) });
            pipe
        });
        let courier = Rc::downgrade(&reader) as Weak<dyn Courier>;
        Sim::spawn(async move { panic!("{}", host.run(courier).await) });
        Sim::sleep(MOMENT).await;
        Self { group, reader, outward, inward: RefCell::default(), _folder: folder }
    }

    /// With both followers in sync.
    #[cfg(test)]
    pub(crate) async fn leading() -> Self {
        let rig = Self::new().await;
        while rig.group.in_sync_count() < 3 {
            rig.agree(&[2, 3]).await;
        }
        rig
    }

    /// Opens another if the last one has closed.
    pub(crate) fn link_from(&self, id: u64) -> Rc<Pipe> {
        let link = &mut self.inward.borrow_mut()[id as usize - 2];
        link.take_if(|pipe| pipe.is_closed.get());
        let open = || {
            let (host, pipe) = (self.group.host.clone(), Rc::new(Pipe::default()));
            let end = pipe.clone();
            Sim::spawn(async move {
                host.receive_on(&*end, remote(id), async |_| ()).await;
                end.close();
            });
            pipe
        };
        link.get_or_insert_with(open).clone()
    }

    pub(crate) fn tell(&self, topic: Topic, message: Message) {
        self.link_from(message.from).push(frame(topic, message));
    }

    /// Since the last call.
    pub(crate) fn sent_to(&self, id: u64) -> Vec<(Topic, Message)> {
        self.outward[id as usize - 2].written.take().into_iter().filter_map(|frame| read(frame).unwrap()).collect()
    }

    /// These replicas say yes to all that they were sent.
    pub(crate) async fn agree(&self, ids: &[u64]) {
        for (topic, asked) in ids.iter().flat_map(|id| self.sent_to(*id)).filter(|(_, asked)| ids.contains(&asked.to)) {
            let topic = match topic {
                Topic::PreVote => Topic::PreVoteAnswer,
                Topic::Vote => Topic::VoteAnswer,
                Topic::Append => Topic::AppendAnswer,
                Topic::Heartbeat => Topic::HeartbeatAnswer,
                _ => continue,
            };
            let index = asked.index + asked.entries.len() as u64;
            let (from, term, context) = (asked.to, asked.term, asked.context);
            self.tell(topic, Message { from, term, index, context, ..Message::default() });
        }
        Sim::sleep(MOMENT).await;
    }

    #[cfg(test)]
    pub(crate) fn propose(&self, offset: i64, bytes: usize) -> LogIndex {
        self.group.propose(Kind::Batch, batch(Offset(offset), bytes)).unwrap()
    }
}
