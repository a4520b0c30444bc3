//! The runtime that serves users: a thread for each shard, and direct I/O.
//!
//! It has two backends, `uring` and `epoll`. They differ only in how a shard waits for descriptors and how it calls on
//! open files. They are one type, so that the broker above them is compiled once.

mod epoll;
mod file;
mod folders;
mod helpers;
mod removal;
mod shard;
mod socket;
mod tasks;
mod timers;
mod uring;
mod watched;

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fs, io, thread};

use futures_channel::oneshot;
use quoll_core::settings::RuntimeChoice;

use self::helpers::{FILE_WORK, LOOK_UPS, REMOVALS};
use super::{Instant, Load, OpenMode, Runtime};
use crate::host;

/// As much as the main thread usually has, so that what runs on one shard runs on all. Unused pages cost nothing.
const SHARD_STACK_BYTES: usize = 8 << 20;

/// The real machine.
#[derive(Clone, Copy, Debug)]
pub struct Native;

impl Native {
    /// Makes the calling thread a shard, pinned to `cpu` if there is one, until `main` returns. The shard's other
    /// tasks are then dropped. It uses io_uring, or epoll where that is refused.
    ///
    /// A thread that is started from a pinned shard inherits its CPU, so start long-lived threads before this call.
    /// An error is one line that says what to change.
    pub fn run<F: Future>(cpu: Option<usize>, main: impl FnOnce() -> F) -> io::Result<F::Output> {
        Self::run_with(RuntimeChoice::Auto, cpu, main)
    }

    /// As [`Native::run`], on the backend of the caller's choice. The shards that this one starts use the same.
    pub fn run_with<F: Future>(
        choice: RuntimeChoice,
        cpu: Option<usize>,
        main: impl FnOnce() -> F,
    ) -> io::Result<F::Output> {
        let (executor, refusal) = match (choice != RuntimeChoice::Epoll).then(uring::executor).transpose() {
            Ok(executor) => (executor, None),
            Err(refusal) if choice == RuntimeChoice::Auto => (None, Some(refusal.to_string())),
            Err(refusal) => {
                let message = format!("{refusal}, or set quoll.runtime=auto to fall back to epoll");
                return Err(io::Error::new(refusal.kind(), message));
            }
        };
        let _pinned = cpu.map(Pinned::to).transpose()?;
        let outcome = match executor {
            Some(executor) => executor.run(shard::run_on_io_uring(choice, main)),
            None => shard::run_on_epoll(refusal, main),
        };
        outcome.map(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    /// The calling shard's: `io_uring` or `epoll`.
    pub fn backend() -> &'static str {
        shard::with(|shard| match shard.reactor {
            shard::Reactor::IoUring(_) => "io_uring",
            shard::Reactor::Epoll(_) => "epoll",
        })
    }

    /// If the calling shard has fallen back to epoll, one line that says why, and how to get io_uring.
    pub fn refusal() -> Option<String> {
        shard::with(|shard| shard.refusal.clone())
    }
}

impl Runtime for Native {
    type File = file::DirectFile;
    type Stream = socket::TcpStream;
    type Listener = socket::TcpListener;
    type Socket = socket2::Socket;
    type Lock = folders::Lock;

    fn now() -> Instant {
        timers::now()
    }

    fn wall_clock_ms() -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |span| span.as_millis() as i64)
    }

    fn sleep_until(deadline: Instant) -> impl Future<Output = ()> + Unpin + 'static {
        timers::Sleep::until(deadline)
    }

    fn random() -> u64 {
        rand::random()
    }

    fn spawn(task: impl Future<Output = ()> + 'static) {
        shard::with(|shard| shard.tasks.spawn(Box::pin(task), tasks::AtShardEnd::Drop));
    }

    async fn yield_now() {
        tasks::yield_now().await;
    }

    async fn yield_if_needed() {
        if shard::with(shard::Shard::slice_is_over) {
            tasks::yield_now().await;
        }
    }

    async fn start_shard<F: Future<Output = ()> + 'static>(
        name: String,
        cpu: Option<usize>,
        main: impl FnOnce() -> F + Send + 'static,
    ) -> io::Result<()> {
        let (report, started) = oneshot::channel();
        let choice = shard::with(|shard| shard.choice);
        thread::Builder::new().name(name.clone()).stack_size(SHARD_STACK_BYTES).spawn(move || {
            let mut report = Some(report);
            let mut tell = |outcome| report.take().map(|report| report.send(outcome));
            let ran = host::pin_thread(None).and_then(|()| {
                Self::run_with(choice, cpu, || {
                    // Locked memory can run out after the first few rings.
                    if let Some(refusal) = Self::refusal() {
                        tracing::warn!("{name} falls back to the slower epoll; {refusal}");
                    }
                    tell(Ok(()));
                    main()
                })
            });
            tell(ran);
        })?;
        started.await.map_err(|_| io::Error::other("a shard panicked while it started"))?
    }

    async fn unblock<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
        helpers::CALLS.run(|| Ok(call())).await
    }

    async fn open(path: &Path, mode: OpenMode) -> io::Result<Self::File> {
        file::DirectFile::open(path, mode).await
    }

    async fn create_dir(path: &Path) -> io::Result<()> {
        FILE_WORK.run_on(path, folders::create).await
    }

    async fn list_dir(path: &Path) -> io::Result<Vec<String>> {
        FILE_WORK.run_on(path, folders::list).await
    }

    async fn sync_dir(path: &Path) -> io::Result<()> {
        FILE_WORK.run_on(path, folders::sync).await
    }

    async fn rename(from: &Path, to: &Path) -> io::Result<()> {
        let to = to.to_owned();
        FILE_WORK.run_on(from, |from| fs::rename(from, to)).await
    }

    async fn remove_file(path: &Path) -> io::Result<()> {
        REMOVALS.run_on(path, removal::remove_file).await
    }

    async fn remove_dir(path: &Path) -> io::Result<()> {
        REMOVALS.run_on(path, removal::remove_dir).await
    }

    async fn lock_dir(path: &Path) -> io::Result<Self::Lock> {
        FILE_WORK.run_on(path, folders::lock).await
    }

    async fn disk_space(path: &Path) -> io::Result<(u64, u64)> {
        FILE_WORK.run_on(path, folders::space).await
    }

    async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        if let Ok(address) = host.parse::<IpAddr>() {
            return Ok(vec![SocketAddr::new(address, port)]);
        }
        let name = (host.to_owned(), port);
        let addresses: Vec<_> = LOOK_UPS.run(move || name.to_socket_addrs()).await?.collect();
        if addresses.is_empty() {
            return Err(io::Error::new(io::ErrorKind::NotFound, "the name has no address"));
        }
        Ok(addresses)
    }

    fn listen(address: SocketAddr) -> io::Result<Self::Listener> {
        socket::TcpListener::bind(address)
    }

    async fn connect(address: SocketAddr) -> io::Result<Self::Stream> {
        socket::TcpStream::connect(address).await
    }

    fn attach(socket: Self::Socket) -> Self::Stream {
        socket::TcpStream::attach(socket)
    }

    fn load() -> Load {
        shard::with(shard::Shard::load)
    }
}

/// Keeps the calling thread on one CPU until it is dropped.
struct Pinned(());

impl Pinned {
    fn to(cpu: usize) -> io::Result<Self> {
        host::pin_thread(Some(cpu)).map(|()| Self(()))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // A thread that cannot be freed still works.
        let _ = host::pin_thread(None);
    }
}
