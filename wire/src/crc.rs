//! The checksum of record batches, and of everything that we store.

use crc_fast::{CrcAlgorithm, Digest};

/// The CRC-32C of `bytes`, appended to bytes whose CRC-32C is `seed`. Start with a seed of 0.
pub fn crc32c(seed: u32, bytes: &[u8]) -> u32 {
    if seed == 0 {
        // Setting up a digest costs as much as summing a short input.
        return crc_fast::crc32_iscsi(bytes);
    }
    let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, u64::from(!seed));
    digest.update(bytes);
    digest.finalize() as u32
}

#[cfg(test)]
mod tests {
    use super::crc32c;

    #[test]
    fn matches_the_published_check_value() {
        assert_eq!(crc32c(0, b"123456789"), 0xe306_9283);
    }

    #[test]
    fn appends_at_any_cut() {
        let bytes: Vec<u8> = (0..5000u32).map(|n| (n * n % 251) as u8).collect();
        for cut in 0..=bytes.len() {
            let (first, second) = bytes.split_at(cut);
            assert_eq!(crc32c(crc32c(0, first), second), crc32c(0, &bytes), "cut at {cut}");
        }
    }
}
