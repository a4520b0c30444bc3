//! Getting keys and tokens from files and identity providers.

use std::fs;
use std::net::TcpListener;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use quoll_sasl::Login;
use serde_json::json;

use crate::fixtures::{
    OAUTH, claims, converse, ec_key, es256, file, jwks, message, oauth_server, present, properties, public, url,
};
use crate::http::{Provider, self_signed};

/// A JWKS with one new key, and a token that it signed.
fn keys_and_token(id: &str) -> (String, String) {
    let key = ec_key();
    (jwks(&[public(&key, id)]), es256(&key, id, &claims()))
}

fn login(token_url: &str, more: &[(&str, &str)]) -> Arc<Login> {
    let jaas = format!(r#"{OAUTH} required clientId="my app" clientSecret="hunter2/" scope="a b" extension_pool=p1;"#);
    let usual = [("oauthbearer.sasl.jaas.config", &*jaas), ("sasl.oauthbearer.token.endpoint.url", token_url)];
    Arc::new(Login::node("INNER", "OAUTHBEARER", &properties(&[&usual, more].concat())).unwrap())
}

#[test]
fn keys_and_tokens_rotate_through_files() {
    let ((old_keys, old_token), (new_keys, new_token)) = (keys_and_token("k"), keys_and_token("k"));
    let (keys_file, token_file) = (file(&old_keys), file(&format!("{old_token}\n")));
    let (server, login) = (oauth_server(&url(&keys_file), &[]).unwrap(), login(&url(&token_file), &[]));
    fs::write(&keys_file, r#"{"keys": ["#).unwrap();
    assert!(message(server.upkeep()).contains("not JSON"));
    assert_eq!(converse(&login, &server, &[]).unwrap(), "alice");
    fs::write(&keys_file, new_keys).unwrap();
    server.upkeep().unwrap();
    assert!(converse(&login, &server, &[]).unwrap_err().logged.contains("signature is wrong"));
    fs::write(&token_file, new_token).unwrap();
    assert_eq!(converse(&login, &server, &[]).unwrap(), "alice");
}

#[test]
fn an_unknown_key_causes_one_refresh_for_a_while() {
    let ((old_keys, old_token), (new_keys, new_token)) = (keys_and_token("old"), keys_and_token("new"));
    let provider = Provider::start(None, &[(200, &old_keys), (200, &new_keys)]);
    let server = oauth_server(&provider.url, &[]).unwrap();
    server.upkeep().unwrap();
    assert!(present(&server, &new_token).is_err());
    server.upkeep().unwrap();
    assert!(present(&server, &new_token).is_ok() && present(&server, &old_token).is_err());
    server.upkeep().unwrap();
    assert_eq!(provider.requests().len(), 2);
}

#[test]
fn failures_are_retried_at_start_and_later_leave_the_old_keys() {
    let (keys, token) = keys_and_token("k");
    let provider = Provider::start(None, &[(503, ""), (200, &keys), (500, "")]);
    let settings = [
        ("sasl.oauthbearer.jwks.endpoint.refresh.ms", "0"),
        ("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms", "500"),
        ("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", "60000"),
    ];
    let server = oauth_server(&provider.url, &settings).unwrap();
    assert!(message(server.upkeep()).contains("500"));
    server.upkeep().unwrap();
    assert_eq!(provider.requests().len(), 3);
    assert!(present(&server, &token).is_ok());
}

#[test]
fn a_provider_that_gives_no_keys_stops_the_start() {
    let huge = " ".repeat((1 << 20) + 1);
    for (answer, cause) in [((404, ""), "404"), ((200, r#"{"keys":[]}"#), "no signing key"), ((200, &huge), "1 MiB")] {
        let error = message(oauth_server(&Provider::start(None, &[answer]).url, &[]));
        assert!(error.contains(cause) && error.contains("jwks.endpoint.url") && !error.contains("hunter"), "{error}");
    }
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent_url = format!("http://{}/", silent.local_addr().unwrap());
    assert!(message(oauth_server(&silent_url, &[("sasl.login.read.timeout.ms", "50")])).contains("timeout"));
}

#[test]
fn https_needs_a_trusted_certificate_for_the_host() {
    let (keys, _) = keys_and_token("k");
    for (address, is_for_host) in [("127.0.0.1", true), ("127.0.0.2", false)] {
        let (acceptor, certificate) = self_signed(address);
        let (provider, store) = (Provider::start(Some(acceptor), &[(200, &keys)]), file(&certificate));
        assert!(message(oauth_server(&provider.url, &[])).contains("certificate"));
        let jaas = format!("{OAUTH} required ssl.truststore.type=PEM ssl.truststore.location={:?};", store.path());
        assert_eq!(oauth_server(&provider.url, &[("oauthbearer.sasl.jaas.config", &jaas)]).is_ok(), is_for_host);
    }
}

#[test]
fn a_granted_token_is_sent_with_extensions_and_cached() {
    let (_, token) = keys_and_token("k");
    let answer = json!({ "access_token": token, "expires_in": 600 }).to_string();
    for (urlencode, pair) in [("false", "my app:hunter2/"), ("true", "my+app:hunter2%2F")] {
        let provider = Provider::start(None, &[(200, &answer)]);
        let login = login(&provider.url, &[("sasl.oauthbearer.header.urlencode", urlencode)]);
        for _ in 0..2 {
            let first = login.begin().step(&[]).unwrap().unwrap();
            assert_eq!(first, format!("n,,\x01auth=Bearer {token}\x01pool=p1\x01\x01").as_bytes());
        }
        let [request] = &provider.requests()[..] else { panic!("the token was not cached") };
        assert!(request.contains(&format!("Basic {}\r\n", BASE64_STANDARD.encode(pair))), "{request}");
        assert!(request.replace("%20", "+").ends_with("grant_type=client_credentials&scope=a+b"), "{request}");
    }
}

#[test]
fn a_spent_token_is_replaced_and_a_refused_one_is_an_error() {
    let answers = [(200, r#"{"access_token":"one","expires_in":0}"#), (200, r#"{"access_token":"two"}"#)];
    let login = login(&Provider::start(None, &answers).url, &[]);
    for token in ["one", "two"] {
        let mut attempt = login.begin();
        assert!(String::from_utf8(attempt.step(&[]).unwrap().unwrap()).unwrap().contains(token));
        assert_eq!(attempt.step(br#"{"status":"invalid_token"}"#).unwrap().unwrap(), b"\x01");
        assert!(message(attempt.step(&[])).contains("invalid_token"));
    }
}

#[test]
fn a_refused_grant_is_explained_without_the_secret() {
    let provider = Provider::start(None, &[(401, r#"{"error":"invalid_client","error_description":"hunter2/"}"#)]);
    let error = message(login(&provider.url, &[]).begin().step(&[]));
    assert!(error.contains("invalid_client") && !error.contains("hunter"), "{error}");
}
