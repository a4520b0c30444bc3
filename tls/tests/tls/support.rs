use std::io::{self, IoSlice};

use bytes::BytesMut;
use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Builder, X509Name};
use quoll_tls::{Properties, Session, Tls};

pub(crate) const CA: &str = include_str!("../fixtures/ca.pem");
pub(crate) const CERTIFICATE: &str = include_str!("../fixtures/broker.pem");
pub(crate) const KEY: &str = include_str!("../fixtures/broker.key");
pub(crate) const SUBJECT: &str = "CN=localhost,O=Quoll";
pub(crate) const VERSIONS: [&str; 2] = ["TLSv1.2", "TLSv1.3"];

/// Names without their `ssl.`, and values.
pub(crate) type Settings<'a> = [(&'a str, &'a str)];

pub(crate) fn properties(settings: &Settings) -> Properties {
    settings.iter().map(|(name, value)| (format!("ssl.{name}"), value.to_string())).collect()
}

pub(crate) fn server_properties(overrides: &Settings) -> Properties {
    let base = [("keystore.key", KEY), ("keystore.certificate.chain", CERTIFICATE), ("truststore.certificates", CA)];
    properties(&[&base, overrides].concat())
}

pub(crate) fn server(overrides: &Settings) -> Tls {
    Tls::server(&server_properties(overrides)).unwrap()
}

pub(crate) fn client(overrides: &Settings) -> Tls {
    Tls::client(&properties(&[&[("truststore.certificates", CA)], overrides].concat())).unwrap()
}

pub(crate) fn deliver(from: &mut Session, to: &mut Session) {
    to.incoming().extend_from_slice(&from.outgoing().split());
}

/// The client's session and the server's, or the first failure.
pub(crate) fn connect(client: &Tls, server: &Tls, host: &str) -> io::Result<(Session, Session)> {
    let (mut client, mut server) = (client.connect(host)?, server.accept()?);
    for _ in 0..3 {
        let client_done = client.handshake()?;
        deliver(&mut client, &mut server);
        let server_done = server.handshake()?;
        deliver(&mut server, &mut client);
        if client_done && server_done {
            return Ok((client, server));
        }
    }
    panic!("the handshake is stuck");
}

pub(crate) fn refusal(client: &Tls, server: &Tls, host: &str) -> String {
    let error = connect(client, server, host).err().expect("a refusal");
    assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    error.to_string()
}

pub(crate) fn send(session: &mut Session, bytes: &[u8]) {
    assert_eq!(session.write(&[IoSlice::new(bytes)], usize::MAX).unwrap(), bytes.len());
}

pub(crate) fn room() -> BytesMut {
    BytesMut::with_capacity(256 << 10)
}

pub(crate) fn common_name(name: &str) -> X509Name {
    let mut builder = X509Name::builder().unwrap();
    builder.append_entry_by_text("CN", name).unwrap();
    builder.build()
}

pub(crate) struct Issued {
    pub(crate) key: String,
    pub(crate) certificate: String,
}

impl Issued {
    /// An authority, that is also valid for `localhost` and 127.0.0.1. Self-signed without an issuer.
    pub(crate) fn new(name: &str, issuer: Option<&Self>) -> Self {
        Self::with(name, issuer, |_| {})
    }

    pub(crate) fn with(name: &str, issuer: Option<&Self>, change: impl FnOnce(&mut X509Builder)) -> Self {
        let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
        let key: PKey<Private> = EcKey::generate(&curve).unwrap().try_into().unwrap();
        let mut builder = X509::builder().unwrap();
        builder.set_version(2).unwrap();
        builder.set_subject_name(&common_name(name)).unwrap();
        builder.set_issuer_name(&common_name(name)).unwrap();
        builder.set_pubkey(&key).unwrap();
        builder.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
        builder.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
        builder.append_extension(BasicConstraints::new().ca().build().unwrap()).unwrap();
        let context = builder.x509v3_context(None, None);
        let hosts = SubjectAlternativeName::new().dns("localhost").ip("127.0.0.1").build(&context).unwrap();
        builder.append_extension(hosts).unwrap();
        let signer = issuer.map_or(key.clone(), |issuer| {
            builder.set_issuer_name(X509::from_pem(issuer.certificate.as_bytes()).unwrap().subject_name()).unwrap();
            PKey::private_key_from_pem(issuer.key.as_bytes()).unwrap()
        });
        change(&mut builder);
        builder.sign(&signer, MessageDigest::sha256()).unwrap();
        Self {
            key: String::from_utf8(key.private_key_to_pem_pkcs8().unwrap()).unwrap(),
            certificate: String::from_utf8(builder.build().to_pem().unwrap()).unwrap(),
        }
    }

    pub(crate) fn presented(&self) -> [(&str, &str); 2] {
        [("keystore.key", &self.key), ("keystore.certificate.chain", &self.certificate)]
    }

    pub(crate) fn trusted(&self) -> [(&str, &str); 1] {
        [("truststore.certificates", &self.certificate)]
    }
}
