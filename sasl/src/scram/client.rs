//! The client's side of SCRAM.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::hash::equal_in_constant_time;
use super::messages::{ServerFirst, server_signature};
use super::{Hash, MIN_ITERATIONS};
use crate::Error;
use crate::names::escape;

/// Well above Kafka's 16384, and still too few for a server to tie up a thread for long.
const MAX_ITERATIONS: u32 = 100_000;
const MAX_CACHED: usize = 16;
const GS2_HEADER: &str = "n,,";

pub(crate) struct Account {
    hash: Hash,
    user: String,
    password: String,
    /// Oldest first.
    cache: Mutex<VecDeque<Salted>>,
}

struct Salted {
    salt: Vec<u8>,
    iterations: u32,
    password: Vec<u8>,
}

impl Account {
    pub(crate) fn new(hash: Hash, user: &str, password: &str) -> Self {
        Self { hash, user: user.to_owned(), password: password.to_owned(), cache: Mutex::default() }
    }

    fn salted_password(&self, salt: &[u8], iterations: u32) -> Vec<u8> {
        // Held while salting, so that many connections made at once share the work.
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cached) = cache.iter().find(|cached| cached.salt == salt && cached.iterations == iterations) {
            return cached.password.clone();
        }
        if cache.len() == MAX_CACHED {
            cache.pop_front();
        }
        let password = self.hash.salt_password(&self.password, salt, iterations);
        cache.push_back(Salted { salt: salt.to_vec(), iterations, password: password.clone() });
        password
    }
}

/// A client that has sent its first message.
pub(crate) struct Greeted {
    account: Arc<Account>,
    nonce: String,
    bare: String,
}

impl Greeted {
    pub(crate) fn new(account: Arc<Account>, nonce: String) -> (Self, Vec<u8>) {
        let bare = format!("n={},r={nonce}", escape(&account.user));
        let message = format!("{GS2_HEADER}{bare}").into_bytes();
        (Self { account, nonce, bare }, message)
    }

    /// The final message, and what the server must answer it with.
    pub(crate) fn prove(self, challenge: &[u8]) -> Result<(ServerSignature, Vec<u8>), Error> {
        let first = ServerFirst::parse(challenge).map_err(distrust)?;
        if first.nonce.strip_prefix(&self.nonce).is_none_or(str::is_empty) {
            return Err(distrust("its nonce does not extend the client's"));
        }
        if !(MIN_ITERATIONS..=MAX_ITERATIONS).contains(&first.iterations) {
            let asked = first.iterations;
            return Err(distrust(&format!("it asks for {asked} iterations, not {MIN_ITERATIONS} to {MAX_ITERATIONS}")));
        }
        let hash = self.account.hash;
        let salted = self.account.salted_password(&first.salt, first.iterations);
        let credential = hash.credential(&salted, first.salt, first.iterations);
        let without_proof = format!("c={},r={}", BASE64_STANDARD.encode(GS2_HEADER), first.nonce);
        let transcript = format!("{},{},{without_proof}", self.bare, first.whole);
        let proof = BASE64_STANDARD.encode(hash.mask(&hash.client_key(&salted), &credential.stored_key, &transcript));
        let signature = ServerSignature(hash.hmac(&credential.server_key, transcript.as_bytes()));
        Ok((signature, format!("{without_proof},p={proof}").into_bytes()))
    }
}

/// Shows that the server knows the password too.
pub(crate) struct ServerSignature(Vec<u8>);

impl ServerSignature {
    pub(crate) fn verify(self, reply: &[u8]) -> Result<(), Error> {
        let signature = server_signature(reply).map_err(distrust)?;
        if equal_in_constant_time(&signature, &self.0) { Ok(()) } else { Err(distrust("its signature is wrong")) }
    }
}

fn distrust(cause: &str) -> Error {
    Error(format!(
        "the server's SCRAM answer is unacceptable: {cause}; check its address and its credential for the user"
    ))
}
