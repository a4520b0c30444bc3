//! How many connections one address may have.

use super::Error;
use super::kind::{Syntax, TYPE_STRING, items};
use super::values::Values;

const LIMIT: &str = "max.connections.per.ip";
const OVERRIDES: &str = "max.connections.per.ip.overrides";

pub(super) const HOST_LIMITS: Syntax = Syntax {
    type_code: TYPE_STRING,
    expected: "a list of `host:count`",
    accepts: |text| items(text).all(|item| host_limit(item).is_some()),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddressLimits {
    pub usual: usize,
    /// By name or IP address.
    pub overrides: Vec<(String, usize)>,
}

impl AddressLimits {
    pub(super) fn read(values: &Values) -> Result<Self, Error> {
        let overrides = Vec::from_iter(values.list(OVERRIDES).into_iter().filter_map(host_limit));
        match values.get(LIMIT) {
            0 if overrides.is_empty() => {
                Err(values.error(LIMIT, format!("is 0, which lets nobody in; raise it, or set {OVERRIDES}")))
            }
            usual => Ok(Self { usual, overrides }),
        }
    }
}

fn host_limit(item: &str) -> Option<(String, usize)> {
    let (host, count) = item.rsplit_once(':')?;
    let host = host.trim().trim_start_matches('[').trim_end_matches(']');
    Some((host.to_owned(), count.trim().parse().ok()?)).filter(|_| !host.is_empty())
}
