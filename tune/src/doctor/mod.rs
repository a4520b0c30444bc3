//! Checks whether a node would start on this machine, and run well. No check leaves anything behind.

mod addresses;
mod disk;
mod folders;
mod process;

use std::fmt::Display;
use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

pub use addresses::look_up;
pub use process::{IoUring, Process, examine_process};

use crate::items::survey;
use crate::root::Root;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Ok,
    /// A node would run, though worse than it could.
    Warning,
    /// A node would not start, or would take no records.
    Failure,
}

#[derive(Debug)]
pub struct Finding {
    pub check: &'static str,
    pub level: Level,
    pub text: String,
    /// Only what is in order has none.
    pub remedy: Option<String>,
}

/// Names what is checked, and makes its findings.
#[derive(Clone, Copy)]
pub struct Check(pub &'static str);

impl Check {
    pub fn ok(self, text: impl Display) -> Finding {
        Finding { check: self.0, level: Level::Ok, text: text.to_string(), remedy: None }
    }

    pub fn warning(self, text: impl Display, remedy: impl Display) -> Finding {
        Finding { level: Level::Warning, remedy: Some(remedy.to_string()), ..self.ok(text) }
    }

    pub fn failure(self, text: impl Display, remedy: impl Display) -> Finding {
        Finding { level: Level::Failure, ..self.warning(text, remedy) }
    }
}

/// What a node's settings ask of its machine.
pub struct Node<'a> {
    pub owner: Owner,
    pub folders: &'a [PathBuf],
    pub reserve_bytes: Option<u64>,
    pub audit_file: Option<&'a Path>,
    pub listeners: Vec<Listener<'a>>,
    /// The hosts of the controllers that it looks for.
    pub seeds: Vec<&'a str>,
    /// Decodes a data folder's identity file.
    pub read_owner: fn(&[u8]) -> Option<Owner>,
    pub look_up: fn(&str) -> io::Result<Vec<IpAddr>>,
}

pub struct Owner {
    pub node: i32,
    pub cluster: Option<String>,
}

pub struct Listener<'a> {
    pub name: &'a str,
    /// Empty for all interfaces.
    pub host: &'a str,
    pub port: u16,
    pub advertised_host: Option<&'a str>,
}

/// Checks the data folders and their disks, and the addresses.
pub fn examine_node(node: &Node<'_>) -> Vec<Finding> {
    let (mut findings, is_running) = folders::examine(node);
    findings.extend(node.audit_file.map(folders::audit_file));
    findings.extend(addresses::examine(node, is_running));
    findings
}

pub fn examine_tuning(root: &Root) -> Finding {
    let untuned: Vec<_> = survey(root).iter().filter(|item| item.is_untuned()).map(|item| item.name).collect();
    if untuned.is_empty() {
        return Check("tuning").ok("nothing is left to tune");
    }
    let remedy = "see why with `quoll tune`, and run `quoll tune --apply` as root, outside any container";
    Check("tuning").warning(format!("untuned: {}", untuned.join(", ")), remedy)
}

fn size(bytes: u64) -> String {
    match bytes >> 20 {
        0 => format!("{} KiB", bytes >> 10),
        mebibytes @ 1..1024 => format!("{mebibytes} MiB"),
        mebibytes => format!("{:.1} GiB", mebibytes as f64 / 1024.0),
    }
}
