//! One end of a TCP connection: what it has sent, what it has received, and who waits for it.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::net::SocketAddr;
use std::task::{Context, Poll, Waker};

use bytes::{Buf, Bytes, BytesMut};

use super::dice::Dice;
use super::state::MachineId;
use crate::runtime::Instant;

pub(super) enum Packet {
    Connect,
    Accept,
    Data(Bytes),
    /// Asks a silent peer whether it is still there.
    Probe,
    Finish,
    Reset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The server's end, until the request to connect arrives.
    Unborn,
    Connecting,
    Open,
    /// Still held by its process, but closed both ways.
    ShutDown,
    /// Still held by its process, which gets this error.
    Failed(ErrorKind),
    /// No process holds it. Its machine answers packets with a reset.
    Closed,
}

pub(super) struct End {
    pub(super) machine: MachineId,
    pub(super) address: SocketAddr,
    pub(super) phase: Phase,
    /// Packets on their way to the other end, with the earliest time at which each arrives. None overtakes another.
    pub(super) outgoing: VecDeque<(Instant, Packet)>,
    /// Bytes that have been read here, but that the other end does not know about yet.
    pub(super) unacknowledged_bytes: usize,
    /// How much more may be written before the other end has to read.
    window_bytes: usize,
    full_window_bytes: usize,
    received: VecDeque<Bytes>,
    peer_has_finished: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

fn wait<T>(waiter: &mut Option<Waker>, context: &Context<'_>) -> Poll<T> {
    *waiter = Some(context.waker().clone());
    Poll::Pending
}

fn wake(waiter: &mut Option<Waker>) {
    if let Some(waker) = waiter.take() {
        waker.wake();
    }
}

impl End {
    pub(super) fn new(machine: MachineId, address: SocketAddr, phase: Phase, window_bytes: usize) -> Self {
        Self {
            machine,
            address,
            phase,
            outgoing: VecDeque::new(),
            unacknowledged_bytes: 0,
            window_bytes,
            full_window_bytes: window_bytes,
            received: VecDeque::new(),
            peer_has_finished: false,
            reader: None,
            writer: None,
        }
    }

    pub(super) fn is_held(&self) -> bool {
        !matches!(self.phase, Phase::Unborn | Phase::Closed)
    }

    pub(super) fn unread_bytes(&self) -> usize {
        self.received.iter().map(Bytes::len).sum()
    }

    pub(super) fn undelivered_bytes(&self) -> usize {
        self.full_window_bytes - self.window_bytes
    }

    pub(super) fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        wake(&mut self.reader);
        wake(&mut self.writer);
    }

    /// Takes a packet in, and returns the answer that it calls for.
    pub(super) fn receive(&mut self, packet: Packet) -> Option<Packet> {
        match (self.phase, packet) {
            (_, Packet::Reset) => self.reset(),
            (Phase::Unborn, Packet::Connect) => {
                self.enter(Phase::Open);
                return Some(Packet::Accept);
            }
            (Phase::Connecting, Packet::Accept) => self.enter(Phase::Open),
            (Phase::Open, Packet::Data(bytes)) => self.received.push_back(bytes),
            (Phase::Open | Phase::ShutDown, Packet::Finish) => self.peer_has_finished = true,
            _ => return Some(Packet::Reset),
        }
        wake(&mut self.reader);
        None
    }

    pub(super) fn reset(&mut self) {
        self.outgoing.retain(|(_, packet)| matches!(packet, Packet::Reset));
        match self.phase {
            Phase::Connecting => self.enter(Phase::Failed(ErrorKind::ConnectionRefused)),
            Phase::Open => self.enter(Phase::Failed(ErrorKind::ConnectionReset)),
            _ => {}
        }
    }

    /// Lets go of this end, and returns what tells the other. As in Linux, unread bytes make that a reset.
    pub(super) fn close(&mut self) -> Option<Packet> {
        let farewell = match self.phase {
            Phase::Open if self.received.is_empty() => Some(Packet::Finish),
            Phase::ShutDown if self.received.is_empty() => None,
            Phase::Connecting | Phase::Open | Phase::ShutDown => Some(Packet::Reset),
            _ => None,
        };
        self.received.clear();
        self.enter(Phase::Closed);
        farewell
    }

    /// TCP keeps asking while it waits to connect or for room to write, so it finds out about a reboot.
    pub(super) fn probe_if_waiting(&mut self) {
        if self.outgoing.is_empty() && (self.phase == Phase::Connecting || self.window_bytes == 0) {
            self.outgoing.push_back((Instant::default(), Packet::Probe));
        }
    }

    pub(super) fn widen_window(&mut self, bytes: usize) {
        if bytes > 0 {
            self.window_bytes += bytes;
            wake(&mut self.writer);
        }
    }

    pub(super) fn poll_connected(&mut self, context: &Context<'_>) -> Poll<io::Result<()>> {
        match self.phase {
            Phase::Connecting => wait(&mut self.writer, context),
            Phase::Failed(kind) => Poll::Ready(Err(kind.into())),
            _ => Poll::Ready(Ok(())),
        }
    }

    pub(super) fn poll_read(
        &mut self,
        context: &Context<'_>,
        dice: &mut Dice,
        buffer: &mut BytesMut,
    ) -> Poll<io::Result<usize>> {
        if self.received.is_empty() {
            return match self.phase {
                _ if self.peer_has_finished => Poll::Ready(Ok(0)),
                Phase::Open => wait(&mut self.reader, context),
                Phase::Failed(kind) => Poll::Ready(Err(kind.into())),
                _ => Poll::Ready(Ok(0)),
            };
        }
        let len = dice.portion(self.unread_bytes().min(buffer.capacity() - buffer.len()));
        let filled = buffer.len() + len;
        while buffer.len() < filled {
            let first = &mut self.received[0];
            let taken = first.len().min(filled - buffer.len());
            buffer.extend_from_slice(&first[..taken]);
            first.advance(taken);
            self.received.pop_front_if(|first| first.is_empty());
        }
        self.unacknowledged_bytes += len;
        Poll::Ready(Ok(len))
    }

    /// The leading bytes of `slices` that are to be sent now.
    pub(super) fn poll_write(
        &mut self,
        context: &Context<'_>,
        dice: &mut Dice,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<Bytes>> {
        if self.phase != Phase::Open {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        if self.window_bytes == 0 {
            return wait(&mut self.writer, context);
        }
        let len = dice.portion(slices.iter().map(|slice| slice.len()).sum::<usize>().min(self.window_bytes));
        self.window_bytes -= len;
        let mut bytes = Vec::with_capacity(len);
        for slice in slices {
            bytes.extend_from_slice(&slice[..slice.len().min(len - bytes.len())]);
        }
        Poll::Ready(Ok(bytes.into()))
    }
}
