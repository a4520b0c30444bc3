//! Key stores and trust stores, in the formats that Kafka reads.

mod identity;
mod jks;
mod pem;
mod pkcs12;
mod source;

use std::sync::Once;

use openssl::provider::Provider;
use openssl::x509::X509;

pub(crate) use self::identity::Identity;
use self::source::Store;
use crate::error::Error;
use crate::properties::{Properties, value};

const KEY_PASSWORD: &str = "ssl.key.password";
const KEY_STORE_PASSWORD: &str = "ssl.keystore.password";
const TRUST_STORE_PASSWORD: &str = "ssl.truststore.password";

/// The cause and the remedy. The store adds its own name.
type Problem = String;

/// The trust store's certificates, or `None` if no trust store is set.
pub fn trusted_certificates(properties: &Properties) -> Result<Option<Vec<X509>>, Error> {
    Store::trust(properties)?.map(|store| store.anchors(properties)).transpose()
}

/// The stores' bytes at one moment.
#[derive(PartialEq)]
pub(crate) struct Stores {
    pub(crate) keys: Option<Store>,
    pub(crate) trust: Option<Store>,
}

impl Stores {
    /// Fails only for settings that contradict each other. An unreadable file fails when it is used.
    pub(crate) fn read(properties: &Properties) -> Result<Self, Error> {
        Ok(Self { keys: Store::keys(properties)?, trust: Store::trust(properties)? })
    }
}

impl Store {
    pub(crate) fn identity(&self, properties: &Properties) -> Result<Identity, Error> {
        let store_password = password(properties, KEY_STORE_PASSWORD)?;
        let key_password = password(properties, KEY_PASSWORD)?;
        self.decode(|format, bytes| match format {
            Format::Jks => jks::identity(bytes, store_password, key_password),
            Format::Pem => pem::identity(bytes, key_password),
            Format::Pkcs12 => pkcs12::identity(bytes, store_password.or(key_password)),
        })
    }

    pub(crate) fn anchors(&self, properties: &Properties) -> Result<Vec<X509>, Error> {
        let password = password(properties, TRUST_STORE_PASSWORD)?;
        let anchors = self.decode(|format, bytes| match format {
            Format::Jks => jks::anchors(bytes, password),
            Format::Pem => pem::certificates(bytes),
            Format::Pkcs12 => pkcs12::anchors(bytes, password),
        })?;
        if anchors.is_empty() {
            return Err(self.error("it holds no certificate; add those of the authorities to trust"));
        }
        Ok(anchors)
    }

    fn decode<T>(&self, decode: impl FnOnce(Format, &[u8]) -> Result<T, Problem>) -> Result<T, Error> {
        load_legacy_ciphers();
        let bytes = self.bytes()?;
        Format::of(bytes).and_then(|format| decode(format, bytes)).map_err(|problem| self.error(problem))
    }
}

enum Format {
    Jks,
    Pem,
    Pkcs12,
}

impl Format {
    /// By content, because Java opens either binary format under either type, and many files rely on that.
    fn of(bytes: &[u8]) -> Result<Self, Problem> {
        match bytes {
            [0xfe, 0xed, 0xfe, 0xed, ..] => Ok(Self::Jks),
            // The start of an ASN.1 sequence too long to be text.
            [0x30, 0x80..=0x84, ..] => Ok(Self::Pkcs12),
            _ if String::from_utf8_lossy(bytes).contains("-----BEGIN") => Ok(Self::Pem),
            _ => Err("it is not a JKS, PKCS12 or PEM store; convert it to one of those".into()),
        }
    }
}

fn password<'a>(properties: &'a Properties, name: &str) -> Result<Option<&'a str>, Error> {
    match value(properties, name) {
        Some(password) if password.contains('\0') => Err(Error::new(name, "it holds a NUL character; remove that")),
        password => Ok(password),
    }
}

fn certificate(der: &[u8]) -> Result<X509, Problem> {
    X509::from_der(der).map_err(|_| "a certificate in it is damaged; export it again".into())
}

/// Old versions of keytool encrypt with RC2. Without this provider, only their stores fail.
fn load_legacy_ciphers() {
    static LOADED: Once = Once::new();
    // Dropping the provider would unload it.
    LOADED.call_once(|| std::mem::forget(Provider::try_load(None, "legacy", true)));
}
