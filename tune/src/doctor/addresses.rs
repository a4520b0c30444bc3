//! Whether listeners can be bound, and whether others could find them. Nothing listens, and nothing is connected to.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use socket2::{Domain, Socket, Type};

use super::{Check, Finding, Listener, Node};

const ADVERTISE: &str = "set advertised.listeners to a name or an address by which others reach this machine";

/// Asks the system's resolver.
pub fn look_up(host: &str) -> io::Result<Vec<IpAddr>> {
    Ok((host, 0).to_socket_addrs()?.map(|address| address.ip()).collect())
}

/// A node that `is_running` holds its own ports.
pub(super) fn examine(node: &Node<'_>, is_running: bool) -> Vec<Finding> {
    let (mut findings, mut has_distant_peers) = (Vec::new(), false);
    for host in &node.seeds {
        findings.push(match resolve(node, host) {
            Ok(ip) => {
                has_distant_peers |= !ip.is_loopback() && bind((ip, 0).into()).is_err();
                Check("controller").ok(describe(host, ip))
            }
            Err(error) => Check("controller").warning(
                format!("{host} does not resolve: {error}"),
                "add it to DNS or /etc/hosts, or correct the list of controllers; a node keeps trying meanwhile",
            ),
        });
    }
    for listener in &node.listeners {
        let ip = if listener.host.is_empty() { Ok(all_interfaces()) } else { resolve(node, listener.host) };
        findings.push(listening(listener, &ip, is_running));
        if let (Ok(bound), Some(host)) = (ip, listener.advertised_host) {
            findings.push(advertised(node, listener.name, bound, host, has_distant_peers));
        }
    }
    findings
}

/// Prefers IPv4, as a node does.
fn resolve(node: &Node<'_>, host: &str) -> io::Result<IpAddr> {
    (node.look_up)(host)?.into_iter().min_by_key(IpAddr::is_ipv6).ok_or_else(|| io::Error::other("it has no address"))
}

fn describe(host: &str, ip: IpAddr) -> String {
    if host.parse() == Ok(ip) { host.to_owned() } else { format!("{host} ({ip})") }
}

fn all_interfaces() -> IpAddr {
    let both = Ipv6Addr::UNSPECIFIED.into();
    if bind(SocketAddr::new(both, 0)).is_ok() { both } else { Ipv4Addr::UNSPECIFIED.into() }
}

/// With a node's options, so that this fails when a node would, and does not hinder one that is starting.
fn bind(address: SocketAddr) -> io::Result<()> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.bind(&address.into())
}

fn listening(Listener { name, host, port, .. }: &Listener<'_>, ip: &io::Result<IpAddr>, is_running: bool) -> Finding {
    let (check, elsewhere) = (Check("listener"), "give that listener an address of this machine");
    let address = match ip {
        Ok(ip) => SocketAddr::new(*ip, *port),
        Err(error) => return check.failure(format!("{name} is on {host}, which does not resolve: {error}"), elsewhere),
    };
    let Err(error) = bind(address) else { return check.ok(format!("{name} can listen on {address}")) };
    let remedy = match error.kind() {
        io::ErrorKind::AddrInUse if is_running => {
            return check.ok(format!("{name} is on {address}, which is taken while the node runs"));
        }
        io::ErrorKind::AddrInUse => "stop whatever uses that port, or give that listener another",
        io::ErrorKind::PermissionDenied => "give that listener a port above 1023",
        _ => elsewhere,
    };
    check.failure(format!("{name} cannot listen on {address}: {error}"), remedy)
}

/// Only warns, since clients may have other names and routes than this machine.
fn advertised(node: &Node<'_>, name: &str, bound: IpAddr, host: &str, has_distant_peers: bool) -> Finding {
    let check = Check("advertised");
    let ip = match resolve(node, host) {
        Ok(ip) => ip,
        Err(error) => {
            return check.warning(format!("{name} is {host}, which does not resolve here: {error}"), ADVERTISE);
        }
    };
    let text = format!("{name} is {}", describe(host, ip));
    if ip.is_loopback() && (has_distant_peers || !bound.is_loopback()) {
        check.warning(format!("{text}, which only this machine can reach"), ADVERTISE)
    } else if !ip.is_loopback() && bind((ip, 0).into()).is_err() {
        let remedy = format!("unless NAT or a proxy leads here from there, {ADVERTISE}");
        check.warning(format!("{text}, which is no address of this machine"), remedy)
    } else if !bound.is_unspecified() && bound != ip {
        check.warning(format!("{text}, but listens only on {bound}"), "make listeners and advertised.listeners agree")
    } else {
        check.ok(text)
    }
}
