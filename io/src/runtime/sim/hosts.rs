//! The names and addresses of machines, and the state of the links between them.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::{Index, IndexMut};
use std::time::Duration;

use super::connection::End;
use super::state::MachineId;

pub(super) struct Host {
    pub(super) name: String,
    pub(super) ip: IpAddr,
    pub(super) is_resolvable: bool,
    pub(super) has_power: bool,
}

impl Host {
    pub(super) fn has_address(&self, ip: IpAddr) -> bool {
        ip == self.ip || ip.is_loopback()
    }
}

/// The way from one machine to another.
#[derive(Clone, Copy, Default)]
pub(super) struct Link {
    pub(super) is_cut: bool,
    pub(super) delay: Duration,
}

pub(super) struct Hosts {
    hosts: Vec<Host>,
    links: BTreeMap<(MachineId, MachineId), Link>,
    is_ipv6: bool,
    addresses_given: u16,
}

impl Hosts {
    pub(super) fn new(is_ipv6: bool) -> Self {
        Self { hosts: Vec::new(), links: BTreeMap::new(), is_ipv6, addresses_given: 0 }
    }

    fn new_address(&mut self) -> IpAddr {
        self.addresses_given += 1;
        if self.is_ipv6 {
            Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, self.addresses_given).into()
        } else {
            Ipv4Addr::from_bits(10 << 24 | u32::from(self.addresses_given)).into()
        }
    }

    pub(super) fn add(&mut self, name: &str) {
        let ip = self.new_address();
        self.hosts.push(Host { name: name.to_owned(), ip, is_resolvable: true, has_power: true });
    }

    pub(super) fn change_address(&mut self, machine: MachineId) {
        self.hosts[machine].ip = self.new_address();
    }

    pub(super) fn named(&self, name: &str) -> Option<MachineId> {
        self.hosts.iter().position(|host| host.name.eq_ignore_ascii_case(name))
    }

    pub(super) fn at(&self, ip: IpAddr) -> Option<MachineId> {
        self.hosts.iter().position(|host| host.ip == ip)
    }

    pub(super) fn resolve(&self, name: &str) -> Option<IpAddr> {
        if name.eq_ignore_ascii_case("localhost") {
            return Some(Ipv4Addr::LOCALHOST.into());
        }
        let host = &self.hosts[self.named(name)?];
        host.is_resolvable.then_some(host.ip)
    }

    pub(super) fn link(&self, from: MachineId, to: MachineId) -> Link {
        self.links.get(&(from, to)).copied().unwrap_or_default()
    }

    pub(super) fn link_mut(&mut self, from: MachineId, to: MachineId) -> &mut Link {
        self.links.entry((from, to)).or_default()
    }

    pub(super) fn restore_links(&mut self) {
        self.links.clear();
    }

    /// Whether packets get from one end of a connection to the other.
    pub(super) fn carries(&self, from: &End, to: &End) -> bool {
        let is_present = |end: &End| self[end.machine].has_power && self[end.machine].has_address(end.address.ip());
        is_present(from) && is_present(to) && !self.link(from.machine, to.machine).is_cut
    }
}

impl Index<MachineId> for Hosts {
    type Output = Host;

    fn index(&self, machine: MachineId) -> &Host {
        &self.hosts[machine]
    }
}

impl IndexMut<MachineId> for Hosts {
    fn index_mut(&mut self, machine: MachineId) -> &mut Host {
        &mut self.hosts[machine]
    }
}
