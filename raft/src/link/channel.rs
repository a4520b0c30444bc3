//! Frames between nodes: a length, a CRC-32C, a structure in borsh that the CRC covers, and then any record batches,
//! which have CRCs of their own.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::{io, mem};

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::{Buf, Bytes};
use futures_util::future::LocalBoxFuture;
use quoll_wire::crc32c;

/// Copying a batch up to this size costs less than giving it a slice of its own in a vectored write.
const COPY_BYTES: usize = 2 << 10;

/// A connection to another node.
pub trait Channel {
    /// The next frame, without its length.
    fn poll_frame(&self, context: &mut Context<'_>) -> Poll<io::Result<Bytes>>;
    /// How much of the next frame has arrived.
    fn partial_bytes(&self) -> usize;
    /// Writes whole frames, and leaves the queue empty.
    fn write<'a>(&'a self, chunks: &'a mut VecDeque<Bytes>) -> LocalBoxFuture<'a, io::Result<()>>;
}

impl dyn Channel + '_ {
    pub async fn send(&self, value: &impl BorshSerialize) -> io::Result<()> {
        self.send_with(value, &[]).await
    }

    pub async fn receive<T: BorshDeserialize>(&self) -> io::Result<T> {
        self.receive_with().await.map(|(value, _)| value)
    }

    pub(crate) async fn send_with(&self, value: &impl BorshSerialize, batches: &[Bytes]) -> io::Result<()> {
        let mut outbox = Outbox::default();
        outbox.push(value, batches);
        self.write(&mut outbox.take()).await
    }

    pub(crate) async fn receive_with<T: BorshDeserialize>(&self) -> io::Result<(T, Bytes)> {
        open(poll_fn(|context| self.poll_frame(context)).await?)
    }
}

pub(crate) fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("a frame has {what}"))
}

pub(super) fn open<T: BorshDeserialize>(mut frame: Bytes) -> io::Result<(T, Bytes)> {
    let crc = frame.try_get_u32_le().map_err(|_| malformed("no checksum"))?;
    let mut rest = &frame[..];
    let value = T::deserialize(&mut rest).map_err(|_| malformed("an unknown layout"))?;
    let covered = frame.split_to(frame.len() - rest.len());
    if crc32c(0, &covered) == crc { Ok((value, frame)) } else { Err(malformed("a wrong checksum")) }
}

/// Frames that are ready to be written.
#[derive(Default)]
pub(super) struct Outbox {
    chunks: VecDeque<Bytes>,
    last_chunk: Vec<u8>,
}

impl Outbox {
    /// Returns the size of the frame.
    pub(super) fn push(&mut self, value: &impl BorshSerialize, batches: &[Bytes]) -> usize {
        let start = self.last_chunk.len();
        self.last_chunk.extend([0; 8]);
        value.serialize(&mut self.last_chunk).expect("writing to memory cannot fail");
        let (prefix, covered) = self.last_chunk[start..].split_at_mut(8);
        let len = 4 + covered.len() + batches.iter().map(Bytes::len).sum::<usize>();
        prefix[..4].copy_from_slice(&u32::try_from(len).unwrap_or(u32::MAX).to_be_bytes());
        prefix[4..].copy_from_slice(&crc32c(0, covered).to_le_bytes());
        for batch in batches {
            if batch.len() <= COPY_BYTES {
                self.last_chunk.extend_from_slice(batch);
            } else {
                self.end_chunk();
                self.chunks.push_back(batch.clone());
            }
        }
        4 + len
    }

    pub(super) fn take(&mut self) -> VecDeque<Bytes> {
        self.end_chunk();
        mem::take(&mut self.chunks)
    }

    fn end_chunk(&mut self) {
        if !self.last_chunk.is_empty() {
            self.chunks.push_back(mem::take(&mut self.last_chunk).into());
        }
    }
}
