//! The server's side of PLAIN (RFC 4616).

use std::collections::HashMap;

use openssl::memcmp;
use openssl::sha::sha256;

use crate::error::quoted;
use crate::jaas::Entry;
use crate::names::{check_authorization_id, check_user};
use crate::{Error, Failure, Step};

const REFUSAL: &str = "Authentication failed: Invalid username or password";

/// Keeps digests, so that the time a comparison takes does not give away a password's length.
pub(crate) struct Users(HashMap<String, [u8; 32]>);

impl Users {
    /// Kafka starts without users too, which makes sense only if the listener `has_other_ways` in.
    pub(crate) fn new(entry: &Entry, has_other_ways: bool) -> Result<Self, Error> {
        let digests: HashMap<_, _> =
            entry.with_prefix("user_").map(|(user, password)| (user.to_owned(), sha256(password.as_bytes()))).collect();
        if digests.is_empty() && !has_other_ways {
            return Err(Error(format!(
                "PLAIN is enabled but has no users; give PlainLoginModule user_<name>=\"<password>\" options in {}",
                entry.origin
            )));
        }
        Ok(Self(digests))
    }

    pub(crate) fn check(&self, token: &[u8]) -> Result<Step, Failure> {
        let malformed = |cause| Failure::new(format!("Invalid SASL/PLAIN response: {cause}"), cause);
        let text = str::from_utf8(token).map_err(|_| malformed("the message is not UTF-8"))?;
        let [authorization_id, user, password] = text.splitn(4, '\0').collect::<Vec<_>>()[..] else {
            return Err(malformed("expected 3 tokens"));
        };
        if user.is_empty() {
            return Err(Failure::new("Authentication failed: username not specified", "the user name is empty"));
        }
        check_user(user).map_err(|cause| Failure::new(REFUSAL, cause))?;
        if password.is_empty() {
            let logged = format!("user {} gave no password", quoted(user));
            return Err(Failure::new("Authentication failed: password not specified", logged));
        }
        let known = self.0.get(user);
        let matches = memcmp::eq(known.unwrap_or(&[0; 32]), &sha256(password.as_bytes()));
        if known.is_none() || !matches {
            let cause = if known.is_some() { "wrong password for" } else { "unknown" };
            return Err(Failure::new(REFUSAL, format!("{cause} user {}", quoted(user))));
        }
        check_authorization_id(authorization_id, user)?;
        Ok(Step::Done { reply: Vec::new(), user: user.to_owned(), expires_ms: None })
    }
}
