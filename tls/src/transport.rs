//! The two buffers that OpenSSL takes for its socket.

use std::io::{self, Read, Write};

use bytes::{Buf, BytesMut};

const HEADER_BYTES: usize = 5;
const MAX_CIPHERTEXT_BYTES: usize = (16 << 10) + 2048;
pub(crate) const NOT_TLS: &str = "it does not speak TLS";

#[derive(Default)]
pub(crate) struct Buffer {
    pub(crate) bytes: BytesMut,
    /// The largest capacity seen, because advancing hides the start of an allocation.
    held_bytes: usize,
}

impl Buffer {
    pub(crate) fn note_capacity(&mut self) {
        self.held_bytes = self.held_bytes.max(self.bytes.capacity());
    }

    pub(crate) fn release(&mut self) {
        self.note_capacity();
        if self.bytes.len() <= self.held_bytes / 4 {
            *self = Self { bytes: BytesMut::from(&self.bytes[..]), held_bytes: 0 };
        }
    }
}

/// Gives OpenSSL only whole records, so that part of one stays here, where it is counted and takes only its own size.
#[derive(Default)]
pub(crate) struct Transport {
    pub(crate) incoming: Buffer,
    pub(crate) outgoing: Buffer,
    /// Of the record that OpenSSL is reading.
    unread_bytes: usize,
}

impl Transport {
    fn next_record_len(&self) -> io::Result<usize> {
        let invalid = |reason| Err(io::Error::new(io::ErrorKind::InvalidData, reason));
        match self.incoming.bytes[..] {
            [20..=23, 3, _, high, low, ref body @ ..] => match usize::from(u16::from_be_bytes([high, low])) {
                len if len > MAX_CIPHERTEXT_BYTES => invalid("it sent an oversized TLS record"),
                len if len <= body.len() => Ok(HEADER_BYTES + len),
                _ => Err(io::ErrorKind::WouldBlock.into()),
            },
            [] | [20..=23] | [20..=23, 3, ..] => Err(io::ErrorKind::WouldBlock.into()),
            _ => invalid(NOT_TLS),
        }
    }
}

impl Read for Transport {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.unread_bytes == 0 {
            self.unread_bytes = self.next_record_len()?;
        }
        self.incoming.note_capacity();
        let len = into.len().min(self.unread_bytes).min(self.incoming.bytes.len());
        self.incoming.bytes.copy_to_slice(&mut into[..len]);
        self.unread_bytes -= len;
        Ok(len)
    }
}

impl Write for Transport {
    fn write(&mut self, ciphertext: &[u8]) -> io::Result<usize> {
        self.outgoing.bytes.extend_from_slice(ciphertext);
        self.outgoing.note_capacity();
        Ok(ciphertext.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
