//! Decides whom a JWT stands for, and until when.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Map, Value};

use super::jwks::Jwks;
use super::keys::Mismatch;
use crate::Error;
use crate::error::quoted;
use crate::jaas::Entry;
use crate::names::check_user;
use crate::settings::{Settings, list};

type Object = Map<String, Value>;

pub(crate) struct Identity {
    pub(super) user: String,
    pub(super) expires_ms: i64,
}

pub(crate) struct Validator {
    jwks: Jwks,
    /// `None` lets any pass.
    issuer: Option<String>,
    /// Empty lets any pass.
    audiences: Vec<String>,
    skew_ms: i64,
    subject_claim: String,
}

impl Validator {
    pub(crate) fn new(settings: Settings, entry: &Entry) -> Result<Self, Error> {
        let endpoint = Jwks::endpoint(settings, entry)?;
        let issuer = settings.get("sasl.oauthbearer.expected.issuer").map(str::to_owned);
        let audiences: Vec<_> = list(settings.get("sasl.oauthbearer.expected.audience")).map(str::to_owned).collect();
        for (claim, is_checked) in [("audience", !audiences.is_empty()), ("issuer", issuer.is_some())] {
            let waiver = format!("sasl.oauthbearer.allow.unverified.{claim}");
            if !settings.flag(&waiver)? && !is_checked {
                return Err(Error(format!(
                    "sasl.oauthbearer.expected.{claim} is not set, so a token with any {claim} would pass; \
                     set it, or accept that with {waiver}=true"
                )));
            }
        }
        let skew_seconds = settings.number("sasl.oauthbearer.clock.skew.seconds", 30)?;
        let skew_ms = i64::try_from(skew_seconds.saturating_mul(1000)).unwrap_or(i64::MAX);
        let subject_claim = settings.get("sasl.oauthbearer.sub.claim.name").unwrap_or("sub").to_owned();
        Ok(Self { jwks: Jwks::fetch(endpoint, settings)?, issuer, audiences, skew_ms, subject_claim })
    }

    pub(crate) fn upkeep(&self) -> Result<(), Error> {
        self.jwks.refresh_if_due()
    }

    /// The error is for the log.
    pub(crate) fn validate(&self, token: &str, now_ms: i64) -> Result<Identity, String> {
        let claims = self.signed_claims(token)?;
        let Some(user) = claims.get(&self.subject_claim).and_then(Value::as_str).map(str::trim) else {
            return Err(format!("the token has no text in its {} claim", quoted(&self.subject_claim)));
        };
        check_user(user)?;
        let expires_ms = self.check_parties(&claims).and_then(|()| self.check_times(&claims, now_ms));
        let expires_ms = expires_ms.map_err(|cause| format!("the token of {} {cause}", quoted(user)))?;
        Ok(Identity { user: user.to_owned(), expires_ms })
    }

    fn signed_claims(&self, token: &str) -> Result<Object, String> {
        let malformed = "the token is not a signed JWT";
        let (signed, signature) = token.rsplit_once('.').ok_or(malformed)?;
        let (header, claims) = signed.split_once('.').ok_or(malformed)?;
        let header = decode_object(header).ok_or(malformed)?;
        let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).or(Err(malformed))?;
        if header.contains_key("crit") {
            return Err("the token has critical header parameters, and none is supported".into());
        }
        let algorithm = header.get("alg").and_then(Value::as_str).ok_or(malformed)?;
        let key_id = header.get("kid").map(|id| id.as_str().ok_or(malformed)).transpose()?;
        let Err(mismatch) = self.jwks.keys().verify(algorithm, key_id, signed.as_bytes(), &signature) else {
            return Ok(decode_object(claims).ok_or(malformed)?);
        };
        // Without an id, a key that is not known yet looks like a bad signature.
        if mismatch == Mismatch::UnknownKey || (key_id.is_none() && mismatch != Mismatch::ForbiddenAlgorithm) {
            self.jwks.note_unknown_key();
        }
        let key = key_id.map_or("an unnamed key".into(), |id| format!("key {}", quoted(id)));
        Err(format!("the token is signed with {} and {key}, and {mismatch}", quoted(algorithm)))
    }

    fn check_parties(&self, claims: &Object) -> Result<(), String> {
        let issuer = claims.get("iss").and_then(Value::as_str);
        if self.issuer.is_some() && issuer != self.issuer.as_deref() {
            return Err(format!(
                "has the issuer {}, not sasl.oauthbearer.expected.issuer",
                quoted(issuer.unwrap_or(""))
            ));
        }
        let audiences: Vec<_> = match claims.get("aud") {
            Some(Value::Array(several)) => several.iter().filter_map(Value::as_str).collect(),
            single => single.and_then(Value::as_str).into_iter().collect(),
        };
        if !self.audiences.is_empty() && !self.audiences.iter().any(|ours| audiences.contains(&ours.as_str())) {
            let audiences = quoted(&audiences.join(","));
            return Err(format!("has the audience {audiences}, not one of sasl.oauthbearer.expected.audience"));
        }
        Ok(())
    }

    /// When the session ends.
    fn check_times(&self, claims: &Object, now_ms: i64) -> Result<i64, String> {
        if let Some(not_before) = claims.get("nbf") {
            let not_before_ms = date_ms(not_before).ok_or("has an nbf claim that is not a number")?;
            if not_before_ms > now_ms.saturating_add(self.skew_ms) {
                return Err(format!("is not valid for another {} s", not_before_ms.saturating_sub(now_ms) / 1000));
            }
        }
        let expires_ms = claims.get("exp").and_then(date_ms).ok_or("has no number in its exp claim")?;
        // A token that passes only thanks to the skew must not give a session that is already over.
        [expires_ms, expires_ms.saturating_add(self.skew_ms)]
            .into_iter()
            .find(|&end_ms| end_ms > now_ms)
            .ok_or_else(|| format!("expired {} s ago", now_ms.saturating_sub(expires_ms) / 1000))
    }
}

pub(super) fn decode_object(part: &str) -> Option<Object> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}

fn date_ms(seconds: &Value) -> Option<i64> {
    Some((seconds.as_f64()? * 1000.0) as i64)
}
