//! The signing keys in a JWKS (RFC 7517).

use josekit::jwk::Jwk;
use josekit::jws::{self, JwsVerifier};
use serde_json::{Map, Value};

/// Bounds the work that a token without a key id can cause.
const MAX_KEYS_TRIED: usize = 8;
/// The others, such as certificate chains, play no part, and so their flaws should not matter.
const USED_PARAMETERS: [&str; 9] = ["kty", "use", "key_ops", "alg", "crv", "n", "e", "x", "y"];

type Verifier = Box<dyn JwsVerifier>;
/// Gives `None` if the key's type, size, curve, use or stated algorithm does not suit.
type MakeVerifier = fn(&Jwk) -> Option<Verifier>;

/// Only public-key algorithms: with `none` or HMAC, whoever can read the JWKS could sign.
const ALGORITHMS: [(&str, MakeVerifier); 9] = [
    ("RS256", |key| Some(Box::new(jws::RS256.verifier_from_jwk(key).ok()?))),
    ("RS384", |key| Some(Box::new(jws::RS384.verifier_from_jwk(key).ok()?))),
    ("RS512", |key| Some(Box::new(jws::RS512.verifier_from_jwk(key).ok()?))),
    ("PS256", |key| Some(Box::new(jws::PS256.verifier_from_jwk(key).ok()?))),
    ("PS384", |key| Some(Box::new(jws::PS384.verifier_from_jwk(key).ok()?))),
    ("PS512", |key| Some(Box::new(jws::PS512.verifier_from_jwk(key).ok()?))),
    ("ES256", |key| Some(Box::new(jws::ES256.verifier_from_jwk(key).ok()?))),
    ("ES384", |key| Some(Box::new(jws::ES384.verifier_from_jwk(key).ok()?))),
    ("ES512", |key| Some(Box::new(jws::ES512.verifier_from_jwk(key).ok()?))),
];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Mismatch {
    #[error("only RS, PS and ES algorithms are accepted")]
    ForbiddenAlgorithm,
    #[error("the JWKS has no such signing key")]
    UnknownKey,
    #[error("the algorithm does not suit the key")]
    UnsuitableKey,
    #[error("the signature is wrong")]
    WrongSignature,
}

pub(super) struct Keys(Vec<Key>);

struct Key {
    id: Option<String>,
    verifiers: Vec<Verifier>,
}

impl Keys {
    /// Skips the keys that it cannot use, as RFC 7517 asks.
    pub(super) fn parse(json: &[u8]) -> Result<Self, &'static str> {
        let set: Value = serde_json::from_slice(json).or(Err("it is not JSON"))?;
        let listed = set["keys"].as_array().ok_or("it has no list of keys")?;
        let keys: Vec<_> = listed.iter().filter_map(Key::parse).collect();
        if keys.is_empty() {
            return Err("it has no signing key that is EC, or RSA of 2048 bits or more");
        }
        Ok(Self(keys))
    }

    pub(super) fn verify(
        &self,
        algorithm: &str,
        id: Option<&str>,
        signed: &[u8],
        signature: &[u8],
    ) -> Result<(), Mismatch> {
        if !ALGORITHMS.iter().any(|(name, _)| *name == algorithm) {
            return Err(Mismatch::ForbiddenAlgorithm);
        }
        let mut named = self.0.iter().filter(|key| id.is_none() || key.id.as_deref() == id).peekable();
        named.peek().ok_or(Mismatch::UnknownKey)?;
        let verifiers = named.flat_map(|key| &key.verifiers);
        let mut suitable = verifiers.filter(|verifier| verifier.algorithm().name() == algorithm).peekable();
        suitable.peek().ok_or(Mismatch::UnsuitableKey)?;
        let is_valid = suitable.take(MAX_KEYS_TRIED).any(|verifier| verifier.verify(signed, signature).is_ok());
        if is_valid { Ok(()) } else { Err(Mismatch::WrongSignature) }
    }
}

impl Key {
    fn parse(json: &Value) -> Option<Self> {
        // Some providers pad their base64, and Kafka takes that.
        let unpadded = |value: &Value| value.as_str().map_or(value.clone(), |text| text.trim_end_matches('=').into());
        let parameters: Map<_, _> =
            USED_PARAMETERS.iter().filter_map(|&name| Some((name.to_owned(), unpadded(json.get(name)?)))).collect();
        let key = Jwk::from_map(parameters).ok()?;
        let verifiers: Vec<_> = ALGORITHMS.iter().filter_map(|(_, make_verifier)| make_verifier(&key)).collect();
        (!verifiers.is_empty()).then(|| Self { id: json["kid"].as_str().map(str::to_owned), verifiers })
    }
}
