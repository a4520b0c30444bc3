//! Java's own store format.

use jks::common::{PRIVATE_KEY_TAG, TRUSTED_CERT_TAG, VERSION_01, WHITENER_MESSAGE};
use jks::decoder::Decoder;
use jks::{Certificate, KeyStoreError, keyprotector};
use openssl::pkey::PKey;
use openssl::sha::sha1;
use openssl::x509::X509;

use super::identity::{Identity, NO_KEY};
use super::{KEY_PASSWORD, KEY_STORE_PASSWORD, Problem, TRUST_STORE_PASSWORD, certificate};

const DAMAGED: &str = "it is damaged; export it again";
const DIGEST_BYTES: usize = 20;

struct Entry {
    encrypted_key: Option<Vec<u8>>,
    chain: Vec<Certificate>,
}

/// Of the first entry with a key.
pub(super) fn identity(bytes: &[u8], password: Option<&str>, key_password: Option<&str>) -> Result<Identity, Problem> {
    let password = password.ok_or(format!("a JKS key store needs its password; set {KEY_STORE_PASSWORD}"))?;
    let entries = open(bytes, Some(password), KEY_STORE_PASSWORD)?;
    let (key, chain) = entries.into_iter().find_map(|entry| Some((entry.encrypted_key?, entry.chain))).ok_or(NO_KEY)?;
    let key = keyprotector::decrypt(&key, &utf16(key_password.unwrap_or(password)), <[u8]>::to_vec)
        .map_err(|_| format!("its key cannot be decrypted; check {KEY_PASSWORD}"))?;
    let key = PKey::private_key_from_pkcs8(&key).map_err(|_| DAMAGED)?;
    Identity::new(key, chain.iter().map(|link| certificate(&link.content)).collect::<Result<_, _>>()?)
}

/// As in Java, a key's own certificate is trusted, and the rest of its chain is not.
pub(super) fn anchors(bytes: &[u8], password: Option<&str>) -> Result<Vec<X509>, Problem> {
    let entries = open(bytes, password, TRUST_STORE_PASSWORD)?;
    entries.iter().filter_map(|entry| entry.chain.first()).map(|first| certificate(&first.content)).collect()
}

/// Not `KeyStore::load`, which needs a password, garbles one that is not ASCII, and allocates by unchecked counts.
fn open(bytes: &[u8], password: Option<&str>, setting: &str) -> Result<Vec<Entry>, Problem> {
    let (body, digest) = bytes.split_last_chunk::<DIGEST_BYTES>().ok_or(DAMAGED)?;
    if password.is_some_and(|password| sha1(&[&utf16(password), WHITENER_MESSAGE, body].concat()) != *digest) {
        return Err(format!("the password is wrong, or the file is damaged; check {setting}"));
    }
    entries(body).map_err(|_| DAMAGED.into())
}

fn entries(mut body: &[u8]) -> jks::Result<Vec<Entry>> {
    let mut decoder = Decoder::new(&mut body);
    let (_magic, version, count) = (decoder.read_u32()?, decoder.read_u32()?, decoder.read_u32()?);
    let entry = |_| {
        let (tag, _alias, _created) = (decoder.read_u32()?, decoder.read_string()?, decoder.read_u64()?);
        let (encrypted_key, links) = match tag {
            // A key is framed like a certificate of the first version: a length, then bytes.
            PRIVATE_KEY_TAG => (Some(decoder.read_certificate(VERSION_01)?.content), decoder.read_u32()?),
            TRUSTED_CERT_TAG => (None, 1),
            _ => return Err(KeyStoreError::UnknownEntryTag(tag)),
        };
        let chain = (0..links).map(|_| decoder.read_certificate(version)).collect::<Result<_, _>>()?;
        Ok(Entry { encrypted_key, chain })
    };
    (0..count).map(entry).collect()
}

fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}
