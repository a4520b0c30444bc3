//! PKCS#12, which keytool has made by default since Java 9.

use openssl::pkcs12::{ParsedPkcs12_2, Pkcs12};
use openssl::x509::X509;

use super::identity::{Identity, NO_KEY};
use super::{KEY_STORE_PASSWORD, Problem, TRUST_STORE_PASSWORD};
use crate::error::reason;
use crate::name::java_name;

pub(super) fn identity(bytes: &[u8], password: Option<&str>) -> Result<Identity, Problem> {
    let store = open(bytes, password, KEY_STORE_PASSWORD)?;
    Identity::new(store.pkey.ok_or(NO_KEY)?, store.cert.into_iter().chain(store.ca.into_iter().flatten()).collect())
}

/// As in Java, a key's own certificate is trusted, and the rest of its chain is not.
pub(super) fn anchors(bytes: &[u8], password: Option<&str>) -> Result<Vec<X509>, Problem> {
    let store = open(bytes, password, TRUST_STORE_PASSWORD)?;
    let entries = store.ca.into_iter().flatten().filter(|other| store.pkey.is_none() || is_own_entry(other));
    Ok(store.cert.into_iter().chain(entries).collect())
}

/// OpenSSL hides Java's mark of trust. But a link of a chain has no alias, or has its subject for one.
fn is_own_entry(certificate: &X509) -> bool {
    certificate
        .alias()
        .is_some_and(|alias| java_name(certificate.subject_name()).is_some_and(|it| it.as_bytes() != alias))
}

fn open(bytes: &[u8], password: Option<&str>, setting: &str) -> Result<ParsedPkcs12_2, Problem> {
    let store = Pkcs12::from_der(bytes).map_err(|_| "it is damaged, or is not a PKCS12 store; export it again")?;
    store.parse2(password.unwrap_or_default()).map_err(|errors| match reason(&errors) {
        "mac verify failure" => format!("the password is missing or wrong; check {setting}"),
        "unsupported" => "its cipher is missing; install OpenSSL's legacy provider, or export it again".into(),
        other => format!("it cannot be decrypted ({other}); the store and its key must both have {setting}"),
    })
}
