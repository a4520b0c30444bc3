//! Parses SCRAM's four messages. An error never holds any of the message.

use std::str::Split;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::names::{check_user, is_extension_key, split_gs2_header, unescape};

/// A server holds the first message until the last, for a client that it knows nothing about.
const MAX_MESSAGE_BYTES: usize = 16 << 10;

type Parsed<T> = Result<T, &'static str>;

pub(super) struct ClientFirst<'a> {
    pub(super) gs2_header: &'a str,
    /// All that follows the header.
    pub(super) bare: &'a str,
    pub(super) authorization_id: String,
    pub(super) user: String,
    pub(super) nonce: &'a str,
    pub(super) is_delegation_token: bool,
}

impl<'a> ClientFirst<'a> {
    pub(super) fn parse(token: &'a [u8]) -> Parsed<Self> {
        let message = text(token)?;
        let (authorization_id, bare) = split_gs2_header(message)?;
        let mut attributes = Attributes::of(bare);
        let user = unescape(attributes.next("n=").ok_or("the user name is missing")?)?;
        check_user(&user)?;
        let nonce = attributes.nonce()?;
        let is_delegation_token = attributes
            .extensions()?
            .iter()
            .any(|(key, value)| *key == "tokenauth" && value.eq_ignore_ascii_case("true"));
        let gs2_header = &message[..message.len() - bare.len()];
        Ok(Self { gs2_header, bare, authorization_id, user, nonce, is_delegation_token })
    }
}

pub(super) struct ServerFirst<'a> {
    pub(super) whole: &'a str,
    pub(super) nonce: &'a str,
    pub(super) salt: Vec<u8>,
    pub(super) iterations: u32,
}

impl<'a> ServerFirst<'a> {
    pub(super) fn parse(token: &'a [u8]) -> Parsed<Self> {
        let whole = text(token)?;
        let mut attributes = Attributes::of(whole);
        let nonce = attributes.nonce()?;
        let salt = attributes.base64("s=").ok_or("the salt is missing or not base64")?;
        let iterations = attributes.next("i=").and_then(|count| count.parse().ok());
        let iterations = iterations.ok_or("the iteration count is missing or not a number")?;
        attributes.extensions()?;
        Ok(Self { whole, nonce, salt, iterations })
    }
}

pub(super) struct ClientFinal<'a> {
    pub(super) without_proof: &'a str,
    pub(super) channel_binding: Vec<u8>,
    pub(super) nonce: &'a str,
    pub(super) proof: Vec<u8>,
}

impl<'a> ClientFinal<'a> {
    pub(super) fn parse(token: &'a [u8]) -> Parsed<Self> {
        let (without_proof, last) = text(token)?.rsplit_once(',').ok_or("the proof is missing")?;
        let proof = Attributes::of(last).base64("p=").ok_or("the proof is missing or not base64")?;
        let mut attributes = Attributes::of(without_proof);
        let channel_binding = attributes.base64("c=").ok_or("the channel binding is missing or not base64")?;
        let nonce = attributes.nonce()?;
        attributes.extensions()?;
        Ok(Self { without_proof, channel_binding, nonce, proof })
    }
}

/// From the server's final message.
pub(super) fn server_signature(token: &[u8]) -> Parsed<Vec<u8>> {
    let message = text(token)?;
    if message.starts_with("e=") {
        return Err("it refused the proof");
    }
    let mut attributes = Attributes::of(message);
    let signature = attributes.base64("v=").ok_or("the signature is missing or not base64")?;
    attributes.extensions()?;
    Ok(signature)
}

fn text(token: &[u8]) -> Parsed<&str> {
    if token.len() > MAX_MESSAGE_BYTES {
        return Err("the message is longer than 16 KiB");
    }
    str::from_utf8(token).map_err(|_| "the message is not UTF-8")
}

struct Attributes<'a>(Split<'a, char>);

impl<'a> Attributes<'a> {
    fn of(text: &'a str) -> Self {
        Self(text.split(','))
    }

    fn next(&mut self, prefix: &str) -> Option<&'a str> {
        self.0.next()?.strip_prefix(prefix)
    }

    fn base64(&mut self, prefix: &str) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.next(prefix)?).ok()
    }

    fn nonce(&mut self) -> Parsed<&'a str> {
        let is_printable = |nonce: &&str| !nonce.is_empty() && nonce.bytes().all(|byte| byte.is_ascii_graphic());
        self.next("r=").filter(is_printable).ok_or("the nonce is missing or not printable")
    }

    fn extensions(self) -> Parsed<Vec<(&'a str, &'a str)>> {
        let extension = |text: &'a str| text.split_once('=').filter(|(key, _)| is_extension_key(key));
        self.0.map(|text| extension(text).ok_or("an extension is not of the form key=value")).collect()
    }
}
