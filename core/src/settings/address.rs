//! `host:port`, as Kafka's settings spell it.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use borsh::{BorshDeserialize, BorshSerialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    /// The host may be empty.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        let host = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
        let without_zone = host.split_once('%').map_or(host, |(ip, _)| ip);
        let is_valid = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:%".contains(c))
            && (!host.contains([':', '%']) || without_zone.parse::<Ipv6Addr>().is_ok());
        is_valid.then_some(Self { host: host.to_owned(), port: port.parse().ok()? })
    }

    pub(super) fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    /// `0.0.0.0` or `::`, which can be bound but not connected to.
    pub(super) fn is_wildcard(&self) -> bool {
        self.ip().is_some_and(|ip| ip.is_unspecified())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}
