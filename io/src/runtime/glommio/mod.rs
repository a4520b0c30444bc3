//! The runtime that serves users: a thread and a glommio executor for each shard, with io_uring and direct I/O.
//!
//! Only this module names the glommio crate. Each of its files guards against the faults of the part that it wraps.

mod file;
mod folders;
mod helpers;
mod readiness;
mod removal;
mod shard;
mod socket;
mod startup;
mod tasks;
mod timers;

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fs, io, thread};

use futures_channel::oneshot;
use glommio::GlommioError;

use self::helpers::{FILE_WORK, LOOK_UPS, REMOVALS};
use super::{Instant, OpenMode, Runtime};

/// As much as the main thread usually has, so that what runs on one shard runs on all. Unused pages cost nothing.
const SHARD_STACK_BYTES: usize = 8 << 20;

/// The real machine.
#[derive(Clone, Copy, Debug)]
pub struct Glommio;

impl Glommio {
    /// Makes the calling thread a shard, pinned to `cpu` if there is one, until `main` returns. The shard's other
    /// tasks are then dropped.
    ///
    /// A thread that is started from a pinned shard inherits its CPU, so start long-lived threads before this call.
    /// An error is one line that says what to change.
    pub fn run<F: Future>(cpu: Option<usize>, main: impl FnOnce() -> F) -> io::Result<F::Output> {
        let executor = startup::executor()?;
        let _pinned = cpu.map(startup::Pinned::to).transpose()?;
        executor.run(shard::run(main)).map(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}

impl Runtime for Glommio {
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
        thread::Builder::new().name(name).stack_size(SHARD_STACK_BYTES).spawn(move || {
            let mut report = Some(report);
            let mut tell = |outcome| report.take().map(|report| report.send(outcome));
            let ran = crate::host::pin_thread(None).and_then(|()| {
                Self::run(cpu, || {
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
}

/// The system's own error. Glommio's conversion would turn its number into text.
fn os_error(error: GlommioError<()>) -> io::Error {
    match error {
        GlommioError::IoError(source) | GlommioError::EnhancedIoError { source, .. } => source,
        other => other.into(),
    }
}
