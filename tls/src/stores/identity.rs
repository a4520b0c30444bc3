//! A key with the certificates to present for it.

use openssl::pkey::{PKey, Private};
use openssl::x509::X509;

use super::Problem;

pub(super) const NO_KEY: &str = "it holds no private key; use a store with a key and its certificate";

pub(crate) struct Identity {
    pub(crate) key: PKey<Private>,
    pub(crate) certificate: X509,
    /// Nearest first.
    pub(crate) issuers: Vec<X509>,
}

impl Identity {
    /// The certificates may come in any order, and among unrelated ones.
    pub(super) fn new(key: PKey<Private>, mut certificates: Vec<X509>) -> Result<Self, Problem> {
        if certificates.is_empty() {
            return Err("it holds no certificate; add the one that was issued for its key".into());
        }
        let own = certificates
            .iter()
            .position(|certificate| certificate.public_key().is_ok_and(|public| public.public_eq(&key)))
            .ok_or("its key does not match its certificate; use the certificate that was issued for that key")?;
        let mut chain = vec![certificates.remove(own)];
        while let Some(next) = certificates.iter().position(|issuer| chain.iter().any(|it| names_issuer(it, issuer))) {
            let issuer = certificates.remove(next);
            if !chain.contains(&issuer) {
                chain.push(issuer);
            }
        }
        Ok(Self { key, certificate: chain.remove(0), issuers: chain })
    }
}

fn names_issuer(certificate: &X509, issuer: &X509) -> bool {
    certificate.issuer_name().try_cmp(issuer.subject_name()).is_ok_and(|order| order.is_eq())
}
