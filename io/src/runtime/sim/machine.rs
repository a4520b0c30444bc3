//! A scenario's handle on one machine: its process, its power, its clock and its disk.

use std::io;
use std::marker::PhantomData;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use futures_channel::oneshot;

use super::disk::Disk;
use super::folders::Folders;
use super::scheduler::Role;
use super::state::{self, MachineId, SCENARIO_MACHINE, State};

/// A machine runs one process at a time. Its disk outlives them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    pub(super) id: MachineId,
    stays_on_its_thread: PhantomData<Rc<()>>,
}

impl Machine {
    pub(super) fn new(id: MachineId) -> Self {
        Self { id, stays_on_its_thread: PhantomData }
    }

    pub fn name(&self) -> String {
        state::with(|state| state.network.hosts[self.id].name.clone())
    }

    /// The seed decides whether a world uses IPv4 or IPv6. Only a listener on `[::]` or on this address suits both.
    pub fn ip(&self) -> IpAddr {
        state::with(|state| state.network.hosts[self.id].ip)
    }

    pub fn set_resolvable(&self, resolvable: bool) {
        state::with(|state| state.network.hosts[self.id].is_resolvable = resolvable);
    }

    /// Moves the machine and its name to a new address. Connections that use the old one fall silent.
    pub fn change_address(&self) {
        state::with(|state| state.network.hosts.change_address(self.id));
    }

    /// Turns the power on, and starts a process whose first shard runs `main`. The process ends when that returns.
    pub fn boot<F: Future<Output = ()> + 'static>(&self, main: impl FnOnce() -> F + 'static) {
        assert!(!self.is_up(), "{} is running a process already", self.name());
        state::with(|state| {
            state.network.power_on(&mut state.clock, self.id);
            state.scheduler.start_shard(self.id, Role::ProcessMain, Some(Box::pin(async move { main().await })));
        });
    }

    /// Boots, and waits for the process to end. `None` if it was killed or lost power first.
    pub async fn run<F: Future<Output: 'static> + 'static>(
        &self,
        main: impl FnOnce() -> F + 'static,
    ) -> Option<F::Output> {
        let (reply, output) = oneshot::channel();
        self.boot(|| async move { drop(reply.send(main().await)) });
        output.await.ok()
    }

    /// Whether a process runs, frozen or not.
    pub fn is_up(&self) -> bool {
        state::with(|state| state.scheduler.has_shards(self.id))
    }

    /// Ends the process as `kill -9` does: its sockets close and its locks open. What it had not flushed can be read,
    /// but may still be lost to a power cut.
    pub fn kill(&self) {
        self.stop(State::end_process);
    }

    /// Ends the process and silences the machine until it boots again. Each unflushed write is lost, kept, or torn
    /// between sectors, and each unflushed change to a folder is lost or kept.
    pub fn cut_power(&self) {
        self.stop(State::cut_power);
    }

    fn stop(&self, how: fn(&mut State, MachineId)) {
        self.assert_may_fail();
        let caller_lives = state::with(|state| {
            how(state, self.id);
            state.scheduler.is_running(state.scheduler.current)
        });
        // A caller that has stopped its own machine may hold what the destructors need, so they wait for its turn to end.
        if caller_lives {
            state::drop_remains();
        }
    }

    /// Cuts the power while the `count`-th disk operation from now is in flight, where 1 (or 0) is the next. Another
    /// call replaces this one, and any power cut cancels it.
    pub fn cut_power_after_io(&self, count: u64) {
        self.assert_may_fail();
        self.with_disk(|disk| disk.power_cut_at = Some(disk.number_from_now(count)));
    }

    /// Fails the `count`-th disk operation from now, and that one only. A failed write may still land, unflushed.
    pub fn fail_io_after(&self, count: u64) {
        self.with_disk(|disk| disk.failure_at = Some(disk.number_from_now(count)));
    }

    /// Fails every operation in this folder, as a drive does that has died, or ends that.
    pub fn break_drive(&self, folder: impl AsRef<Path>, is_broken: bool) {
        let folder = folder.as_ref();
        self.with_disk(|disk| if is_broken { disk.broken.insert(folder.into()) } else { disk.broken.remove(folder) });
    }

    /// How many operations on files and folders the machine has ever started, reads included.
    pub fn io_count(&self) -> u64 {
        self.with_disk(|disk| disk.started)
    }

    /// How many files the process holds open, deleted ones included.
    pub fn open_file_count(&self) -> usize {
        self.with_disk(|disk| Rc::strong_count(&disk.folders.handles) - 1)
    }

    /// Stops or continues the process as SIGSTOP and SIGCONT do. The kernel goes on serving its sockets and its disk.
    pub fn freeze(&self, frozen: bool) {
        self.assert_may_fail();
        state::with(|state| state.scheduler.freeze(self.id, frozen));
    }

    /// Adds `delay` to each disk operation, those in flight too.
    pub fn set_disk_delay(&self, delay: Duration) {
        state::with(|state| state.machines[self.id].disk.set_delay(&mut state.clock, delay));
    }

    /// Gives the disk the size that leaves this much free, or with `None` no end.
    pub fn leave_free(&self, bytes: Option<u64>) {
        self.with_disk(|disk| disk.capacity = bytes.map(|bytes| disk.used_bytes() + bytes));
    }

    /// Moves the wall clock. The monotonic one is not affected.
    pub fn jump_clock(&self, ms: i64) {
        state::with(|state| state.machines[self.id].clock_jumps_ms += ms);
    }

    /// Swaps the disk for an empty one.
    pub fn wipe(&self) {
        self.with_disk(|disk| disk.folders = Folders::default());
    }

    /// The absolute path of every file, sorted. The working folder of a process is the root.
    pub fn files(&self) -> Vec<PathBuf> {
        self.with_disk(|disk| disk.folders.files().into_iter().map(|(path, _)| path).collect())
    }

    /// All of a file, as a process would read it now.
    pub fn read(&self, path: impl AsRef<Path>) -> Vec<u8> {
        self.on_path(path.as_ref(), |folders, path| Ok(folders.file(path)?.borrow().read(0, usize::MAX)))
    }

    /// Changes bytes on the disk itself, at any position. A missing file is made, with its folders.
    pub fn overwrite(&self, path: impl AsRef<Path>, position: u64, bytes: &[u8]) {
        self.on_path(path.as_ref(), Folders::plant).borrow_mut().overwrite(position, bytes);
    }

    /// Removes a file or a folder from the disk itself.
    pub fn delete(&self, path: impl AsRef<Path>) {
        self.on_path(path.as_ref(), Folders::erase);
    }

    fn with_disk<T>(&self, work: impl FnOnce(&mut Disk) -> T) -> T {
        state::with(|state| work(&mut state.machines[self.id].disk))
    }

    fn on_path<T>(&self, path: &Path, work: impl FnOnce(&mut Folders, &Path) -> io::Result<T>) -> T {
        let outcome = self.with_disk(|disk| work(&mut disk.folders, path));
        outcome.unwrap_or_else(|error| panic!("{} on {}: {error}", path.display(), self.name()))
    }

    fn assert_may_fail(&self) {
        assert_ne!(self.id, SCENARIO_MACHINE, "the scenario's own machine never fails");
    }
}
