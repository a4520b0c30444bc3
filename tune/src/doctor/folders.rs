//! Whether a node would take its data folders, and what they are on.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use rustix::fs::{Access, access, statfs, statvfs};

use super::{Check, Finding, Node, disk, size};

const FOLDER: Check = Check("folder");
const IDENTITY: &str = "identity";
const MAX_IDENTITY_BYTES: u64 = 128 << 10;
const MAX_USUAL_RESERVE_BYTES: u64 = 4 << 30;
const USE_A_DRIVE: &str = "set log.dirs to a folder on a local drive with XFS or ext4";

/// Also tells whether a node is running in any of them.
pub(super) fn examine(node: &Node<'_>) -> (Vec<Finding>, bool) {
    let (mut findings, mut is_running, mut devices) = (Vec::new(), false, BTreeMap::new());
    for folder in node.folders {
        let folder = path::absolute(folder).unwrap_or_else(|_| folder.clone());
        let (existing, device) = match nearest_writable(&folder) {
            Ok(found) => found,
            Err(error) => {
                let remedy = "give it to the node's user, or set log.dirs to a folder that this user can write to";
                findings.push(FOLDER.failure(format!("cannot write to {folder:?}: {error}"), remedy));
                continue;
            }
        };
        findings.push(contents(node, &folder));
        if let Some(other) = devices.insert(device, folder.clone()) {
            let text = format!("{folder:?} shares its file system with {other:?}");
            findings.push(FOLDER.warning(text, "mount each drive, or list one folder for each"));
        }
        findings.extend(statfs(existing).ok().map(|about| file_system(&folder, about.f_type as u32)));
        let (space, has_room) = space(&folder, existing, node.reserve_bytes);
        findings.push(space);
        if is_locked(&folder) {
            is_running = true;
            let text = format!("a node is running in {folder:?}, so its disk is not tested");
            findings.push(FOLDER.warning(text, "check again when it is down; a second node needs other log.dirs"));
        } else if has_room {
            findings.extend(disk::examine(&folder, existing));
        }
    }
    (findings, is_running)
}

/// The folder, or the one that a node would create it in, and its device.
fn nearest_writable(folder: &Path) -> io::Result<(&Path, u64)> {
    let existing = folder.ancestors().find(|above| above.symlink_metadata().is_ok()).unwrap_or(folder);
    let metadata = existing.metadata()?;
    if !metadata.is_dir() {
        return Err(io::Error::other(format!("{existing:?} is no folder")));
    }
    access(existing, Access::WRITE_OK | Access::EXEC_OK)?;
    Ok((existing, metadata.dev()))
}

/// The lock is given back at once.
fn is_locked(folder: &Path) -> bool {
    File::open(folder).is_ok_and(|folder| match folder.try_lock_shared() {
        // Closing alone would leave the lock with any child process that is just starting.
        Ok(()) => folder.unlock().is_err(),
        Err(error) => matches!(error, TryLockError::WouldBlock),
    })
}

fn contents(node: &Node<'_>, folder: &Path) -> Finding {
    let refuse = |reason: &str, remedy: &str| FOLDER.failure(format!("{folder:?} {reason}"), remedy);
    let mut names: Vec<_> = match fs::read_dir(folder) {
        Ok(entries) => entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return FOLDER.ok(format!("{folder:?} does not exist yet, and can be created"));
        }
        Err(error) => return refuse(&format!("cannot be read: {error}"), "give it to the node's user"),
    };
    names.retain(|name| !name.starts_with('.') && name != "lost+found" && name != "identity.next");
    let (has, elsewhere) = (|wanted: &str| names.iter().any(|name| name == wanted), "set log.dirs to an empty folder");
    match names.iter().min() {
        None => FOLDER.ok(format!("{folder:?} is empty")),
        Some(_) if has(IDENTITY) => identity(node, folder).unwrap_or_else(|(reason, remedy)| refuse(&reason, &remedy)),
        Some(_) if has("meta.properties") => refuse("belongs to Apache Kafka", elsewhere),
        Some(name) => refuse(&format!("holds {name:?} but no {IDENTITY:?} file"), elsewhere),
    }
}

/// Fails with a reason and a remedy.
fn identity(node: &Node<'_>, folder: &Path) -> Result<Finding, (String, String)> {
    let mut bytes = Vec::new();
    File::open(folder.join(IDENTITY))
        .and_then(|file| file.take(MAX_IDENTITY_BYTES).read_to_end(&mut bytes))
        .map_err(|error| (format!("cannot be read: {error}"), "give it and all in it to the node's user".into()))?;
    let Some(owner) = (node.read_owner)(&bytes) else {
        let reason = format!("has an {IDENTITY:?} file that is damaged, or of a newer release");
        return Err((reason, "run `quoll inspect verify` on the folder to see which".into()));
    };
    let (its, ours) = (owner.node, node.owner.node);
    match owner.cluster.as_ref().zip(node.owner.cluster.as_ref()) {
        _ if its != ours => {
            Err((format!("belongs to node {its}, not {ours}"), format!("set node.id={its}, or use another folder")))
        }
        Some((its, ours)) if its != ours => {
            Err((format!("belongs to cluster {its:?}, not {ours:?}"), "correct or unset CLUSTER_ID".into()))
        }
        _ => Ok(FOLDER.ok(format!("{folder:?} has the data of node {its}"))),
    }
}

/// By the magic numbers in `statfs(2)`.
fn file_system(folder: &Path, magic: u32) -> Finding {
    let check = Check("file system");
    let unsuited = match magic {
        0x5846_5342 => return check.ok(format!("{folder:?} is on XFS")),
        0xef53 => return check.ok(format!("{folder:?} is on ext4")),
        0x0102_1994 | 0x8584_58f6 => "in memory, so a reboot loses every record".into(),
        0x794c_7630 => "on an overlay, so its records go when the container does".into(),
        0x9123_683e | 0x2fc1_2fc1 => "on Btrfs or ZFS, whose copying on write makes flushes slow".into(),
        0x6969 | 0xff53_4d42 | 0xfe53_4d42 | 0x00c3_6400 | 0x0102_1997 | 0x6573_5546 => {
            "on a network or FUSE file system, whose flushes and locks may not hold".into()
        }
        _ => format!("on an unfamiliar file system (type {magic:#x})"),
    };
    check.warning(format!("{folder:?} is {unsuited}"), USE_A_DRIVE)
}

/// Also tells whether there is room for the disk test.
fn space(folder: &Path, existing: &Path, reserve_bytes: Option<u64>) -> (Finding, bool) {
    let check = Check("space");
    let Some(disk) = statvfs(existing).ok().filter(|disk| disk.f_blocks > 0) else {
        return (check.ok(format!("{folder:?} is on a file system that has no size")), true);
    };
    let [total, free] = [disk.f_blocks, disk.f_bavail].map(|blocks| blocks.saturating_mul(disk.f_frsize));
    let reserve = reserve_bytes.unwrap_or((total / 10).min(MAX_USUAL_RESERVE_BYTES));
    let text = format!("{folder:?} has {} free of {}", size(free), size(total));
    if free >= reserve {
        return (check.ok(text), free - reserve >= disk::FILE_BYTES as u64);
    }
    let text = format!("{text}, and producers are refused below {}", size(reserve));
    (check.failure(text, "make room, or lower quoll.disk.reserve.bytes"), false)
}

pub(super) fn audit_file(file: &Path) -> Finding {
    // A node creates the file, but not its folder.
    let place = if file.exists() { file.to_owned() } else { PathBuf::from(".").join(file).with_file_name("") };
    let cause = match access(place, Access::WRITE_OK) {
        Ok(()) if file.is_dir() => io::ErrorKind::IsADirectory.into(),
        Ok(()) => return Check("audit").ok(format!("{file:?} can be written")),
        Err(error) => io::Error::from(error),
    };
    let remedy = "set quoll.audit.file to a file in a folder that this user can write to";
    Check("audit").failure(format!("cannot write to {file:?}: {cause}"), remedy)
}
