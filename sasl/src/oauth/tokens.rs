//! A client's tokens: from a file, or from the client credentials grant of RFC 6749.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::endpoint::Endpoint;
use super::message;
use super::validator::decode_object;
use crate::Error;
use crate::jaas::Entry;
use crate::settings::Settings;

const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT_ID: &str = "sasl.oauthbearer.client.credentials.client.id";
const CLIENT_SECRET: &str = "sasl.oauthbearer.client.credentials.client.secret";
const RENEW_AT_SHARE_OF_LIFE: f64 = 0.8;
/// After a failure or a refusal, so that a client that keeps dialling does not flood the provider.
const PAUSE: Duration = Duration::from_secs(1);
const FORM_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'*');

pub(crate) struct Tokens {
    endpoint: Endpoint,
    /// `None` for a file.
    grant: Option<Grant>,
    extensions: String,
    cache: Mutex<Cache>,
    /// Held during a request, so that many connections made at once share one token.
    renewal: Mutex<()>,
}

struct Grant {
    authorization: String,
    scope: Option<String>,
}

#[derive(Default)]
struct Cache {
    token: Option<Token>,
    failure: Option<(Instant, Error)>,
}

struct Token {
    text: String,
    asked_at: Instant,
    life: Duration,
}

impl Tokens {
    pub(crate) fn new(settings: Settings, entry: &Entry) -> Result<Self, Error> {
        let endpoint = Endpoint::new(URL, settings, entry)?.ok_or_else(|| {
            Error(format!("OAUTHBEARER has nowhere to get a token, and unsecured ones are not supported; set {URL}"))
        })?;
        let grant = (!endpoint.is_file()).then(|| Grant::new(settings, entry)).transpose()?;
        Ok(Self {
            endpoint,
            grant,
            extensions: message::extensions(entry)?,
            cache: Mutex::default(),
            renewal: Mutex::default(),
        })
    }

    pub(crate) fn first_message(&self) -> Result<Vec<u8>, Error> {
        let token = match &self.grant {
            Some(grant) => self.granted(grant)?,
            None => self.checked(&String::from_utf8_lossy(&self.endpoint.get()?))?,
        };
        Ok(message::compose(&token, &self.extensions))
    }

    /// The provider may have withdrawn the key that signed the cached token.
    pub(crate) fn note_refusal(&self) {
        if let Some(token) = &mut self.cache().token {
            token.life = token.life.min(PAUSE);
        }
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn granted(&self, grant: &Grant) -> Result<String, Error> {
        let still_valid = self.cache().younger_than(1.0);
        let _renewal = match (self.renewal.try_lock(), still_valid) {
            (Ok(renewal), _) => renewal,
            (Err(_), Some(text)) => return Ok(text),
            (Err(_), None) => self.renewal.lock().unwrap_or_else(PoisonError::into_inner),
        };
        if let Some(text) = self.cache().younger_than(RENEW_AT_SHARE_OF_LIFE) {
            return Ok(text);
        }
        let recent = self.cache().failure.clone().filter(|(at, _)| at.elapsed() < PAUSE);
        let error = match recent {
            Some((_, error)) => error,
            None => match self.request(grant) {
                Ok(token) => return Ok(self.cache().token.insert(token).text.clone()),
                Err(error) => self.cache().failure.insert((Instant::now(), error)).1.clone(),
            },
        };
        self.cache().younger_than(1.0).ok_or(error)
    }

    fn request(&self, grant: &Grant) -> Result<Token, Error> {
        let asked_at = Instant::now();
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(grant.scope.as_deref().map(|scope| ("scope", scope)));
        let answer: Value =
            serde_json::from_slice(&self.endpoint.post(&grant.authorization, &form)?).unwrap_or_default();
        let text = self.checked(answer["access_token"].as_str().unwrap_or_default())?;
        let seconds = [answer["expires_in"].as_f64(), seconds_left(&text)].into_iter().flatten().reduce(f64::min);
        let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(PAUSE);
        Ok(Token { text, asked_at, life })
    }

    fn checked(&self, token: &str) -> Result<String, Error> {
        let token = token.trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/=".contains(&byte)) {
            return Err(self.endpoint.error("it gave no well-formed access token"));
        }
        Ok(token.to_owned())
    }
}

impl Cache {
    fn younger_than(&self, share_of_life: f64) -> Option<String> {
        let token = self.token.as_ref()?;
        (token.asked_at.elapsed().as_secs_f64() < token.life.as_secs_f64() * share_of_life).then(|| token.text.clone())
    }
}

impl Grant {
    fn new(settings: Settings, entry: &Entry) -> Result<Self, Error> {
        if settings
            .get("sasl.oauthbearer.jwt.retriever.class")
            .is_some_and(|class| class.ends_with(".JwtBearerJwtRetriever"))
        {
            return Err(Error(
                "sasl.oauthbearer.jwt.retriever.class asks for the jwt-bearer grant, which is not supported; \
                 remove it and use a client id and secret"
                    .into(),
            ));
        }
        let find =
            |key, option, librdkafka_key| settings.get(key).or(entry.get(option)).or(settings.get(librdkafka_key));
        let id = find(CLIENT_ID, "clientId", "sasl.oauthbearer.client.id");
        let secret = find(CLIENT_SECRET, "clientSecret", "sasl.oauthbearer.client.secret");
        let (Some(id), Some(secret)) = (id, secret) else {
            return Err(Error(format!(
                "{URL} needs a client id and secret; set {CLIENT_ID} and {CLIENT_SECRET}, \
                 or clientId and clientSecret in {}",
                entry.origin
            )));
        };
        let pair = if settings.flag("sasl.oauthbearer.header.urlencode")? {
            format!("{}:{}", form_encoded(id), form_encoded(secret))
        } else {
            format!("{id}:{secret}")
        };
        let scope = settings.get("sasl.oauthbearer.scope").or(entry.get("scope")).map(str::to_owned);
        Ok(Self { authorization: format!("Basic {}", BASE64_STANDARD.encode(pair)), scope })
    }
}

fn form_encoded(text: &str) -> String {
    utf8_percent_encode(text, FORM_ESCAPED).to_string().replace("%20", "+")
}

/// If the token is a JWT.
fn seconds_left(token: &str) -> Option<f64> {
    let expires = decode_object(token.split('.').nth(1)?)?.get("exp")?.as_f64()?;
    Some(expires - SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs_f64())
}
