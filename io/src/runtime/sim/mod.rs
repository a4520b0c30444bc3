//! The simulated runtime: whole clusters of the real code in one thread, with time, disks and a network that a seed
//! decides. The same seed gives the same run, as long as the code takes nothing from outside [`Runtime`].
//!
//! ```
//! use std::time::Duration;
//!
//! use quoll_io::runtime::Runtime;
//! use quoll_io::runtime::sim::{Sim, World};
//!
//! World::run(7, async |world| {
//!     let node = world.machine("node");
//!     node.boot(|| Sim::sleep(Duration::from_secs(60)));
//!     Sim::sleep(Duration::from_secs(59)).await;
//!     assert!(node.is_up());
//!     node.cut_power();
//!     assert!(!node.is_up());
//! });
//! ```

mod clock;
mod connection;
mod contents;
mod dice;
mod disk;
mod file;
mod folders;
mod hosts;
mod machine;
mod network;
mod scheduler;
mod socket;
mod state;
mod world;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use self::file::on_path;
use self::folders::Folders;
pub use self::machine::Machine;
use self::scheduler::Role;
pub use self::world::World;
use super::{Instant, OpenMode, Runtime, requeue};

/// What every wall clock shows when a world begins.
const WALL_CLOCK_START_MS: i64 = 1_800_000_000_000;

const MAX_LOOK_UP: Duration = Duration::from_millis(1);

/// The simulated machine whose task calls. It works inside [`World::run`] only.
#[derive(Clone, Copy, Debug)]
pub struct Sim;

impl Runtime for Sim {
    type File = file::SimFile;
    type Stream = socket::SimStream;
    type Listener = socket::SimListener;
    type Socket = socket::SimSocket;
    type Lock = Rc<folders::Lock>;

    fn now() -> Instant {
        state::with(|state| state.clock.now())
    }

    fn wall_clock_ms() -> i64 {
        let jumped_ms = state::with(|state| state.machines[state.scheduler.current.machine].clock_jumps_ms);
        WALL_CLOCK_START_MS + Self::now().0.as_millis() as i64 + jumped_ms
    }

    fn sleep_until(deadline: Instant) -> impl Future<Output = ()> + Unpin + 'static {
        clock::Sleep::until(deadline)
    }

    fn random() -> u64 {
        state::with(|state| state.clock.dice.roll())
    }

    fn has_planted(bug: super::Bug) -> bool {
        state::with(|state| state.planted == Some(bug))
    }

    fn spawn(task: impl Future<Output = ()> + 'static) {
        state::with(|state| state.scheduler.spawn(Box::pin(task)));
    }

    async fn yield_now() {
        requeue().await;
    }

    async fn yield_if_needed() {
        if state::with(|state| state.clock.dice.one_in(4)) {
            requeue().await;
        }
    }

    async fn start_shard<F: Future<Output = ()> + 'static>(
        _name: String,
        _cpu: Option<usize>,
        main: impl FnOnce() -> F + Send + 'static,
    ) -> io::Result<()> {
        // A task of a process that has been killed gets no further than this.
        requeue().await;
        state::with(|state| {
            let machine = state.scheduler.current.machine;
            state.scheduler.start_shard(machine, Role::ShardMain, Some(Box::pin(async move { main().await })));
        });
        requeue().await;
        Ok(())
    }

    async fn unblock<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
        Ok(call())
    }

    async fn open(path: &Path, mode: OpenMode) -> io::Result<Self::File> {
        on_path(path, move |folders, path| {
            Ok(file::SimFile {
                path: path.to_owned(),
                inode: folders.open(path, mode)?,
                _handle: folders.handles.clone(),
            })
        })
        .await
    }

    async fn create_dir(path: &Path) -> io::Result<()> {
        let is_full = file::space().is_some_and(|(_, free)| free == 0);
        let create = move |folders: &mut Folders, path: &Path| match folders.list(path) {
            Err(_) if is_full => Err(io::Error::from_raw_os_error(libc::ENOSPC)),
            _ => folders.create_dir(path),
        };
        on_path(path, create).await
    }

    async fn list_dir(path: &Path) -> io::Result<Vec<String>> {
        on_path(path, |folders, path| folders.list(path)).await
    }

    async fn sync_dir(path: &Path) -> io::Result<()> {
        on_path(path, Folders::sync).await
    }

    async fn rename(from: &Path, to: &Path) -> io::Result<()> {
        let to = to.to_owned();
        on_path(from, move |folders, from| folders.rename(from, &to)).await
    }

    async fn remove_file(path: &Path) -> io::Result<()> {
        on_path(path, Folders::remove_file).await
    }

    async fn remove_dir(path: &Path) -> io::Result<()> {
        on_path(path, Folders::remove_dir).await
    }

    async fn lock_dir(path: &Path) -> io::Result<Self::Lock> {
        on_path(path, Folders::lock).await
    }

    /// A simulated disk has no size until it is given one.
    async fn disk_space(_: &Path) -> io::Result<(u64, u64)> {
        file::space().ok_or(io::ErrorKind::Unsupported.into())
    }

    async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        if let Ok(address) = host.parse::<IpAddr>() {
            return Ok(vec![SocketAddr::new(address, port)]);
        }
        Self::sleep(state::with(|state| state.clock.dice.span_up_to(MAX_LOOK_UP))).await;
        let address = state::with(|state| state.network.hosts.resolve(host));
        let address = address.ok_or_else(|| io::Error::other("the name is not known"))?;
        Ok(vec![SocketAddr::new(address, port)])
    }

    fn listen(address: SocketAddr) -> io::Result<Self::Listener> {
        socket::SimListener::bind(address)
    }

    async fn connect(address: SocketAddr) -> io::Result<Self::Stream> {
        socket::SimStream::connect(address).await
    }

    fn attach(socket: Self::Socket) -> Self::Stream {
        socket::SimStream::attach(socket)
    }
}
