//! The values that kernel settings had before they were first tuned.
//!
//! The first line names the boot, and each other has a path, a tab and a value. A reboot resets the settings and may
//! renumber devices and interrupts, so a record of another boot counts as empty. That is also why it is never flushed.
//!
//! Root writes what the record says, so it is believed only if nobody else can have written it. `script.sh` keeps the
//! same record by the same rules.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;

use rustix::process::geteuid;

use crate::root::Root;

/// Not in the service's own folder, which its user can write.
const FOLDER: &str = "var/lib/quoll-tune";
pub(crate) const FILE: &str = "var/lib/quoll-tune/originals";
const BOOT_ID: &str = "proc/sys/kernel/random/boot_id";
const KERNEL_FOLDERS: [&str; 3] = ["sys/", "proc/sys/", "proc/irq/"];
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// Keeps other runs waiting for as long as it lives.
pub(crate) struct Record<'a> {
    root: &'a Root,
    /// Paths and values, oldest first.
    pub(crate) originals: Vec<(String, String)>,
    _lock: File,
}

impl<'a> Record<'a> {
    pub(crate) fn open(root: &'a Root) -> io::Result<Self> {
        Self::lock_and_read(root).map_err(|error| {
            let remedy = if error.kind() == io::ErrorKind::PermissionDenied { "; run this as root" } else { "" };
            io::Error::other(format!("cannot use the old values in {:?}: {error}{remedy}", root.folder().join(FOLDER)))
        })
    }

    fn lock_and_read(root: &'a Root) -> io::Result<Self> {
        root.create_folder(FOLDER)?;
        check_owner(root, FOLDER)?;
        let lock = File::open(root.find(FOLDER)?)?;
        lock.lock()?;
        let mut text = String::new();
        if root.has(FILE) {
            check_owner(root, FILE)?;
            text = String::from_utf8_lossy(&fs::read(root.find(FILE)?)?).into_owned();
        }
        let boot = format!("boot {}\n", root.value(BOOT_ID).unwrap_or_default());
        let originals = match text.strip_prefix(&boot) {
            Some(lines) => lines.lines().map(parse).collect::<io::Result<_>>()?,
            None => root.create(FILE, &boot).map(|()| Vec::new())?,
        };
        Ok(Self { root, originals, _lock: lock })
    }

    /// Notes a setting's present value, unless an earlier one is known.
    pub(crate) fn note(&mut self, path: &str) -> io::Result<()> {
        if self.originals.iter().all(|(known, _)| known != path) {
            let value = self.root.value(path).ok_or_else(|| io::Error::other("it cannot be read"))?;
            let mut file = File::options().append(true).open(self.root.find(FILE)?)?;
            file.write_all(format!("{path}\t{value}\n").as_bytes())?;
            self.originals.push((path.to_owned(), value));
        }
        Ok(())
    }

    pub(crate) fn discard(self) -> io::Result<()> {
        self.root.remove(FILE)
    }
}

fn check_owner(root: &Root, path: &str) -> io::Result<()> {
    let (metadata, user) = (root.place(path)?.symlink_metadata()?, geteuid());
    if metadata.uid() == user.as_raw() && metadata.mode() & WRITABLE_BY_OTHERS == 0 && !metadata.is_symlink() {
        Ok(())
    } else if metadata.uid() == 0 && !user.is_root() {
        Err(io::ErrorKind::PermissionDenied.into())
    } else {
        Err(io::Error::other("another user may have written them; remove that folder"))
    }
}

fn parse(line: &str) -> io::Result<(String, String)> {
    let is_setting = |path: &str| {
        KERNEL_FOLDERS.iter().any(|folder| path.starts_with(folder)) && path.split('/').all(|name| name != "..")
    };
    match line.split_once('\t') {
        Some((path, value)) if is_setting(path) => Ok((path.to_owned(), value.to_owned())),
        _ => Err(io::Error::other(format!("{line:?} is no kernel setting and value; remove that line"))),
    }
}
