//! Keeps the provider's keys fresh, without ever making an exchange wait for them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::endpoint::Endpoint;
use super::keys::Keys;
use crate::Error;
use crate::jaas::Entry;
use crate::settings::Settings;

const URL: &str = "sasl.oauthbearer.jwks.endpoint.url";
/// Anybody can name an unknown key, and must not be able to flood the provider that way.
const UNKNOWN_KEY_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Jwks {
    keys: Mutex<Arc<Keys>>,
    saw_unknown_key: AtomicBool,
    refresher: Mutex<Refresher>,
}

struct Refresher {
    endpoint: Endpoint,
    interval: Duration,
    first_pause: Duration,
    max_pause: Duration,
    /// What the current keys were parsed from.
    json: Vec<u8>,
    tried_at: Instant,
    /// Before the next try, if the last one failed.
    pause: Option<Duration>,
    sought_unknown_key_at: Option<Instant>,
}

impl Jwks {
    pub(super) fn endpoint(settings: Settings, entry: &Entry) -> Result<Endpoint, Error> {
        Endpoint::new(URL, settings, entry)?.ok_or_else(|| {
            Error(format!("OAUTHBEARER is enabled without {URL}, and unsecured tokens are not supported; set it"))
        })
    }

    /// Like Kafka, retries with doubling pauses until the longest pause has passed in all.
    pub(super) fn fetch(endpoint: Endpoint, settings: Settings) -> Result<Self, Error> {
        let started = Instant::now();
        let mut refresher = Refresher {
            endpoint,
            interval: settings.millis("sasl.oauthbearer.jwks.endpoint.refresh.ms", 3_600_000)?,
            first_pause: settings.millis("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms", 100)?,
            max_pause: settings.millis("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", 10_000)?,
            json: Vec::new(),
            tried_at: started,
            pause: None,
            sought_unknown_key_at: None,
        };
        let keys = loop {
            let fetched = refresher.endpoint.get().and_then(|json| refresher.parse(json));
            let left = refresher.max_pause.saturating_sub(started.elapsed());
            if fetched.is_ok() || left.is_zero() || refresher.endpoint.is_file() {
                break fetched?;
            }
            thread::sleep(refresher.lengthen_pause().min(left));
        };
        refresher.pause = None;
        Ok(Self { keys: Mutex::new(Arc::new(keys)), saw_unknown_key: false.into(), refresher: Mutex::new(refresher) })
    }

    pub(super) fn keys(&self) -> Arc<Keys> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn note_unknown_key(&self) {
        self.saw_unknown_key.store(true, Ordering::Relaxed);
    }

    pub(super) fn refresh_if_due(&self) -> Result<(), Error> {
        let mut refresher = self.refresher.lock().unwrap_or_else(PoisonError::into_inner);
        if !refresher.is_due(&self.saw_unknown_key) {
            return Ok(());
        }
        let changed = refresher.changed_keys();
        refresher.tried_at = Instant::now();
        refresher.pause = changed.is_err().then(|| refresher.lengthen_pause());
        if let Some(keys) = changed.map_err(|error| Error(format!("{error} (the keys fetched before stay in use)")))? {
            *self.keys.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(keys);
        }
        Ok(())
    }
}

impl Refresher {
    fn is_due(&mut self, saw_unknown_key: &AtomicBool) -> bool {
        if let Some(pause) = self.pause {
            return self.tried_at.elapsed() >= pause;
        }
        let may_seek = self.sought_unknown_key_at.is_none_or(|at| at.elapsed() >= UNKNOWN_KEY_INTERVAL);
        if may_seek && saw_unknown_key.swap(false, Ordering::Relaxed) {
            self.sought_unknown_key_at = Some(Instant::now());
            return true;
        }
        // Reading a file is cheap, and surer than its times.
        self.endpoint.is_file() || self.tried_at.elapsed() >= self.interval
    }

    fn changed_keys(&mut self) -> Result<Option<Keys>, Error> {
        let json = self.endpoint.get()?;
        (json != self.json).then(|| self.parse(json)).transpose()
    }

    fn parse(&mut self, json: Vec<u8>) -> Result<Keys, Error> {
        let keys = Keys::parse(&json).map_err(|cause| self.endpoint.error(format!("no usable JWKS, as {cause}")))?;
        self.json = json;
        Ok(keys)
    }

    fn lengthen_pause(&mut self) -> Duration {
        let pause = self.pause.map_or(self.first_pause, |pause| pause.saturating_mul(2));
        *self.pause.insert(pause.max(Duration::from_millis(1)).min(self.max_pause))
    }
}
