//! The example in RFC 7677, which needs fixed nonces, and departures from it.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Account, Challenged, Credential, Greeted, Hash};
use crate::{Failure, Step};

const CLIENT_NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
const SERVER_NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
const SALT: &str = "W22ZaJ0SNY7soEsUEjb6gQ==";
const CLIENT_FIRST: &str = "n,,n=user,r=rOprNGfwEbeRWgbNEkqO";
const SERVER_FIRST: &str = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
const CLIENT_FINAL: &str =
    "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
const SERVER_FINAL: &str = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";
const HASH: Hash = Hash::Sha256;

fn salted() -> Vec<u8> {
    HASH.salt_password("pencil", &BASE64_STANDARD.decode(SALT).unwrap(), 4096)
}

fn lookup(_: Hash, user: &str) -> Option<Credential> {
    (user == "user").then(|| HASH.credential(&salted(), BASE64_STANDARD.decode(SALT).unwrap(), 4096))
}

fn greeted() -> (Greeted, Vec<u8>) {
    Greeted::new(Arc::new(Account::new(HASH, "user", "pencil")), CLIENT_NONCE.into())
}

/// Sends these with a right proof, so that only their own content can be the reason for a refusal.
fn log_in(header: &str, extensions: &str, without_proof: &str) -> Result<Step, Failure> {
    let bare = format!("n=user,r={CLIENT_NONCE}{extensions}");
    let (challenged, _) = Challenged::new(HASH, format!("{header}{bare}").as_bytes(), &lookup, b"", SERVER_NONCE)?;
    let key = HASH.client_key(&salted());
    let proof = HASH.mask(&key, &HASH.digest(&key), &format!("{bare},{SERVER_FIRST},{without_proof}"));
    challenged.check_proof(format!("{without_proof},p={}", BASE64_STANDARD.encode(proof)).as_bytes(), &lookup)
}

fn bound_to(header: &str) -> String {
    format!("c={},r={CLIENT_NONCE}{SERVER_NONCE}", BASE64_STANDARD.encode(header))
}

#[test]
fn the_server_follows_the_rfc() {
    let (challenged, challenge) = Challenged::new(HASH, CLIENT_FIRST.as_bytes(), &lookup, b"", SERVER_NONCE).unwrap();
    assert_eq!(challenge, SERVER_FIRST.as_bytes());
    let step = challenged.check_proof(CLIENT_FINAL.as_bytes(), &lookup).unwrap();
    assert!(matches!(step, Step::Done { reply, user, .. } if reply == SERVER_FINAL.as_bytes() && user == "user"));
}

#[test]
fn the_client_follows_the_rfc() {
    let (greeted, first) = greeted();
    assert_eq!(first, CLIENT_FIRST.as_bytes());
    let (signature, last) = greeted.prove(SERVER_FIRST.as_bytes()).unwrap();
    assert_eq!(last, CLIENT_FINAL.as_bytes());
    assert!(signature.verify(SERVER_FINAL.as_bytes()).is_ok());
}

#[test]
fn the_server_takes_what_real_clients_send() {
    assert!(log_in("n,,", "", &format!("c=biws,r={CLIENT_NONCE}{CLIENT_NONCE}{SERVER_NONCE}")).is_ok());
    assert!(log_in("n,,", ",tokenauth=false,x=y", &format!("{},z=1", bound_to("n,,"))).is_ok());
    for (header, binding) in [("y,,", "y,,"), ("n,a=user,", "n,a=user,"), ("n,a=user,", "n,,")] {
        assert!(log_in(header, "", &bound_to(binding)).is_ok(), "{header}");
    }
}

#[test]
fn the_server_refuses_despite_a_right_proof() {
    for (header, extensions, without_proof, cause) in [
        ("n,,", "", format!("c=biws,r={CLIENT_NONCE}"), "nonce"),
        ("n,,", "", bound_to("y,,"), "channel binding"),
        ("y,,", "", bound_to("n,,"), "channel binding"),
        ("p=tls-unique,,", "", bound_to("p=tls-unique,,"), "channel binding"),
        ("n,a=admin,", "", bound_to("n,a=admin,"), "act as"),
        ("n,a=us=er,", "", bound_to("n,,"), "=2C"),
        ("n,,m=x,", "", bound_to("n,,"), "user name"),
        ("n,,", ",tokenauth=true", bound_to("n,,"), "delegation"),
    ] {
        let logged = log_in(header, extensions, &without_proof).err().unwrap().logged;
        assert!(logged.contains(cause), "{logged}");
    }
}

#[test]
fn a_user_deleted_during_the_exchange_is_refused() {
    let (challenged, _) = Challenged::new(HASH, CLIENT_FIRST.as_bytes(), &lookup, b"", SERVER_NONCE).unwrap();
    assert!(challenged.check_proof(CLIENT_FINAL.as_bytes(), &|_, _| None).is_err());
}

#[test]
fn the_client_refuses_an_impostor() {
    for (from, to) in [("4096", "4095"), ("4096", "4000000000"), ("r=rO", "r=x"), (SERVER_NONCE, "")] {
        assert!(greeted().0.prove(SERVER_FIRST.replace(from, to).as_bytes()).is_err(), "{to}");
    }
    for reply in ["", "v=", "v=AAAA", "e=invalid-proof", &SERVER_FINAL.replace("6rri", "7rri")] {
        assert!(greeted().0.prove(SERVER_FIRST.as_bytes()).unwrap().0.verify(reply.as_bytes()).is_err(), "{reply}");
    }
}
