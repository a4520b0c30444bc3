//! The limits on open files and locked memory. A node raises its own as far as these allow.

use crate::plan::{OwnFile, Step, Steps};
use crate::root::Root;
use crate::systemd::{self, Unit};

pub(super) const OPEN_FILES: u64 = 1 << 20;
const SERVICE: &str = "quoll.service";
const USER: &str = "quoll";

pub(super) const OF_SERVICE: OwnFile = OwnFile {
    path: "run/systemd/system/quoll.service.d/50-quoll-tune.conf",
    after_adding: &["daemon-reload"],
    after_removing: &["daemon-reload"],
};

pub(super) const OF_LOGINS: OwnFile =
    OwnFile { path: "etc/security/limits.d/50-quoll-tune.conf", after_adding: &[], after_removing: &[] };

/// A limit that the unit sets is the operator's choice, and stays.
pub(super) fn of_service(root: &Root) -> Steps {
    let unit = Unit::read(root, SERVICE).filter(|_| systemd::is_running(root)).ok_or("there is no quoll.service")?;
    let limits = [("LimitNOFILE", OPEN_FILES.to_string()), ("LimitMEMLOCK", "infinity".to_owned())];
    let unset = limits.iter().filter(|(key, _)| unit.get(key).is_none());
    let lines: String = unset.map(|(key, value)| format!("{key}={value}\n")).collect();
    let current = describe(limits.each_ref().map(|(key, _)| unit.get(key).unwrap_or("default")));
    let wanted = describe(limits.each_ref().map(|(key, value)| unit.get(key).unwrap_or(value)));
    if lines.is_empty() {
        return Ok(Vec::from_iter(systemd::locate(root, SERVICE).map(|path| Step::keep(path, current))));
    }
    OF_SERVICE.step(root, &format!("[Service]\n{lines}"), &current, &wanted)
}

pub(super) fn of_logins(root: &Root) -> Steps {
    let users = root.text("etc/passwd").unwrap_or_default();
    if !users.lines().any(|line| line.split(':').next() == Some(USER)) {
        return Err("there is no user quoll");
    }
    if !root.has("etc/security/limits.d") {
        return Err("there is no /etc/security/limits.d");
    }
    let body = format!("{USER} - nofile {OPEN_FILES}\n{USER} - memlock unlimited\n");
    OF_LOGINS.step(root, &body, &describe(["default"; 2]), &describe([&OPEN_FILES.to_string(), "infinity"]))
}

fn describe([files, memlock]: [&str; 2]) -> String {
    format!("files {files}, memlock {memlock}")
}
