//! The codecs of record batches. We write what Java's codecs write, and read what any client writes, up to a limit.

mod gzip;
mod lz4;
mod output;
mod snappy;
mod zstd;

use output::Output;

/// The most that the records of one batch may decompress to.
pub const MAX_DECOMPRESSED_BYTES: usize = 64 << 20;

/// A batch's codec. The discriminants are those of the batch attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Malformed,
    TooLarge,
}

impl Compression {
    /// Every codec, in the order of their ids.
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// Appends the compressed form of `plain` to `out`.
    pub(crate) fn compress(self, plain: &[u8], out: &mut Vec<u8>) {
        self.compress_at(None, plain, out);
    }

    /// Only gzip and zstd have levels. `None` is the usual one.
    pub(crate) fn compress_at(self, level: Option<i32>, plain: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::None => out.extend_from_slice(plain),
            Self::Gzip => gzip::compress(level, plain, out),
            Self::Snappy => snappy::compress(plain, out),
            Self::Lz4 => lz4::compress(plain, out),
            Self::Zstd => zstd::compress(level, plain, out),
        }
    }

    /// Lends the decompressed form of `input` to `read`.
    pub(crate) fn with_decompressed<T>(self, input: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<T, Fault> {
        let decompress = match self {
            Self::None => return Ok(read(input)),
            Self::Gzip => gzip::decompress,
            Self::Snappy => snappy::decompress,
            Self::Lz4 => lz4::decompress,
            Self::Zstd => zstd::decompress,
        };
        let mut output = Output::reuse();
        decompress(input, &mut output)?;
        Ok(read(output.filled()))
    }
}

/// Splits `count` bytes off the front of `input`.
fn take<'a>(input: &mut &'a [u8], count: usize) -> Result<&'a [u8], Fault> {
    input.split_off(..count).ok_or(Fault::Malformed)
}

fn take_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Fault> {
    let (array, rest) = input.split_first_chunk().ok_or(Fault::Malformed)?;
    *input = rest;
    Ok(*array)
}

fn require(condition: bool) -> Result<(), Fault> {
    condition.then_some(()).ok_or(Fault::Malformed)
}
