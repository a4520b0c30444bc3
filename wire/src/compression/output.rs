//! The buffer that the codecs decompress into. It grows with what they produce, never with what the input claims.

use std::cell::Cell;

use super::{Fault, MAX_DECOMPRESSED_BYTES};

const FIRST_BYTES: usize = 64 << 10;
/// The largest buffer that a thread keeps between batches.
const KEPT_BYTES: usize = 4 << 20;

thread_local! {
    static KEPT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub(super) struct Output {
    /// Keeps its full length between uses, so that it is zeroed only once.
    buffer: Vec<u8>,
    filled: usize,
}

impl Output {
    pub(super) fn reuse() -> Self {
        Self { buffer: KEPT.take(), filled: 0 }
    }

    pub(super) fn filled(&self) -> &[u8] {
        &self.buffer[..self.filled]
    }

    /// Offers `write` more and more room until it has enough, and returns how many bytes it then wrote.
    /// `write` answers `None` when the room is too small.
    pub(super) fn append(
        &mut self,
        mut write: impl FnMut(&mut [u8]) -> Result<Option<usize>, Fault>,
    ) -> Result<usize, Fault> {
        loop {
            if let Some(written) = write(&mut self.buffer[self.filled..])? {
                self.filled += written;
                return Ok(written);
            }
            self.grow()?;
        }
    }

    fn grow(&mut self) -> Result<(), Fault> {
        let size = self.buffer.len();
        if size == MAX_DECOMPRESSED_BYTES {
            return Err(Fault::TooLarge);
        }
        let grown = (size * 4).clamp(FIRST_BYTES, MAX_DECOMPRESSED_BYTES);
        let mut buffer = vec![0; grown];
        buffer[..self.filled].copy_from_slice(self.filled());
        self.buffer = buffer;
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if self.buffer.len() <= KEPT_BYTES {
            KEPT.set(std::mem::take(&mut self.buffer));
        }
    }
}
