//! A `file:` or HTTP URL from the settings, read with bounds on time and size.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig, TlsProvider};
use ureq::{Agent, Body};

use crate::Error;
use crate::jaas::Entry;
use crate::settings::Settings;

const MAX_BODY_BYTES: u64 = 1 << 20;
const DEFAULT_TIMEOUT_MS: u64 = 10_000;
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_REDIRECTS: u32 = 3;
/// From RFC 6749. No other part of an error's body is shown, as it might echo the request.
const OAUTH_ERRORS: [&str; 6] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
];

pub(super) struct Endpoint {
    setting: &'static str,
    place: Place,
}

enum Place {
    File(String),
    Http { uri: Uri, agent: Agent },
}

impl Endpoint {
    /// `None` if the setting is not set.
    pub(super) fn new(setting: &'static str, settings: Settings, entry: &Entry) -> Result<Option<Self>, Error> {
        let Some(url) = settings.get(setting) else { return Ok(None) };
        let invalid = || Error(format!("{setting} is not a usable URL; write https://host/path or file:/path"));
        let place = match url.split_once(':').map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest)) {
            Some((scheme, rest)) if scheme == "file" => Place::File(file_path(rest).ok_or_else(invalid)?),
            Some((scheme, _)) if scheme == "http" || scheme == "https" => {
                let uri = url.parse().ok().filter(|uri: &Uri| uri.host().is_some()).ok_or_else(invalid)?;
                Place::Http { uri, agent: agent(scheme == "https", settings, entry)? }
            }
            _ => return Err(invalid()),
        };
        Ok(Some(Self { setting, place }))
    }

    pub(super) fn is_file(&self) -> bool {
        matches!(self.place, Place::File(_))
    }

    pub(super) fn get(&self) -> Result<Vec<u8>, Error> {
        match &self.place {
            Place::File(path) => self.read_bounded(File::open(path).map_err(|error| self.error(error))?),
            Place::Http { uri, agent } => self.body(agent.get(uri).call()),
        }
    }

    pub(super) fn post(&self, authorization: &str, form: &[(&str, &str)]) -> Result<Vec<u8>, Error> {
        let Place::Http { uri, agent } = &self.place else { return self.get() };
        // The secret is for this URL alone.
        let request = agent.post(uri).config().max_redirects(0).build();
        self.body(request.header("Authorization", authorization).send_form(form.iter().copied()))
    }

    /// Leaves out the URL's user and query, which may be secret.
    pub(super) fn error(&self, cause: impl Display) -> Error {
        let place = match &self.place {
            Place::File(path) => format!("file {path:?}"),
            Place::Http { uri, .. } => format!("host {}", uri.host().unwrap_or_default()),
        };
        Error(format!("{} ({place}): {cause}; check the setting and what it points to", self.setting))
    }

    fn body(&self, response: Result<Response<Body>, ureq::Error>) -> Result<Vec<u8>, Error> {
        let response = response.map_err(|error| match error {
            ureq::Error::BadUri(_) | ureq::Error::RequireHttpsOnly(_) => self.error("it redirects to an unusable URL"),
            other => self.error(other),
        })?;
        let status = response.status();
        let body = self.read_bounded(response.into_body().into_reader());
        if status.is_success() {
            return body;
        }
        let json: Value = body.ok().and_then(|body| serde_json::from_slice(&body).ok()).unwrap_or_default();
        Err(match OAUTH_ERRORS.into_iter().find(|code| json["error"] == *code) {
            Some(code) => {
                self.error(format!("HTTP status {status}, {code}, so the client's id, secret or scope is refused"))
            }
            None => self.error(format!("HTTP status {status}")),
        })
    }

    fn read_bounded(&self, source: impl Read) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        source.take(MAX_BODY_BYTES + 1).read_to_end(&mut bytes).map_err(|error| self.error(error))?;
        if bytes.len() as u64 > MAX_BODY_BYTES { Err(self.error("it is larger than 1 MiB")) } else { Ok(bytes) }
    }
}

fn file_path(after_scheme: &str) -> Option<String> {
    let path = match after_scheme.strip_prefix("//") {
        Some(rest) => Some(rest.strip_prefix("localhost").unwrap_or(rest)).filter(|path| path.starts_with('/'))?,
        None => after_scheme,
    };
    Some(percent_decode_str(path).decode_utf8().ok()?.into_owned())
}

fn agent(is_https: bool, settings: Settings, entry: &Entry) -> Result<Agent, Error> {
    // Zero means no limit to Java, but a silent provider must not hold a thread for ever.
    let timeout = |key| {
        settings
            .millis(key, DEFAULT_TIMEOUT_MS)
            .map(|limit| if limit.is_zero() { MAX_TIMEOUT } else { limit.min(MAX_TIMEOUT) })
    };
    let (connect, read) = (timeout("sasl.login.connect.timeout.ms")?, timeout("sasl.login.read.timeout.ms")?);
    let roots = if is_https { trusted_roots(entry)? } else { RootCerts::PlatformVerifier };
    let config = Agent::config_builder()
        .proxy(None)
        .https_only(is_https)
        .tls_config(TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots).build())
        .http_status_as_error(false)
        .max_redirects(MAX_REDIRECTS)
        .max_idle_connections(0)
        .accept("application/json")
        .timeout_connect(Some(connect))
        .timeout_recv_response(Some(read))
        .timeout_global(Some(connect + read));
    Ok(config.build().new_agent())
}

/// Like Kafka, takes the trust store from the JAAS entry and not from the listener.
fn trusted_roots(entry: &Entry) -> Result<RootCerts, Error> {
    let in_entry = |cause: &dyn Display| Error(format!("{}: {cause}", entry.origin));
    let options = entry.with_prefix("ssl.").map(|(key, value)| (format!("ssl.{key}"), value.to_owned())).collect();
    let Some(trusted) = quoll_tls::trusted_certificates(&options).map_err(|error| in_entry(&error))? else {
        return Ok(RootCerts::PlatformVerifier);
    };
    let roots: Result<Vec<_>, _> =
        trusted.iter().map(|root| root.to_der().map(|der| Certificate::from_der(&der).to_owned())).collect();
    Ok(RootCerts::new_with_certs(&roots.map_err(|error| in_entry(&error))?))
}
