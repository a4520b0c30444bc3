//! Counts the connections from each address, against `max.connections.per.ip`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use quoll_core::settings::AddressLimits;
use quoll_io::runtime::Runtime;

pub(crate) struct Addresses {
    usual_limit: usize,
    limits: BTreeMap<IpAddr, usize>,
    /// Every open connection holds a clone of its address's.
    tallies: RefCell<BTreeMap<IpAddr, Arc<()>>>,
    /// How many had connections when the others were last dropped.
    last_in_use: Cell<usize>,
}

impl Addresses {
    pub(crate) async fn new<R: Runtime>(settings: &AddressLimits) -> Self {
        let mut limits = BTreeMap::new();
        for (host, limit) in &settings.overrides {
            match R::resolve(host, 0).await {
                Ok(addresses) => limits.extend(addresses.iter().map(|address| (address.ip().to_canonical(), *limit))),
                Err(error) => tracing::warn!("ignored {host:?} in max.connections.per.ip.overrides: {error}"),
            }
        }
        Self { usual_limit: settings.usual, limits, tallies: RefCell::default(), last_in_use: Cell::new(0) }
    }

    /// The connection counts until the result is dropped.
    pub(crate) fn admit(&self, address: IpAddr) -> io::Result<Arc<()>> {
        let mut tallies = self.tallies.borrow_mut();
        if tallies.len() > 2 * self.last_in_use.get() {
            tallies.retain(|_, tally| Arc::strong_count(tally) > 1);
            self.last_in_use.set(tallies.len());
        }
        let (tally, limit) =
            (tallies.entry(address).or_default(), *self.limits.get(&address).unwrap_or(&self.usual_limit));
        if Arc::strong_count(tally) > limit {
            return Err(io::Error::other(format!(
                "{address} has {limit} open, which is all that max.connections.per.ip allows"
            )));
        }
        Ok(tally.clone())
    }
}
