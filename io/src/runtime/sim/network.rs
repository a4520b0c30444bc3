//! Listeners and connections, and the journey of packets between the two ends of each.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::iter::Cycle;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::clock::{Clock, Event};
use super::connection::{End, Packet, Phase};
use super::hosts::Hosts;
use super::state::MachineId;

/// The seed gives each connection one of these as its buffer, each way.
const WINDOWS_BYTES: [usize; 4] = [16 << 10, 64 << 10, 256 << 10, 1 << 20];

const MAX_RETRANSMISSION_WAIT: Duration = Duration::from_millis(50);

const EPHEMERAL_PORTS: RangeInclusive<u16> = 32_768..=60_999;

/// A connection has two numbers: an even one for the client's end, and the next for the server's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EndId(u64);

impl EndId {
    fn peer(self) -> Self {
        Self(self.0 ^ 1)
    }
}

struct Port {
    machine: MachineId,
    address: SocketAddr,
    backlog: VecDeque<(EndId, SocketAddr)>,
    acceptors: Vec<Waker>,
}

/// Whether a listener on `bound` takes what is sent to `target`.
fn covers(bound: SocketAddr, target: SocketAddr) -> bool {
    let takes_any = bound.ip().is_unspecified() && (bound.is_ipv6() || target.is_ipv4());
    bound.port() == target.port() && (takes_any || bound.ip() == target.ip())
}

pub(super) struct Network {
    pub(super) hosts: Hosts,
    listeners: BTreeMap<u64, Port>,
    /// Both ends of a connection stay until no process holds either.
    ends: BTreeMap<EndId, End>,
    ephemeral_ports: Cycle<RangeInclusive<u16>>,
}

impl Network {
    pub(super) fn new(is_ipv6: bool) -> Self {
        let (hosts, ephemeral_ports) = (Hosts::new(is_ipv6), EPHEMERAL_PORTS.cycle());
        Self { hosts, listeners: BTreeMap::new(), ends: BTreeMap::new(), ephemeral_ports }
    }

    fn ephemeral_address(&mut self, machine: MachineId, ip: IpAddr) -> io::Result<SocketAddr> {
        let is_free =
            |port: &u16| self.listeners.values().all(|at| (at.machine, at.address.port()) != (machine, *port));
        let port = self.ephemeral_ports.by_ref().take(EPHEMERAL_PORTS.len()).find(is_free);
        Ok(SocketAddr::new(ip, port.ok_or(ErrorKind::AddrInUse)?))
    }

    /// Returns the address with its port chosen, if that was zero.
    pub(super) fn listen(&mut self, id: u64, machine: MachineId, mut address: SocketAddr) -> io::Result<SocketAddr> {
        if !address.ip().is_unspecified() && !self.hosts[machine].has_address(address.ip()) {
            return Err(ErrorKind::AddrNotAvailable.into());
        }
        if address.port() == 0 {
            address = self.ephemeral_address(machine, address.ip())?;
        }
        let clashes = |port: &Port| covers(port.address, address) || covers(address, port.address);
        if self.listeners.values().any(|port| port.machine == machine && clashes(port)) {
            return Err(ErrorKind::AddrInUse.into());
        }
        self.listeners.insert(id, Port { machine, address, backlog: VecDeque::new(), acceptors: Vec::new() });
        Ok(address)
    }

    pub(super) fn poll_accept(&mut self, context: &Context<'_>, listener: u64) -> Poll<(EndId, SocketAddr)> {
        let Some(port) = self.listeners.get_mut(&listener) else { return Poll::Pending };
        if port.backlog.is_empty() && !port.acceptors.iter().any(|waker| waker.will_wake(context.waker())) {
            port.acceptors.push(context.waker().clone());
        }
        port.backlog.pop_front().map_or(Poll::Pending, Poll::Ready)
    }

    pub(super) fn stop_listening(&mut self, clock: &mut Clock, listener: u64) {
        for (id, _) in self.listeners.remove(&listener).into_iter().flat_map(|port| port.backlog) {
            self.close(clock, id);
        }
    }

    /// `None` if no machine has that address.
    pub(super) fn connect(&mut self, clock: &mut Clock, machine: MachineId, target: SocketAddr) -> Option<EndId> {
        let (server, own_ip) = match target.ip() {
            ip if ip.is_loopback() => (machine, ip),
            ip => (self.hosts.at(ip)?, self.hosts[machine].ip),
        };
        let address = self.ephemeral_address(machine, own_ip).ok()?;
        let id = EndId(clock.ticket() * 2);
        let window_bytes = WINDOWS_BYTES[clock.dice.below(WINDOWS_BYTES.len())];
        self.ends.insert(id, End::new(machine, address, Phase::Connecting, window_bytes));
        self.ends.insert(id.peer(), End::new(server, target, Phase::Unborn, window_bytes));
        self.send(clock, id, Packet::Connect);
        Some(id)
    }

    /// `None` once its process has ended and the other end is closed too.
    pub(super) fn end(&mut self, id: EndId) -> Option<&mut End> {
        self.ends.get_mut(&id)
    }

    fn live_end(&mut self, id: EndId) -> &mut End {
        self.end(id).expect("the ends of a connection go together")
    }

    fn carries(&self, from: EndId) -> bool {
        self.ends.get(&from).is_some_and(|end| self.hosts.carries(end, &self.ends[&from.peer()]))
    }

    pub(super) fn send(&mut self, clock: &mut Clock, from: EndId, packet: Packet) {
        let link = self.hosts.link(self.ends[&from].machine, self.ends[&from.peer()].machine);
        let outgoing = &mut self.live_end(from).outgoing;
        let arrival = clock.now() + clock.dice.latency() + link.delay;
        // Behind a packet that comes later, it arrives along with that one.
        match outgoing.back() {
            Some(&(later, _)) if later >= arrival => outgoing.push_back((later, packet)),
            _ => {
                outgoing.push_back((arrival, packet));
                clock.schedule(arrival, Event::Deliver(from));
            }
        }
    }

    /// Hands over the packets from one end that are due, unless something is in their way.
    pub(super) fn deliver(&mut self, clock: &mut Clock, from: EndId) {
        if !self.carries(from) {
            return;
        }
        self.acknowledge(from);
        while let Some((_, packet)) = self.live_end(from).outgoing.pop_front_if(|(arrival, _)| *arrival <= clock.now())
        {
            let answer = match packet {
                Packet::Connect if !self.queue_for_accept(from) => Some(Packet::Reset),
                packet => self.live_end(from.peer()).receive(packet),
            };
            if let Some(answer) = answer {
                self.send(clock, from.peer(), answer);
            }
        }
    }

    /// False if nothing listens where the client has dialled.
    fn queue_for_accept(&mut self, client: EndId) -> bool {
        let server = &self.ends[&client.peer()];
        let listens = |port: &&mut Port| port.machine == server.machine && covers(port.address, server.address);
        let Some(port) = self.listeners.values_mut().find(listens) else { return false };
        port.backlog.push_back((client.peer(), self.ends[&client].address));
        port.acceptors.drain(..).for_each(Waker::wake);
        true
    }

    /// Lets the other end write as much as `reader` has read, if word can get there.
    pub(super) fn acknowledge(&mut self, reader: EndId) {
        if self.ends[&reader].unacknowledged_bytes > 0 && self.carries(reader) {
            let bytes = std::mem::take(&mut self.live_end(reader).unacknowledged_bytes);
            self.live_end(reader.peer()).widen_window(bytes);
        }
    }

    /// Tries again, soon, to deliver all that has been held up.
    pub(super) fn retransmit(&mut self, clock: &mut Clock) {
        for (&id, end) in &self.ends {
            if !end.outgoing.is_empty() || end.unacknowledged_bytes > 0 {
                let retry = clock.now() + clock.dice.span_up_to(MAX_RETRANSMISSION_WAIT);
                clock.schedule(retry, Event::Deliver(id));
            }
        }
    }

    pub(super) fn shut_down(&mut self, clock: &mut Clock, id: EndId) {
        if let Some(end) = self.end(id).filter(|end| end.phase == Phase::Open) {
            end.enter(Phase::ShutDown);
            self.send(clock, id, Packet::Finish);
        }
    }

    pub(super) fn close(&mut self, clock: &mut Clock, id: EndId) {
        if let Some(farewell) = self.release(id) {
            self.send(clock, id, farewell);
        }
    }

    /// Takes an end from its process. Returns what would tell the other end, if a process still holds that.
    fn release(&mut self, id: EndId) -> Option<Packet> {
        let farewell = self.end(id)?.close();
        if self.ends[&id.peer()].is_held() {
            return farewell;
        }
        self.ends.remove(&id);
        self.ends.remove(&id.peer());
        None
    }

    fn ends_where(&self, wanted: impl Fn(EndId, &End) -> bool) -> Vec<EndId> {
        self.ends.iter().filter(|&(&id, end)| wanted(id, end)).map(|(&id, _)| id).collect()
    }

    pub(super) fn close_all(&mut self, clock: &mut Clock, machine: MachineId) {
        self.listeners.retain(|_, port| port.machine != machine);
        for id in self.ends_where(|_, end| end.machine == machine && end.is_held()) {
            self.close(clock, id);
        }
    }

    /// The machine forgets its connections and what it has yet to get across, and tells nobody.
    pub(super) fn power_off(&mut self, machine: MachineId) {
        self.hosts[machine].has_power = false;
        for id in self.ends_where(|_, end| end.machine == machine) {
            let Some(end) = self.end(id) else { continue };
            end.outgoing.clear();
            if end.is_held() {
                self.release(id);
            }
            if let Some(peer) = self.end(id.peer()) {
                peer.probe_if_waiting();
            }
        }
    }

    pub(super) fn power_on(&mut self, clock: &mut Clock, machine: MachineId) {
        if !std::mem::replace(&mut self.hosts[machine].has_power, true) {
            self.retransmit(clock);
        }
    }

    pub(super) fn reset_between(&mut self, a: MachineId, b: MachineId) {
        for id in self.ends_where(|id, end| end.machine == a && self.ends[&id.peer()].machine == b) {
            self.live_end(id).reset();
            self.live_end(id.peer()).reset();
        }
    }
}
