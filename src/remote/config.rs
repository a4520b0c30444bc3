//! The client properties of `--command-config`, under Kafka's names.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use quoll_core::settings::properties;
use quoll_net::client::Address;

use crate::output::escape;

pub(super) struct Config {
    pub(super) bootstrap: Vec<Address>,
    pub(super) client_id: String,
    /// For one attempt.
    pub(super) request_timeout: Duration,
    /// For one step of a command, with its retries.
    pub(super) timeout: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            bootstrap: vec![Address { host: "127.0.0.1".into(), port: 9092 }],
            client_id: "quoll".into(),
            request_timeout: Duration::from_secs(15),
            timeout: Duration::from_secs(30),
        }
    }
}

impl Config {
    pub(super) fn read(file: &Path) -> Result<Self> {
        let (mut config, mut unused) = (Self::default(), Vec::new());
        for (name, value) in properties(file, &|path| fs::read(path))? {
            if !config.set(&name, &value).with_context(|| format!("{}: {name} is {value:?}", file.display()))? {
                // Only the name, since the value may be a secret.
                unused.push(name);
            }
        }
        if !unused.is_empty() {
            let warning = format!("warning: {}: no effect here: {}", file.display(), unused.join(", "));
            writeln!(io::stderr(), "{}", escape(warning.as_bytes())).ok();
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
                self.bootstrap = addresses.map(str::parse).collect::<Result<_, _>>().map_err(anyhow::Error::msg)?;
                ensure!(!self.bootstrap.is_empty(), "expected HOST:PORT");
            }
            "security.protocol" => ensure!(
                value.eq_ignore_ascii_case("plaintext"),
                "only PLAINTEXT is supported, since Quoll has neither TLS nor SASL yet"
            ),
            "client.id" => self.client_id = value.to_owned(),
            "request.timeout.ms" => self.request_timeout = ms()?,
            "default.api.timeout.ms" => self.timeout = ms()?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}
