//! Reads systemd's units from their files, and tells a running systemd of ours.

use std::collections::BTreeMap;
use std::io;
use std::process::{Command, Stdio};

use crate::root::Root;

/// The first that has a name hides the others.
const UNIT_FOLDERS: [&str; 5] = [
    "etc/systemd/system",
    "run/systemd/system",
    "usr/local/lib/systemd/system",
    "usr/lib/systemd/system",
    "lib/systemd/system",
];
const OUR_DROP_IN: &str = "50-quoll-tune.conf";

/// A unit and its drop-ins, without ours.
pub(crate) struct Unit(String);

impl Unit {
    /// `None` if it is not installed, or masked.
    pub(crate) fn read(root: &Root, name: &str) -> Option<Self> {
        let mut text = root.text(&locate(root, name)?).filter(|text| !text.is_empty())?;
        let mut drop_ins = BTreeMap::new();
        for folder in UNIT_FOLDERS.map(|folder| format!("{folder}/{name}.d")) {
            for file in root.list(&folder, "").into_iter().filter(|file| file.ends_with(".conf") && file != OUR_DROP_IN)
            {
                let path = format!("{folder}/{file}");
                drop_ins.entry(file).or_insert(path);
            }
        }
        text.extend(drop_ins.values().filter_map(|path| root.text(path)).map(|drop_in| format!("\n{drop_in}")));
        Some(Self(text.replace("\r\n", "\n").replace("\\\n", " ")))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        let (_, value) =
            self.0.lines().filter_map(|line| line.split_once('=')).rfind(|(name, _)| name.trim() == key)?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }
}

/// The path of a unit, or of a link such as `timers.target.wants/fstrim.timer`.
pub(crate) fn locate(root: &Root, name: &str) -> Option<String> {
    UNIT_FOLDERS.iter().map(|folder| format!("{folder}/{name}")).find(|path| root.has(path))
}

/// By the test that systemd itself recommends.
pub(crate) fn is_running(root: &Root) -> bool {
    root.has("run/systemd/system")
}

/// Runs `systemctl` with each of these arguments in turn, unless the root is only a folder.
pub(crate) fn tell(root: &Root, commands: &[&str]) -> io::Result<()> {
    for arguments in commands.iter().filter(|_| root.is_this_machine()) {
        let failed = |cause: &str| io::Error::other(format!("`systemctl {arguments}` failed: {}", cause.trim()));
        let output = Command::new("systemctl").args(arguments.split(' ')).stdin(Stdio::null()).output();
        let output = output.map_err(|error| failed(&error.to_string()))?;
        if !output.status.success() {
            return Err(failed(&String::from_utf8_lossy(&output.stderr)));
        }
    }
    Ok(())
}
