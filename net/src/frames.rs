//! Length-prefixed frames on a stream: many per read, and many per vectored write.

use std::collections::VecDeque;
use std::future::{pending, poll_fn};
use std::io::{self, IoSlice};

use bytes::{Buf, Bytes, BytesMut};
use quoll_io::runtime::{Runtime, Stream};

const PREFIX_BYTES: usize = 4;
pub(crate) const READ_BYTES: usize = 32 << 10;
/// Linux's `IOV_MAX`.
const MAX_SLICES: usize = 1024;

/// Holds a buffer only while bytes are waiting in it, so an idle connection costs none.
///
/// All reads can be dropped unfinished and repeated without losing bytes.
pub struct FrameReader {
    buffer: BytesMut,
    /// Of the allocation that `buffer` is the end of.
    held_bytes: usize,
    read_ahead_bytes: usize,
}

impl Default for FrameReader {
    fn default() -> Self {
        Self { buffer: BytesMut::new(), held_bytes: 0, read_ahead_bytes: READ_BYTES }
    }
}

impl FrameReader {
    /// The length of the next frame, which stays unread, or `None` if the peer closed between frames.
    pub async fn next_len(&mut self, stream: &impl Stream, max_bytes: usize) -> io::Result<Option<usize>> {
        loop {
            if let Some(prefix) = self.buffer.first_chunk() {
                let claimed = i32::from_be_bytes(*prefix);
                return match usize::try_from(claimed) {
                    Ok(len) if len <= max_bytes => Ok(Some(len)),
                    _ => Err(io::Error::new(
                        io::ErrorKind::InvalidData,
                        format!("a frame claims {claimed} bytes, and the limit is {max_bytes}"),
                    )),
                };
            }
            if self.fill(stream, self.read_ahead_bytes).await? == 0 {
                return if self.buffer.is_empty() { Ok(None) } else { Err(io::ErrorKind::UnexpectedEof.into()) };
            }
        }
    }

    /// The frame whose length [`Self::next_len`] has just returned, without its prefix.
    pub async fn body(&mut self, stream: &impl Stream, len: usize) -> io::Result<Bytes> {
        let end = PREFIX_BYTES + len;
        while self.buffer.len() < end {
            // Room for the next prefix too, so that a run of large frames is read in place.
            let wanted = (end + PREFIX_BYTES).max(self.read_ahead_bytes);
            if self.buffer.capacity() < end {
                self.move_to_buffer_of(wanted);
            }
            if self.fill(stream, wanted).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        self.buffer.advance(PREFIX_BYTES);
        let frame = self.buffer.split_to(len).freeze();
        if len > READ_BYTES || self.buffer.is_empty() {
            // The first bytes of the next frame would keep all of this one in memory.
            self.move_to_buffer_of(self.buffer.len());
        }
        Ok(frame)
    }

    /// How many bytes have arrived, and not been returned yet.
    pub(crate) fn buffered(&self) -> usize {
        self.buffer.len()
    }

    /// How much of the next frame, whose length is `len`, is still to be read.
    pub(crate) fn missing_bytes(&self, len: usize) -> usize {
        (PREFIX_BYTES + len).saturating_sub(self.buffer.len())
    }

    pub(crate) fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// From now on, a buffer is larger than `bytes` only if a frame needs that.
    pub(crate) fn limit_read_ahead(&mut self, bytes: usize) {
        self.read_ahead_bytes = bytes;
    }

    /// Reads ahead until the peer has closed. Never returns if too much comes before that.
    pub(crate) async fn until_closed(&mut self, stream: &impl Stream) {
        while self.buffer.len() < self.read_ahead_bytes {
            if !matches!(self.fill(stream, self.read_ahead_bytes).await, Ok(1..)) {
                return;
            }
        }
        pending().await
    }

    /// The next frame, where the end of the stream is an error.
    pub async fn next(&mut self, stream: &impl Stream, max_bytes: usize) -> io::Result<Bytes> {
        let len = self.next_len(stream, max_bytes).await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        self.body(stream, len).await
    }

    async fn fill(&mut self, stream: &impl Stream, capacity: usize) -> io::Result<usize> {
        poll_fn(|context| {
            if self.buffer.len() == self.buffer.capacity() {
                self.move_to_buffer_of(capacity);
            }
            let read = stream.poll_read(context, &mut self.buffer);
            // A frame keeps its whole buffer, so one that is mostly unused is given up.
            if self.buffer.is_empty() || (self.held_bytes == READ_BYTES && self.buffer.len() < READ_BYTES / 2) {
                self.move_to_buffer_of(self.buffer.len());
            }
            read
        })
        .await
    }

    fn move_to_buffer_of(&mut self, capacity: usize) {
        let mut buffer = BytesMut::with_capacity(capacity);
        buffer.extend_from_slice(&self.buffer);
        (self.buffer, self.held_bytes) = (buffer, capacity);
    }
}

/// Writes `chunks` without copying them, and leaves the queue empty. If it is dropped, the unwritten rest stays there.
pub async fn write_chunks(stream: &impl Stream, chunks: &mut VecDeque<Bytes>) -> io::Result<()> {
    chunks.retain(|chunk| !chunk.is_empty());
    while !chunks.is_empty() {
        let slices: Vec<_> = chunks.iter().take(MAX_SLICES).map(|chunk| IoSlice::new(chunk)).collect();
        let mut written = poll_fn(|context| stream.poll_write(context, &slices)).await?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        while let Some(chunk) = chunks.pop_front_if(|chunk| chunk.len() <= written) {
            written -= chunk.len();
        }
        if let Some(chunk) = chunks.front_mut() {
            chunk.advance(written);
        }
    }
    Ok(())
}

/// Tries each address that the name has, in order.
pub(crate) async fn dial<R: Runtime>(host: &str, port: u16) -> io::Result<R::Stream> {
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    for candidate in R::resolve(host, port).await? {
        outcome = R::connect(candidate).await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}
