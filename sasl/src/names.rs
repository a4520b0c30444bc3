//! User names and authorization ids, as all the mechanisms treat them.

use crate::Failure;
use crate::error::quoted;

const MAX_USER_BYTES: usize = 1024;

pub(crate) fn check_user(user: &str) -> Result<(), &'static str> {
    match user.len() {
        0 => Err("the user name is empty"),
        1..=MAX_USER_BYTES if user.contains('\0') => Err("the user name holds a NUL"),
        1..=MAX_USER_BYTES => Ok(()),
        _ => Err("the user name is longer than 1024 bytes"),
    }
}

/// Nobody may act as somebody else.
pub(crate) fn check_authorization_id(authorization_id: &str, user: &str) -> Result<(), Failure> {
    if authorization_id.is_empty() || authorization_id == user {
        return Ok(());
    }
    Err(Failure::new(
        "Authentication failed: Client requested an authorization id that is different from username",
        format!("user {} asked to act as {}", quoted(user), quoted(authorization_id)),
    ))
}

/// To RFC 5802's `saslname`.
pub(crate) fn escape(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

pub(crate) fn unescape(escaped: &str) -> Result<String, &'static str> {
    if !escaped.split('=').skip(1).all(|rest| rest.starts_with("2C") || rest.starts_with("3D")) {
        return Err("a name holds an = that starts neither =2C nor =3D");
    }
    Ok(escaped.replace("=2C", ",").replace("=3D", "="))
}

/// The authorization id in the GS2 header of RFC 5801, and what follows the header.
pub(crate) fn split_gs2_header(message: &str) -> Result<(String, &str), &'static str> {
    if message.starts_with("p=") {
        return Err("the client requires channel binding, which is not supported");
    }
    let malformed = "the message does not start with a GS2 header";
    let after_flag = message.strip_prefix("n,").or_else(|| message.strip_prefix("y,")).ok_or(malformed)?;
    match after_flag.split_once(',').ok_or(malformed)? {
        ("", rest) => Ok((String::new(), rest)),
        (id, rest) => Ok((unescape(id.strip_prefix("a=").ok_or(malformed)?)?, rest)),
    }
}

/// Whether Kafka takes this as the key of a SCRAM or OAUTHBEARER extension.
pub(crate) fn is_extension_key(key: &str) -> bool {
    !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphabetic())
}
