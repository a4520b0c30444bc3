//! The client's first message.

use super::validator::Identity;
use crate::error::quoted;
use crate::jaas::Entry;
use crate::names::{check_authorization_id, is_extension_key, split_gs2_header};
use crate::{Error, Failure, Step};

/// Ends each key and value. On its own, it acknowledges the server's error.
pub(crate) const SEPARATOR: &str = "\x01";
pub(crate) const INVALID_TOKEN: &str = r#"{"status":"invalid_token"}"#;
const MAX_MESSAGE_BYTES: usize = 128 << 10;

pub(crate) struct Bearer<'a> {
    authorization_id: String,
    pub(crate) token: &'a str,
}

impl<'a> Bearer<'a> {
    pub(crate) fn parse(message: &'a [u8]) -> Result<Self, Failure> {
        Self::parse_or_explain(message).map_err(|cause| Failure::invalid_credentials("OAUTHBEARER", cause))
    }

    fn parse_or_explain(message: &'a [u8]) -> Result<Self, &'static str> {
        if message.len() > MAX_MESSAGE_BYTES {
            return Err("the message is longer than 128 KiB");
        }
        let (authorization_id, rest) = split_gs2_header(str::from_utf8(message).or(Err("the message is not UTF-8"))?)?;
        let pairs = rest.strip_prefix(SEPARATOR).and_then(|rest| rest.strip_suffix("\x01\x01"));
        let mut auth = None;
        for pair in pairs.ok_or("the message lacks the separators of RFC 7628")?.split(SEPARATOR) {
            match pair.split_once('=') {
                Some(("auth", _)) if auth.is_some() => return Err("the message has two auth values"),
                Some(("auth", value)) => auth = Some(value),
                Some((key, value)) if is_extension(key, value) => {}
                _ => return Err("an extension is not of the form key=value"),
            }
        }
        match auth.and_then(|auth| auth.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("Bearer") => {
                Ok(Self { authorization_id, token: token.trim() })
            }
            _ => Err("the message has no Bearer token"),
        }
    }

    pub(crate) fn accept(self, Identity { user, expires_ms }: Identity) -> Result<Step, Failure> {
        check_authorization_id(&self.authorization_id, &user).map_err(|failure| {
            let (id, user) = (quoted(&self.authorization_id), &user);
            let told = format!(
                "Authentication failed: Client requested an authorization id ({id}) that is different from the \
                 token's principal name ({user})"
            );
            Failure { told, ..failure }
        })?;
        Ok(Step::Done { reply: Vec::new(), user, expires_ms: Some(expires_ms) })
    }
}

pub(super) fn compose(token: &str, extensions: &str) -> Vec<u8> {
    format!("n,,{SEPARATOR}auth=Bearer {token}{SEPARATOR}{extensions}{SEPARATOR}").into_bytes()
}

/// The `extension_*` options, as [`compose`] takes them.
pub(super) fn extensions(entry: &Entry) -> Result<String, Error> {
    let encode = |(key, value)| {
        if key == "auth" || !is_extension(key, value) {
            return Err(Error(format!(
                "an extension_ option in {} is invalid; name it with letters, not auth, and give it printable ASCII",
                entry.origin
            )));
        }
        Ok(format!("{key}={value}{SEPARATOR}"))
    };
    entry.with_prefix("extension_").map(encode).collect()
}

fn is_extension(key: &str, value: &str) -> bool {
    is_extension_key(key) && value.bytes().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}
