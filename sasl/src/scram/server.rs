//! The server's side of SCRAM.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::hash::equal_in_constant_time;
use super::messages::{ClientFinal, ClientFirst};
use super::salt::decoy_salt;
use super::{Credential, Hash, MIN_ITERATIONS};
use crate::error::quoted;
use crate::names::check_authorization_id;
use crate::{Failure, Step};

type Lookup<'a> = &'a dyn Fn(Hash, &str) -> Option<Credential>;

/// A client that has been told its salt, and owes a proof.
pub(crate) struct Challenged {
    hash: Hash,
    user: String,
    gs2_header: String,
    nonce: String,
    transcript: String,
}

impl Challenged {
    /// Answers the client's first message.
    pub(crate) fn new(
        hash: Hash,
        token: &[u8],
        lookup: Lookup,
        decoy_key: &[u8],
        own_nonce: &str,
    ) -> Result<(Self, Vec<u8>), Failure> {
        let refuse = |cause| Failure::invalid_credentials(hash.mechanism(), cause);
        let first = ClientFirst::parse(token).map_err(refuse)?;
        if first.is_delegation_token {
            return Err(refuse("the client has a delegation token, and those are not supported"));
        }
        check_authorization_id(&first.authorization_id, &first.user)?;
        // Made for every user, so that an unknown one takes no longer.
        let decoy = (decoy_salt(decoy_key, hash, &first.user), MIN_ITERATIONS);
        let (salt, iterations) = lookup(hash, &first.user).map_or(decoy, |known| (known.salt, known.iterations));
        let nonce = format!("{}{own_nonce}", first.nonce);
        let challenge = format!("r={nonce},s={},i={iterations}", BASE64_STANDARD.encode(salt));
        let transcript = format!("{},{challenge}", first.bare);
        let challenged = Self { hash, user: first.user, gs2_header: first.gs2_header.to_owned(), nonce, transcript };
        Ok((challenged, challenge.into_bytes()))
    }

    /// Looks the user up anew, so that a password which has been withdrawn meanwhile does not pass.
    pub(crate) fn check_proof(self, token: &[u8], lookup: Lookup) -> Result<Step, Failure> {
        let hash = self.hash;
        let refuse =
            |cause| Failure::invalid_credentials(hash.mechanism(), format!("user {}: {cause}", quoted(&self.user)));
        let last = ClientFinal::parse(token).map_err(refuse)?;
        // librdkafka before 2.6.1 puts its own nonce in front once more.
        if !last.nonce.ends_with(&self.nonce) {
            return Err(refuse("the final nonce is not the server's"));
        }
        if !self.is_bound_by(&last.channel_binding) {
            return Err(refuse("the channel binding does not repeat the GS2 header"));
        }
        if last.proof.len() != hash.output_bytes() {
            return Err(refuse("the proof has the wrong length"));
        }
        let transcript = format!("{},{}", self.transcript, last.without_proof);
        let known = lookup(hash, &self.user);
        let decoy_key = vec![0; hash.output_bytes()];
        let stored_key = known.as_ref().map_or(&decoy_key, |known| &known.stored_key);
        let matches =
            equal_in_constant_time(&hash.digest(&hash.mask(&last.proof, stored_key, &transcript)), stored_key);
        match known {
            None => Err(refuse("unknown user, or one without a credential for this mechanism")),
            Some(_) if !matches => Err(refuse("wrong password")),
            Some(known) => {
                let signature = BASE64_STANDARD.encode(hash.hmac(&known.server_key, transcript.as_bytes()));
                Ok(Step::Done { reply: format!("v={signature}").into_bytes(), user: self.user, expires_ms: None })
            }
        }
    }

    /// Kafka lets a client leave the authorization id out here. That id can only be the user, who is signed anyway.
    fn is_bound_by(&self, channel_binding: &[u8]) -> bool {
        channel_binding == self.gs2_header.as_bytes() || (channel_binding == b"n,," && self.gs2_header.starts_with('n'))
    }
}
