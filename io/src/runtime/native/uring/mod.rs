//! The backend that is preferred: a glommio executor for each shard, with sockets and files on io_uring.
//!
//! Only this module names the glommio crate. Each of its files guards against the faults of the part that it wraps.

mod file;
mod readiness;
mod startup;

use std::cell::OnceCell;
use std::io;
use std::os::fd::OwnedFd;
use std::task::Context;

use glommio::GlommioError;
use glommio::io::DmaFile;
use rustix::event::{EventfdFlags, eventfd};

pub(super) use self::file::{Buffer, File};
pub(super) use self::readiness::Source;
pub(super) use self::startup::executor;
use super::watched::Direction;

/// What a shard keeps beside glommio's own reactor.
pub(super) struct Reactor {
    blank_file: OnceCell<DmaFile>,
    always_writable: Source<OwnedFd>,
}

impl Reactor {
    /// Must be called inside the executor.
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { blank_file: OnceCell::new(), always_writable: Source::new(eventfd(0, EventfdFlags::CLOEXEC)?) })
    }

    /// Glommio turns its reactor only once its task waits. This wait brings the task straight back.
    pub(super) fn wake_after_turn(&self, context: &mut Context<'_>) {
        while self.always_writable.poll(context, Direction::Write).is_ready() {}
    }
}

/// The system's own error. Glommio's conversion would turn its number into text.
fn os_error(error: GlommioError<()>) -> io::Error {
    match error {
        GlommioError::IoError(source) | GlommioError::EnhancedIoError { source, .. } => source,
        other => other.into(),
    }
}
