//! Which tokens pass.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use josekit::jwk::alg::ec::EcCurve;
use josekit::jwk::alg::rsa::RsaKeyPair;
use josekit::jwk::{Jwk, KeyPair};
use josekit::jws::{self, JwsSigner};
use serde_json::{Value, json};

use crate::fixtures::{NOW, RSA, claims, ec_key, es256, file, jwks, message, oauth_server, present, public, sign, url};

fn outcome(changes: Value, settings: &[(&str, &str)]) -> Result<(String, i64), String> {
    let (key, mut claims) = (ec_key(), claims());
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    let server = oauth_server(&url(&file(&jwks(&[public(&key, "k")]))), settings).unwrap();
    present(&server, &es256(&key, "k", &claims))
}

#[test]
fn every_public_key_algorithm_passes_with_or_without_a_key_id() {
    let mut signers: Vec<(Box<dyn JwsSigner>, &str)> = Vec::new();
    let mut keys = vec![json!({ "kty": "unheard of" }), public(&ec_key(), "other"), public(&RSA, "rsa")];
    for (pkcs1, pss) in [(jws::RS256, jws::PS256), (jws::RS384, jws::PS384), (jws::RS512, jws::PS512)] {
        signers.push((Box::new(pkcs1.signer_from_jwk(&RSA).unwrap()), "rsa"));
        signers.push((Box::new(pss.signer_from_jwk(&RSA).unwrap()), "rsa"));
    }
    for (ecdsa, curve) in [(jws::ES256, EcCurve::P256), (jws::ES384, EcCurve::P384), (jws::ES512, EcCurve::P521)] {
        let key = Jwk::generate_ec_key(curve).unwrap();
        keys.push(public(&key, "ec"));
        signers.push((Box::new(ecdsa.signer_from_jwk(&key).unwrap()), "ec"));
    }
    let server = oauth_server(&url(&file(&jwks(&keys))), &[]).unwrap();
    for (signer, id) in signers {
        for id in [Some(id), None] {
            assert_eq!(present(&server, &sign(&*signer, id, &claims())), Ok(("alice".into(), NOW + 60)));
        }
    }
}

#[test]
fn forgeries_are_refused() {
    let (ec, mut for_encryption, mut only_pss) = (ec_key(), public(&RSA, "enc"), public(&RSA, "pss"));
    for_encryption["use"] = "enc".into();
    only_pss["alg"] = "PS256".into();
    let keys = [public(&RSA, "rsa"), public(&ec, "ec"), for_encryption, only_pss];
    let server = oauth_server(&url(&file(&jwks(&keys))), &[]).unwrap();
    let encode = |json: Value| BASE64_URL_SAFE_NO_PAD.encode(json.to_string());
    let unsigned = |header| format!("{}.{}.", encode(header), encode(claims()));
    let rs256 = jws::RS256.signer_from_jwk(&RSA).unwrap();
    let public_pem = RsaKeyPair::from_jwk(&RSA).unwrap().to_pem_public_key();
    let hs256 = jws::HS256.signer_from_bytes(public_pem).unwrap();
    for (token, cause) in [
        (unsigned(json!({ "alg": "none" })), "only RS, PS and ES"),
        (sign(&hs256, Some("rsa"), &claims()), "only RS, PS and ES"),
        (unsigned(json!({ "alg": "RS256", "kid": "rsa" })), "signature is wrong"),
        (unsigned(json!({ "alg": "ES256", "kid": "ec" })) + &"A".repeat(86), "signature is wrong"),
        (unsigned(json!({ "alg": "RS256", "crit": ["b64"] })), "critical"),
        (es256(&ec_key(), "ec", &claims()), "signature is wrong"),
        (es256(&ec, "rsa", &claims()), "does not suit"),
        (sign(&rs256, Some("pss"), &claims()), "does not suit"),
        (sign(&rs256, Some("enc"), &claims()), "no such signing key"),
        ("opaque".into(), "not a signed JWT"),
    ] {
        let logged = present(&server, &token).unwrap_err();
        assert!(logged.contains(cause), "{logged}");
    }
}

#[test]
fn wrong_claims_are_refused() {
    for (changes, cause) in [
        (json!({ "exp": NOW - 30 }), "expired 30 s ago"),
        (json!({ "exp": -1e300 }), "expired"),
        (json!({ "exp": null }), "exp claim"),
        (json!({ "nbf": NOW + 31 }), "not valid for another"),
        (json!({ "nbf": "soon" }), "nbf claim"),
        (json!({ "iss": "other" }), "issuer"),
        (json!({ "iss": null }), "issuer"),
        (json!({ "aud": ["other"] }), "audience"),
        (json!({ "aud": null }), "audience"),
        (json!({ "sub": 7 }), "\"sub\" claim"),
        (json!({ "sub": " " }), "empty"),
        (json!({ "sub": "x".repeat(1025) }), "longer"),
    ] {
        let logged = outcome(changes, &[]).unwrap_err();
        assert!(logged.contains(cause), "{logged}");
    }
}

#[test]
fn the_settings_shape_the_checks() {
    let within_skew = json!({ "exp": NOW - 10, "nbf": NOW + 30, "aud": ["other", "quoll"] });
    assert_eq!(outcome(within_skew.clone(), &[]), Ok(("alice".into(), NOW + 20)));
    assert!(outcome(within_skew, &[("oauthbearer.sasl.oauthbearer.clock.skew.seconds", "0")]).is_err());
    assert_eq!(outcome(json!({ "azp": "bob" }), &[("sasl.oauthbearer.sub.claim.name", "azp")]).unwrap().0, "bob");
    for (name, changes) in [("issuer", json!({ "iss": "other" })), ("audience", json!({ "aud": "other" }))] {
        let (expected, waiver) =
            (format!("sasl.oauthbearer.expected.{name}"), format!("sasl.oauthbearer.allow.unverified.{name}"));
        assert!(message(oauth_server("file:/nonexistent", &[(&expected, "")])).contains(&waiver));
        assert!(outcome(changes.clone(), &[(&expected, ""), (&waiver, "true")]).is_ok());
        assert!(outcome(changes, &[(&waiver, "true")]).is_err());
    }
}

#[test]
fn extensions_are_ignored_and_nobody_acts_as_another() {
    let key = ec_key();
    let server = oauth_server(&url(&file(&jwks(&[public(&key, "k")]))), &[]).unwrap();
    let passes = |id: &str, pairs: &str| {
        let first = format!("n,{id},\x01{pairs}auth=bearer {}\x01\x01", es256(&key, "k", &claims()));
        server.begin("OAUTHBEARER").unwrap().step(first.as_bytes(), &|_, _| None, NOW * 1000).is_ok()
    };
    assert!(passes("a=alice", "host=server.example.com\x01port=143\x01"));
    assert!(!passes("a=admin", "") && !passes("", "novalue\x01") && !passes("", "auth=Bearer x\x01"));
}
