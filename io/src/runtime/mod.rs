//! The seam between the broker and the machine.
//!
//! Everything above this module reaches the clock, randomness, files, sockets and other cores through [`Runtime`], so
//! the same code runs on real hardware and, from a seed, in a simulated world.

// Futures never leave their shard, so no caller can want a `Send` bound on them.
#![allow(async_fn_in_trait)]

mod native;
#[cfg(feature = "sim")]
pub mod sim;

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::ops::{Add, Sub};
use std::path::Path;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::future::{Either, select};

pub use self::native::Native;

/// Direct I/O wants positions and lengths in multiples of this.
pub const BLOCK_BYTES: usize = 4096;

/// A point on the monotonic clock, which all shards of a process share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(Duration);

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span))
    }
}

impl Sub for Instant {
    type Output = Duration;

    /// Zero if `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

/// One machine, as seen from the shard that calls. All functions must be called on a shard.
pub trait Runtime: Sized + 'static {
    type File: File;
    type Stream: Stream<Socket = Self::Socket>;
    type Listener: Listener<Socket = Self::Socket>;
    /// A connection that no shard has attached yet, so it can be sent to any of them. Dropping it closes it.
    type Socket: Send + 'static;
    /// Holds a lock until it is dropped or the process ends.
    type Lock: 'static;

    fn now() -> Instant;
    /// Milliseconds since 1970. May jump either way.
    fn wall_clock_ms() -> i64;
    /// Cheap to create and to drop unfinished.
    fn sleep_until(deadline: Instant) -> impl Future<Output = ()> + Unpin + 'static;
    /// Unpredictable, except in a simulation.
    fn random() -> u64;

    /// Runs `task` on this shard until it returns or the shard ends.
    fn spawn(task: impl Future<Output = ()> + 'static);
    /// Lets the tasks that are ready run first.
    async fn yield_now();
    /// Yields only if this task has had the core for long. Every long loop calls it.
    async fn yield_if_needed();
    /// Starts another shard, which ends when `main` returns. Wakers work across shards.
    async fn start_shard<F: Future<Output = ()> + 'static>(
        name: String,
        cpu: Option<usize>,
        main: impl FnOnce() -> F + Send + 'static,
    ) -> io::Result<()>;

    /// Runs a call that blocks, or computes for long, off the shard.
    async fn unblock<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> io::Result<T>;

    async fn open(path: &Path, mode: OpenMode) -> io::Result<Self::File>;
    /// Creates the folder and its missing parents, durably.
    async fn create_dir(path: &Path) -> io::Result<()>;
    /// The names in a folder, sorted.
    async fn list_dir(path: &Path) -> io::Result<Vec<String>>;
    /// Makes the files created, renamed or removed in this folder so far survive a power cut.
    async fn sync_dir(path: &Path) -> io::Result<()>;
    /// Replaces `to` atomically.
    async fn rename(from: &Path, to: &Path) -> io::Result<()>;
    async fn remove_file(path: &Path) -> io::Result<()>;
    /// Removes a folder with all that it holds.
    async fn remove_dir(path: &Path) -> io::Result<()>;
    /// Locks a folder without changing it. Fails with `WouldBlock` if it is locked already.
    async fn lock_dir(path: &Path) -> io::Result<Self::Lock>;
    /// The size of a folder's file system, and how much of it this process could still fill, in bytes.
    async fn disk_space(path: &Path) -> io::Result<(u64, u64)>;

    /// Looks a name or a literal address up afresh, off the shard. Never returns an empty list.
    async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>>;
    /// Fails with `AddrInUse` if anything else listens there. The unspecified IPv6 address takes IPv4 too.
    fn listen(address: SocketAddr) -> io::Result<Self::Listener>;
    async fn connect(address: SocketAddr) -> io::Result<Self::Stream>;
    fn attach(socket: Self::Socket) -> Self::Stream;

    /// What the calling shard has done since it started. A simulation's tasks take no time.
    fn load() -> Load {
        Load::default()
    }

    /// Only a simulation ever says yes, to show that its checks would catch the bug.
    fn has_planted(_: Bug) -> bool {
        false
    }

    fn sleep(span: Duration) -> impl Future<Output = ()> + Unpin + 'static {
        Self::sleep_until(Self::now() + span)
    }

    /// `None` if the deadline comes first. Work that is ready wins over a deadline that has passed.
    async fn before<T>(deadline: Instant, work: impl Future<Output = T>) -> Option<T> {
        match select(pin!(work), Self::sleep_until(deadline)).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// The time spent running tasks.
    pub busy: Duration,
    /// How often its tasks kept the shard from looking for I/O for longer than [`Load::STALL`].
    pub stalls: u64,
}

impl Load {
    pub const STALL: Duration = Duration::from_millis(20);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    /// A replica counts a write as durable as soon as it has begun it.
    AcknowledgeUnflushed,
    /// A replica that restarts no longer knows whom it voted for.
    ForgetVotes,
    /// The last stable offset is one past the start of the oldest open transaction.
    StableOffsetOffByOne,
}

/// Files are always opened for both reading and writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenMode {
    Existing,
    /// Creates the file, or empties it if it is there. Its name is durable only after [`Runtime::sync_dir`].
    Create,
}

/// A file that bypasses the page cache where the file system allows. Dropping it closes it.
pub trait File: 'static {
    /// Block-aligned memory. Its first contents are unspecified.
    type Buffer: AsMut<[u8]>;

    /// `len` is a non-zero multiple of [`BLOCK_BYTES`].
    fn buffer(&self, len: usize) -> Self::Buffer;
    /// Writes all of `buffer` at a block boundary. Once this returns `Ok`, the bytes survive a power cut.
    async fn write_at(&self, buffer: Self::Buffer, position: u64) -> io::Result<()>;
    /// Reads at any position. The result is short only at the end of the file.
    async fn read_at(&self, position: u64, len: usize) -> io::Result<Bytes>;
    /// Makes durable what an earlier process wrote, but did not live to see flushed.
    async fn sync(&self) -> io::Result<()>;
    /// Grows the file to at least `len` bytes and reserves their space, where the file system can.
    async fn allocate(&self, len: u64) -> io::Result<()>;
    async fn size(&self) -> io::Result<u64>;
    /// False where the file system has no direct I/O, and flushed writes go through the page cache instead.
    fn is_direct(&self) -> bool;
}

pub trait Listener: 'static {
    type Socket;

    fn local_addr(&self) -> SocketAddr;
    /// The connection and its peer's address. One task may wait at a time. Dropping the future loses no connection.
    async fn accept(&self) -> io::Result<(Self::Socket, SocketAddr)>;
}

/// A TCP connection without Nagle's delay. One task may read while another writes. Dropping it closes it.
pub trait Stream: 'static {
    type Socket;

    /// Appends to the spare capacity of `buffer`, which must have some. Zero means that the peer has closed.
    fn poll_read(&self, context: &mut Context<'_>, buffer: &mut BytesMut) -> Poll<io::Result<usize>>;
    fn poll_write(&self, context: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>>;
    /// Whether this much can be read without waiting. If not, the socket is given room for it.
    fn has_received(&self, bytes: usize) -> bool;
    /// How much of what was written has yet to reach the peer.
    fn undelivered_bytes(&self) -> usize;
    /// Closes both directions, which ends reads and writes that wait.
    fn shutdown(&self);
    /// Gives the connection up, with its unread bytes, for another shard to attach.
    fn detach(self) -> Self::Socket;
}

/// Sends the calling task to the back of its shard's queue.
async fn requeue() {
    let mut queued = false;
    poll_fn(|context| {
        if std::mem::replace(&mut queued, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

fn assert_whole_blocks(len: usize) {
    assert!(len > 0 && len.is_multiple_of(BLOCK_BYTES), "a buffer of {len} bytes is not whole blocks");
}

fn assert_block_boundary(position: u64) {
    assert!(position.is_multiple_of(BLOCK_BYTES as u64), "a write at {position} is not at a block boundary");
}
