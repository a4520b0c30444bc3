use std::fs;

use openssl::pkey::PKey;
use openssl::symm::Cipher;
use openssl::x509::X509;
use quoll_tls::{Tls, trusted_certificates};

use crate::support::*;

const PASSWORD: &str = "store-secret";

fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn open(path: &str, password: &str, key_password: &str) -> Result<Tls, quoll_tls::Error> {
    let settings = [("keystore.location", path), ("keystore.password", password), ("key.password", key_password)];
    Tls::server(&properties(&settings))
}

fn anchors(path: &str, password: &str) -> Result<Option<Vec<X509>>, quoll_tls::Error> {
    trusted_certificates(&properties(&[("truststore.location", path), ("truststore.password", password)]))
}

fn presented_name(server: &Tls) -> String {
    connect(&client(&[]), server, "localhost").unwrap().0.peer_name().unwrap()
}

#[test]
fn binary_key_stores_load() {
    for (file, key_password) in [("keys.jks", "key-secret"), ("keys.p12", ""), ("legacy.p12", ""), ("openssl.p12", "")]
    {
        assert_eq!(presented_name(&open(&fixture(file), PASSWORD, key_password).unwrap()), SUBJECT);
    }
}

#[test]
fn trust_stores_hold_what_java_trusts() {
    let cases: [(_, _, &[&str]); 9] = [
        ("ca.pem", "", &[CA]),
        ("trust.jks", PASSWORD, &[CA]),
        ("trust.jks", "", &[CA]),
        ("unicode.jks", "pässwörd-€", &[CA]),
        ("trust.p12", PASSWORD, &[CA]),
        ("keys.jks", PASSWORD, &[CERTIFICATE]),
        ("keys.p12", PASSWORD, &[CERTIFICATE]),
        ("openssl.p12", PASSWORD, &[CERTIFICATE]),
        ("both.p12", PASSWORD, &[CERTIFICATE, CA]),
    ];
    for (file, password, expected) in cases {
        let expected = X509::stack_from_pem(expected.concat().as_bytes()).unwrap();
        assert!(anchors(&fixture(file), password).unwrap() == Some(expected), "{file}");
    }
    assert!(anchors("", "").unwrap().is_none());
}

#[test]
fn pem_loads_whatever_became_of_its_line_breaks() {
    let key = PKey::private_key_from_pem(KEY.as_bytes()).unwrap();
    let encrypted = key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_128_cbc(), b"key-secret").unwrap();
    let traditional = key.rsa().unwrap().private_key_to_pem().unwrap();
    for key in [KEY, str::from_utf8(&encrypted).unwrap(), str::from_utf8(&traditional).unwrap()] {
        for line_break in ["\n", "\r\n", " ", "", "\\n"] {
            let (key, chain) = (key.replace('\n', line_break), [CA, CERTIFICATE].concat().replace('\n', line_break));
            let settings =
                [("keystore.key", &*key), ("keystore.certificate.chain", &chain), ("key.password", "key-secret")];
            assert_eq!(presented_name(&server(&settings)), SUBJECT);
        }
    }
}

#[test]
fn a_pem_file_may_have_any_order_and_comments() {
    let rsa = PKey::private_key_from_pem(KEY.as_bytes()).unwrap().rsa().unwrap();
    let key = String::from_utf8(rsa.private_key_to_pem_passphrase(Cipher::aes_128_cbc(), b"key-secret").unwrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("# ca\n{CA}Bag Attributes\n  friendlyName: a-b\n{}\n{CERTIFICATE}", key.unwrap()))
        .unwrap();
    let path = file.path().to_str().unwrap();
    assert_eq!(presented_name(&open(path, "", "key-secret").unwrap()), SUBJECT);
    for wrong in ["", "wrong-secret"] {
        assert!(open(path, "", wrong).err().unwrap().to_string().contains("ssl.key.password"));
    }
}

#[test]
fn a_bad_store_is_named_and_its_password_is_not() {
    for (file, password, cause) in [
        ("missing", PASSWORD, "cannot read it"),
        ("", PASSWORD, "not a regular file"),
        ("make.sh", PASSWORD, "not a JKS, PKCS12 or PEM store"),
        ("keys.jks", "", "set ssl.keystore.password"),
        ("keys.jks", "wrong-secret", "check ssl.keystore.password"),
        ("keys.jks", PASSWORD, "check ssl.key.password"),
        ("keys.p12", "wrong-secret", "check ssl.keystore.password"),
        ("trust.jks", PASSWORD, "no private key"),
        ("trust.p12", PASSWORD, "no private key"),
        ("broker.pem", "", "no private key"),
        ("broker.key", "", "no certificate"),
    ] {
        let error = open(&fixture(file), password, "").err().unwrap().to_string();
        assert!(error.contains(&fixture(file)) && error.contains(cause) && !error.contains("secret"), "{error}");
    }
    for (file, cause) in [("trust.jks", "password"), ("trust.p12", "password"), ("broker.key", "no certificate")] {
        assert!(anchors(&fixture(file), "wrong").unwrap_err().to_string().contains(cause));
    }
    let mismatch = Tls::server(&server_properties(&[("keystore.certificate.chain", CA)]));
    assert!(mismatch.err().unwrap().to_string().contains("does not match"));
    assert!(!open(KEY, "", "").err().unwrap().to_string().contains("PRIVATE KEY"));
}

#[test]
fn a_store_that_is_cut_short_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (name, password) in [("keys.jks", ""), ("trust.p12", PASSWORD), ("ca.pem", "")] {
        let bytes = fs::read(fixture(name)).unwrap();
        for len in (0..bytes.len() - 1).step_by(13) {
            fs::write(&file, &bytes[..len]).unwrap();
            assert!(anchors(file.path().to_str().unwrap(), password).is_err(), "{len} bytes of {name}");
        }
    }
}
