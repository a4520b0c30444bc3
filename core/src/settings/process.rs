//! How the process does its I/O, and how it reports on itself.

use super::Address;
use super::kind::{Syntax, TYPE_STRING};
use super::values::Values;

pub(super) const HTTP_ADDRESS: Syntax = Syntax {
    type_code: TYPE_STRING,
    expected: "`host:port`, such as `127.0.0.1:9644`, or `:9644` for every interface",
    accepts: |text| text.is_empty() || Address::parse(text).is_some(),
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeChoice {
    /// io_uring, unless the kernel refuses it.
    Auto,
    IoUring,
    Epoll,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProcessSettings {
    pub runtime: RuntimeChoice,
    pub http_listener: Option<Address>,
    pub logs_json: bool,
    /// `error`, `warn`, `info` or `debug`.
    pub log_level: String,
}

impl ProcessSettings {
    pub(super) fn read(values: &Values) -> Self {
        let runtime = match values.text("quoll.runtime") {
            Some("io_uring") => RuntimeChoice::IoUring,
            Some("epoll") => RuntimeChoice::Epoll,
            _ => RuntimeChoice::Auto,
        };
        Self {
            runtime,
            http_listener: values.text("quoll.http.listener").and_then(Address::parse),
            logs_json: values.text("quoll.log.format") == Some("json"),
            log_level: values.get("quoll.log.level"),
        }
    }
}
