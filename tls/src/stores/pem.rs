//! PEM text, whatever has become of its line breaks.

use std::sync::LazyLock;

use openssl::base64;
use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use regex::Regex;

use super::identity::{Identity, NO_KEY};
use super::{KEY_PASSWORD, Problem, certificate};

static BLOCK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)-----BEGIN\s*(?<label>[A-Z0-9\s]+?)\s*-----(?<body>.*?)-----END[^-]*-----")
        .expect("the pattern is valid")
});

pub(super) fn identity(bytes: &[u8], password: Option<&str>) -> Result<Identity, Problem> {
    Identity::new(private_key(&String::from_utf8_lossy(bytes), password)?, certificates(bytes)?)
}

pub(super) fn certificates(bytes: &[u8]) -> Result<Vec<X509>, Problem> {
    let text = String::from_utf8_lossy(bytes);
    // Otherwise a file that is still being written would load without its last certificates.
    if BLOCK.find_iter(&text).count() != text.matches("-----BEGIN").count() {
        return Err("a PEM block in it has no END line; copy it again in full".into());
    }
    let blocks = BLOCK.captures_iter(&text).filter(|block| block["label"].ends_with("CERTIFICATE"));
    blocks.map(|block| certificate(&decode(&block["body"])?)).collect()
}

fn private_key(text: &str, password: Option<&str>) -> Result<PKey<Private>, Problem> {
    let block = BLOCK.captures_iter(text).find(|block| block["label"].ends_with("PRIVATE KEY")).ok_or(NO_KEY)?;
    let password = || password.map(str::as_bytes).ok_or(format!("its key is encrypted; set {KEY_PASSWORD}"));
    let wrong_password = |_| format!("its key cannot be decrypted; check {KEY_PASSWORD}");
    if block["label"].starts_with("ENCRYPTED") {
        PKey::private_key_from_pkcs8_passphrase(&decode(&block["body"])?, password()?).map_err(wrong_password)
    } else if block["body"].contains("Proc-Type:") {
        // OpenSSL's older encryption, whose parameters are in header lines.
        PKey::private_key_from_pem_passphrase(block[0].as_bytes(), password()?).map_err(wrong_password)
    } else {
        PKey::private_key_from_der(&decode(&block["body"])?).map_err(|_| "its key is damaged; export it again".into())
    }
}

fn decode(body: &str) -> Result<Vec<u8>, Problem> {
    // Environment variables keep the escapes and continuations that a properties file would resolve.
    let mut encoded = body.replace("\\r", "").replace("\\n", "");
    encoded.retain(|character| !character.is_whitespace() && character != '\\');
    base64::decode_block(&encoded).map_err(|_| "a PEM block in it is not Base64; copy it again in full".into())
}
