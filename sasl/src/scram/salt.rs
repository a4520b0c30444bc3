//! Salts and nonces. All have the shape of Kafka's, 130 bits in base 36, so a made-up salt does not stand out.

use std::sync::LazyLock;

use super::Hash;

const SEED_BYTES: usize = 17;

static DECOY_KEY: LazyLock<[u8; SEED_BYTES]> = LazyLock::new(random_seed);

pub fn random_salt() -> Vec<u8> {
    random_text().into_bytes()
}

pub(crate) fn random_text() -> String {
    base36(&random_seed())
}

/// For a user who does not exist. It stays the same, as a real one would; without a `key`, while the process lives.
pub(super) fn decoy_salt(key: &[u8], hash: Hash, user: &str) -> Vec<u8> {
    base36(&hash.hmac(if key.is_empty() { &*DECOY_KEY } else { key }, user.as_bytes())).into_bytes()
}

fn random_seed() -> [u8; SEED_BYTES] {
    let mut seed = [0; SEED_BYTES];
    openssl::rand::rand_bytes(&mut seed).expect("OpenSSL provides random bytes");
    seed
}

fn base36(seed: &[u8]) -> String {
    let mut number = seed[..SEED_BYTES].to_vec();
    number[0] &= 0b11;
    let mut digits = Vec::new();
    while digits.is_empty() || number.iter().any(|&byte| byte != 0) {
        let mut remainder = 0;
        for byte in &mut number {
            let dividend = (remainder << 8) | u32::from(*byte);
            (*byte, remainder) = ((dividend / 36) as u8, dividend % 36);
        }
        digits.extend(char::from_digit(remainder, 36));
    }
    digits.into_iter().rev().collect()
}
