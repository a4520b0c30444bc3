//! Where a broker listens.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// A name or a literal address, without brackets.
    pub host: String,
    pub port: u16,
}

impl FromStr for Address {
    type Err = &'static str;

    /// Takes `host:port` or `[ipv6]:port`, with or without the `NAME://` of a listener setting, which says nothing of security.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().split_once("://").map_or(text.trim(), |(_, rest)| rest);
        let (host, port) = text.rsplit_once(':').ok_or("expected HOST:PORT")?;
        let host = match host.strip_prefix('[') {
            Some(bracketed) => bracketed.strip_suffix(']').ok_or("expected [IPV6]:PORT")?,
            None if host.contains(':') => return Err("an IPv6 address goes in brackets, as in [::1]:9092"),
            None => host,
        };
        if host.is_empty() || host.contains(|letter: char| letter.is_whitespace() || letter.is_control()) {
            return Err("expected HOST:PORT");
        }
        let port = port.parse().ok().filter(|&port| port != 0).ok_or("the port must be from 1 to 65535")?;
        Ok(Self { host: host.to_owned(), port })
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self { host: address.ip().to_string(), port: address.port() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_parse_as_users_type_them() {
        for (typed, clean) in [(" a:1 ", "a:1"), ("SASL_SSL://a.b:9", "a.b:9"), ("[::1]:9092\r", "[::1]:9092")] {
            assert_eq!(typed.parse::<Address>().unwrap().to_string(), clean);
        }
        for bad in ["", "a", ":1", "a:", "a:0", "a:65536", "::1:9092", "[::1]", "a b:1", "SSL://a"] {
            assert!(bad.parse::<Address>().is_err(), "{bad:?}");
        }
    }
}
