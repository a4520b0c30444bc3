//! SCRAM's arithmetic.

use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use openssl::{memcmp, pkcs5, sha};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hash {
    Sha256,
    Sha512,
}

/// What a server keeps of a password. It has no `Debug`, so that it cannot be logged.
#[derive(Clone)]
pub struct Credential {
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl Hash {
    pub fn from_mechanism(name: &str) -> Option<Self> {
        [Self::Sha256, Self::Sha512].into_iter().find(|hash| hash.mechanism() == name)
    }

    pub fn mechanism(self) -> &'static str {
        match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        }
    }

    /// PBKDF2, which is slow on purpose.
    pub fn salt_password(self, password: &str, salt: &[u8], iterations: u32) -> Vec<u8> {
        let iterations = iterations.clamp(1, i32::MAX as u32) as usize;
        let mut salted = vec![0; self.output_bytes()];
        pkcs5::pbkdf2_hmac(password.as_bytes(), salt, iterations, self.algorithm(), &mut salted)
            .expect("OpenSSL provides PBKDF2");
        salted
    }

    pub fn credential(self, salted_password: &[u8], salt: Vec<u8>, iterations: u32) -> Credential {
        let stored_key = self.digest(&self.client_key(salted_password));
        Credential { salt, iterations, stored_key, server_key: self.hmac(salted_password, b"Server Key") }
    }

    pub(super) fn client_key(self, salted_password: &[u8]) -> Vec<u8> {
        self.hmac(salted_password, b"Client Key")
    }

    /// Turns the client key into the proof, and the proof back into the client key.
    pub(super) fn mask(self, bytes: &[u8], stored_key: &[u8], transcript: &str) -> Vec<u8> {
        bytes.iter().zip(self.hmac(stored_key, transcript.as_bytes())).map(|(byte, mask)| byte ^ mask).collect()
    }

    pub(super) fn output_bytes(self) -> usize {
        self.algorithm().size()
    }

    pub(super) fn digest(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha256 => sha::sha256(bytes).into(),
            Self::Sha512 => sha::sha512(bytes).into(),
        }
    }

    pub(super) fn hmac(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        // OpenSSL may refuse an empty key. HMAC pads keys with zeros, so this is the same one.
        let key = if key.is_empty() { &[0] } else { key };
        PKey::hmac(key)
            .and_then(|key| Signer::new(self.algorithm(), &key)?.sign_oneshot_to_vec(message))
            .expect("OpenSSL provides HMAC")
    }

    fn algorithm(self) -> MessageDigest {
        match self {
            Self::Sha256 => MessageDigest::sha256(),
            Self::Sha512 => MessageDigest::sha512(),
        }
    }
}

pub(super) fn equal_in_constant_time(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len() && memcmp::eq(left, right)
}
