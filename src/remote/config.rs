//! The client properties of `--command-config`, under Kafka's names.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Error, Result, ensure};
use quoll_core::settings::{jaas_file, properties};
use quoll_net::client::{Address, Security};
use quoll_perf::Client;

use crate::output::warn;

pub(crate) struct Config {
    pub(crate) client: Client,
    pub(super) protocol: Protocol,
    /// For one attempt.
    pub(super) request_timeout: Duration,
    /// For one step of a command, with its retries.
    pub(super) timeout: Duration,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Protocol {
    pub(super) uses_tls: bool,
    pub(super) uses_sasl: bool,
}

impl Default for Config {
    fn default() -> Self {
        let bootstrap = vec![Address { host: "127.0.0.1".into(), port: 9092 }];
        Self {
            client: Client { bootstrap, id: "quoll".into(), security: Security::default() },
            protocol: Protocol::default(),
            request_timeout: Duration::from_secs(15),
            timeout: Duration::from_secs(30),
        }
    }
}

impl Config {
    /// No message quotes a value, since any may be a secret.
    pub(super) fn read(file: &Path) -> Result<Self> {
        let (mut config, mut unused) = (Self::default(), BTreeMap::new());
        let mut properties = properties(file, &|path| fs::read(path))?;
        let protocol = properties.get("security.protocol").map(|name| name.to_ascii_uppercase()).unwrap_or_default();
        config.protocol = Protocol { uses_tls: protocol.ends_with("SSL"), uses_sasl: protocol.starts_with("SASL") };
        for (name, value) in &properties {
            if !config.set(name, value).with_context(|| format!("{}: {name}", file.display()))? {
                unused.insert(name.clone(), value.clone());
            }
        }
        let java_options = env::var_os("KAFKA_OPTS").as_deref().map(OsStr::to_string_lossy).map(String::from);
        properties.extend(java_options.and_then(|options| jaas_file(&[("KAFKA_OPTS".into(), options)])));
        let security = Security::from_properties(&properties).map_err(Error::msg);
        config.client.security = security.with_context(|| file.display().to_string())?;
        if !unused.is_empty() {
            warn(&format!("{}: no effect here: {}", file.display(), names(&unused)));
        }
        Ok(config)
    }

    /// Returns whether the property has an effect.
    fn set(&mut self, name: &str, value: &str) -> Result<bool> {
        let ms = || {
            let ms = value.parse::<u32>().ok().filter(|ms| *ms > 0).context("expected milliseconds, 1 or more");
            ms.map(|ms| Duration::from_millis(ms.into()))
        };
        match name {
            "bootstrap.servers" => {
                let addresses = value.split(',').filter(|address| !address.trim().is_empty());
                self.client.bootstrap = addresses.map(str::parse).collect::<Result<_, _>>().map_err(Error::msg)?;
                ensure!(!self.client.bootstrap.is_empty(), "expected HOST:PORT");
            }
            "security.protocol" => {}
            _ if name.starts_with("ssl.") => return Ok(self.protocol.uses_tls),
            _ if name.starts_with("sasl.") => return Ok(self.protocol.uses_sasl),
            "client.id" => self.client.id = value.to_owned(),
            "request.timeout.ms" => self.request_timeout = ms()?,
            "default.api.timeout.ms" => self.timeout = ms()?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// A key or a password that has slipped onto a line of its own reads as a name, so such lines are only counted.
fn names(properties: &BTreeMap<String, String>) -> String {
    let is_name = |name: &str| {
        (name.contains('.') || matches!(name, "acks" | "retries"))
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    };
    let named = properties.iter().filter(|(name, value)| is_name(name) && !value.is_empty());
    let mut names = Vec::from_iter(named.map(|(name, _)| name.clone()));
    let others = properties.len() - names.len();
    names.extend((others > 0).then(|| format!("{others} line(s) that are not a property with a value")));
    names.join(", ")
}
