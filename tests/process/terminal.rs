//! A command on a pseudo-terminal of its own.

use std::fs::File;
use std::io::{Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::ptr::{null, null_mut};

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::{ioctl_tiocsctty, setsid};

use crate::node::wait_for;

pub(crate) struct Terminal {
    user: File,
    child: Child,
    shown: Vec<u8>,
}

impl Terminal {
    pub(crate) fn run(mut command: Command) -> Self {
        let (mut user, mut program) = (0, 0);
        // SAFETY: the pointers are valid or null, and a success gives two descriptors that nothing else owns.
        let (user, program) = unsafe {
            assert_eq!(libc::openpty(&mut user, &mut program, null_mut(), null(), null()), 0);
            (File::from_raw_fd(user), File::from_raw_fd(program))
        };
        fcntl_setfl(&user, OFlags::NONBLOCK).unwrap();
        let end = || program.try_clone().unwrap();
        command.stdin(end()).stdout(end()).stderr(end());
        // SAFETY: the closure makes two system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(move || Ok(setsid().and_then(|_| ioctl_tiocsctty(&program))?)) };
        Self { user, child: command.spawn().unwrap(), shown: Vec::new() }
    }

    pub(crate) fn await_text(&mut self, text: &str) {
        wait_for(&format!("{text:?} on the terminal"), || self.shown().contains(text).then_some(()));
    }

    pub(crate) fn echoes(&self) -> bool {
        let mut modes = MaybeUninit::uninit();
        // SAFETY: a success fills `modes`.
        unsafe {
            assert_eq!(libc::tcgetattr(self.user.as_raw_fd(), modes.as_mut_ptr()), 0);
            modes.assume_init().c_lflag & libc::ECHO != 0
        }
    }

    pub(crate) fn type_line(&mut self, line: &str) {
        writeln!(self.user, "{line}").unwrap();
    }

    /// Whether the command has succeeded, and all that was shown.
    pub(crate) fn finish(mut self) -> (bool, String) {
        (wait_for("the command to end", || self.child.try_wait().unwrap()).success(), self.shown())
    }

    fn shown(&mut self) -> String {
        // It always ends in an error: there is no more yet, or the command has ended.
        self.user.read_to_end(&mut self.shown).ok();
        String::from_utf8_lossy(&self.shown).into_owned()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
