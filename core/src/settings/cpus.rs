//! Which CPUs the shards are pinned to.

use super::Error;
use super::kind::{Syntax, TYPE_STRING, items};
use super::values::Values;

/// The size of the kernel's default CPU set.
pub const MAX_CPUS: usize = 1024;

pub(super) const CPUS: Syntax = Syntax {
    type_code: TYPE_STRING,
    expected: "`any`, or distinct CPU numbers below 1024 such as `0-3,8`",
    accepts: |text| Cpus::parse(text).is_some(),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cpus {
    /// Pin to the CPUs that the process may use.
    Allowed,
    /// Do not pin.
    Any,
    /// Pin to these, in this order. Never empty.
    List(Vec<usize>),
}

impl Cpus {
    pub(super) fn read(values: &Values, shards: Option<usize>) -> Result<Self, Error> {
        match (values.text("quoll.cpus").and_then(Self::parse), shards) {
            (Some(Self::List(cpus)), Some(shards)) if shards > cpus.len() => Err(values.error(
                "quoll.shards",
                format!("is {shards}, but quoll.cpus lists only {}; give each shard a CPU of its own", cpus.len()),
            )),
            (cpus, _) => Ok(cpus.unwrap_or(Self::Allowed)),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        if text.eq_ignore_ascii_case("any") {
            return Some(Self::Any);
        }
        let mut cpus = Vec::new();
        for item in items(text) {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
            if range.is_empty() || *range.end() >= MAX_CPUS || cpus.iter().any(|cpu| range.contains(cpu)) {
                return None;
            }
            cpus.extend(range);
        }
        Some(if cpus.is_empty() { Self::Allowed } else { Self::List(cpus) })
    }
}
