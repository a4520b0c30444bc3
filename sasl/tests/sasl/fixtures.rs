//! Settings, keys and conversations that several tests need.

use std::fs;
use std::sync::{Arc, LazyLock};

use josekit::jwk::Jwk;
use josekit::jwk::alg::ec::EcCurve;
use josekit::jws::{self, JwsHeader, JwsSigner};
use quoll_sasl::{Credential, Error, Failure, Hash, Login, Properties, Server, Step};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub(crate) const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
pub(crate) const SCRAM: &str = "org.apache.kafka.common.security.scram.ScramLoginModule";
pub(crate) const OAUTH: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";
pub(crate) const NOW: i64 = 4_000_000_000;

pub(crate) static RSA: LazyLock<Jwk> = LazyLock::new(|| Jwk::generate_rsa_key(2048).unwrap());

pub(crate) fn properties(pairs: &[(&str, &str)]) -> Properties {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

pub(crate) fn file(content: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    file
}

pub(crate) fn url(file: &NamedTempFile) -> String {
    format!("file://{}", file.path().display())
}

pub(crate) fn message<T>(result: Result<T, Error>) -> String {
    result.err().expect("an error").to_string()
}

pub(crate) fn password_login(mechanism: &str, user: &str, password: &str) -> Arc<Login> {
    let pairs = [("sasl.mechanisms", mechanism), ("sasl.username", user), ("sasl.password", password)];
    Arc::new(Login::client(&properties(&pairs)).unwrap())
}

/// The user that the server sees, once both sides are content.
pub(crate) fn converse(
    login: &Arc<Login>,
    server: &Server,
    users: &[(String, Hash, Credential)],
) -> Result<String, Failure> {
    let lookup =
        |hash, name: &str| users.iter().find(|user| user.0 == name && user.1 == hash).map(|user| user.2.clone());
    let (mut attempt, mut exchange) = (login.begin(), server.begin(login.mechanism()).unwrap());
    let mut challenge = Vec::new();
    loop {
        match exchange.step(&attempt.step(&challenge).unwrap().unwrap(), &lookup, NOW * 1000)? {
            Step::Challenge(next) => challenge = next,
            Step::Done { reply, user, .. } => {
                assert_eq!(attempt.step(&reply).unwrap(), None);
                return Ok(user);
            }
        }
    }
}

pub(crate) fn ec_key() -> Jwk {
    Jwk::generate_ec_key(EcCurve::P256).unwrap()
}

pub(crate) fn public(key: &Jwk, id: &str) -> Value {
    let mut json = Value::Object(key.to_public_key().unwrap().into());
    json["kid"] = id.into();
    json
}

pub(crate) fn jwks(keys: &[Value]) -> String {
    json!({ "keys": keys }).to_string()
}

pub(crate) fn claims() -> Value {
    json!({ "sub": "alice", "iss": "idp", "aud": "kafka", "exp": NOW + 60 })
}

pub(crate) fn sign(signer: &dyn JwsSigner, id: Option<&str>, claims: &Value) -> String {
    let mut header = JwsHeader::new();
    header.set_claim("kid", id.map(Value::from)).unwrap();
    jws::serialize_compact(claims.to_string().as_bytes(), &header, signer).unwrap()
}

pub(crate) fn es256(key: &Jwk, id: &str, claims: &Value) -> String {
    sign(&jws::ES256.signer_from_jwk(key).unwrap(), Some(id), claims)
}

pub(crate) fn oauth_server(jwks_url: &str, overrides: &[(&str, &str)]) -> Result<Server, Error> {
    let usual = [
        ("sasl.enabled.mechanisms", "OAUTHBEARER"),
        ("sasl.oauthbearer.jwks.endpoint.url", jwks_url),
        ("sasl.oauthbearer.expected.issuer", "idp"),
        ("sasl.oauthbearer.expected.audience", "quoll, kafka"),
        ("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", "0"),
    ];
    Server::new("CLIENT", &properties(&[&usual, overrides].concat()))
}

pub(crate) fn bearer(token: &str) -> Vec<u8> {
    format!("n,,\x01auth=Bearer {token}\x01\x01").into_bytes()
}

/// The user and the end of the session, or the logged reason for refusing.
pub(crate) fn present(server: &Server, token: &str) -> Result<(String, i64), String> {
    let mut exchange = server.begin("OAUTHBEARER").unwrap();
    match exchange.step(&bearer(token), &|_, _| None, NOW * 1000).unwrap() {
        Step::Done { user, expires_ms, .. } => Ok((user, expires_ms.unwrap() / 1000)),
        Step::Challenge(error) => {
            assert_eq!(error, br#"{"status":"invalid_token"}"#);
            let failure = exchange.step(b"\x01", &|_, _| None, NOW * 1000).err().unwrap();
            assert!(failure.told.as_bytes() == error && !failure.logged.contains("eyJ"));
            Err(failure.logged)
        }
    }
}
