//! A machine's disk operations while they are in flight, and the faults that are planned for them.
//!
//! As on a real machine, operations finish in any order, and finish even if their caller has stopped waiting.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_channel::oneshot::{Receiver, channel};

use super::clock::{Clock, Event};
use super::contents::{Blocks, Inode};
use super::dice::Dice;
use super::folders::Folders;
use super::state::MachineId;
use crate::runtime::Instant;

struct Operation {
    /// When it would finish on a disk without a delay.
    due: Instant,
    write: Option<(Inode, Blocks)>,
    finish: Box<dyn FnOnce(&mut Folders)>,
}

pub(super) struct Disk {
    pub(super) folders: Folders,
    /// Operations are numbered from 1, so this is also the number of the latest.
    pub(super) started: u64,
    pub(super) power_cut_at: Option<u64>,
    pub(super) failure_at: Option<u64>,
    /// Every operation in these folders fails.
    pub(super) broken: BTreeSet<PathBuf>,
    /// Without one, the disk never fills.
    pub(super) capacity: Option<u64>,
    machine: MachineId,
    delay: Duration,
    in_flight: BTreeMap<u64, Operation>,
}

fn failure() -> io::Error {
    io::Error::from_raw_os_error(libc::EIO)
}

impl Disk {
    pub(super) fn new(machine: MachineId) -> Self {
        Self {
            folders: Folders::default(),
            started: 0,
            power_cut_at: None,
            failure_at: None,
            broken: BTreeSet::new(),
            capacity: None,
            machine,
            delay: Duration::ZERO,
            in_flight: BTreeMap::new(),
        }
    }

    pub(super) fn number_from_now(&self, count: u64) -> u64 {
        self.started.saturating_add(count.max(1))
    }

    pub(super) fn used_bytes(&self) -> u64 {
        self.folders.files().iter().map(|(_, inode)| inode.borrow().len()).sum()
    }

    /// Its size, and what is free.
    pub(super) fn space(&self) -> Option<(u64, u64)> {
        self.capacity.map(|capacity| (capacity, capacity.saturating_sub(self.used_bytes())))
    }

    fn next_fails(&self, path: &Path) -> bool {
        self.failure_at == Some(self.started + 1) || self.broken.iter().any(|folder| path.starts_with(folder))
    }

    /// Starts an operation other than a write. It takes effect either as it starts or as it finishes.
    pub(super) fn start<T: 'static>(
        &mut self,
        clock: &mut Clock,
        path: &Path,
        effect: impl FnOnce(&mut Folders) -> io::Result<T> + 'static,
    ) -> Receiver<io::Result<T>> {
        if self.next_fails(path) {
            self.submit(clock, None, |_| Err(failure()))
        } else if self.delay.is_zero() && clock.dice.one_in(2) {
            let outcome = effect(&mut self.folders);
            self.submit(clock, None, |_| outcome)
        } else {
            self.submit(clock, None, effect)
        }
    }

    /// Starts a write. Reads see it only once it has finished, or its process has ended.
    pub(super) fn start_write(
        &mut self,
        clock: &mut Clock,
        path: &Path,
        inode: Inode,
        blocks: Blocks,
    ) -> Receiver<io::Result<()>> {
        if !self.next_fails(path) {
            return self.submit(clock, Some((inode, blocks)), |_| Ok(()));
        }
        if clock.dice.one_in(2) {
            inode.borrow_mut().write_unflushed(blocks);
        }
        self.submit(clock, None, |_| Err(failure()))
    }

    fn submit<T: 'static>(
        &mut self,
        clock: &mut Clock,
        write: Option<(Inode, Blocks)>,
        outcome: impl FnOnce(&mut Folders) -> T + 'static,
    ) -> Receiver<T> {
        self.started += 1;
        if self.power_cut_at == Some(self.started) {
            clock.schedule(clock.now(), Event::CutPower(self.machine));
        }
        let (reply, receiver) = channel();
        let due = clock.now() + clock.dice.latency();
        let finish = Box::new(move |folders: &mut Folders| drop(reply.send(outcome(folders))));
        self.in_flight.insert(self.started, Operation { due, write, finish });
        clock.schedule(due + self.delay, Event::FinishIo(self.machine, self.started));
        receiver
    }

    pub(super) fn finish(&mut self, clock: &Clock, number: u64) {
        let is_due = |_: &u64, operation: &mut Operation| operation.due + self.delay <= clock.now();
        let Some((_, operation)) = self.in_flight.extract_if(number..=number, is_due).next() else { return };
        if let Some((inode, blocks)) = operation.write {
            inode.borrow_mut().write(blocks);
        }
        (operation.finish)(&mut self.folders);
    }

    pub(super) fn set_delay(&mut self, clock: &mut Clock, delay: Duration) {
        self.delay = delay;
        for (&number, operation) in &self.in_flight {
            clock.schedule(operation.due + delay, Event::FinishIo(self.machine, number));
        }
    }

    pub(super) fn end_process(&mut self) {
        self.folders.unlock_all();
        for (inode, blocks) in std::mem::take(&mut self.in_flight).into_values().filter_map(|operation| operation.write)
        {
            inode.borrow_mut().write_unflushed(blocks);
        }
    }

    /// Call once the process has ended.
    pub(super) fn cut_power(&mut self, dice: &mut Dice) {
        self.power_cut_at = None;
        self.folders.cut_power(dice);
    }
}
