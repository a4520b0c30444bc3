//! What is wrong with a setting or a store.

use std::fmt::Display;

use openssl::error::ErrorStack;

/// One line that names the setting, the cause and the remedy. It never holds a password or a key.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(setting: impl Display, problem: impl Display) -> Self {
        Self(format!("{setting}: {problem}").replace(char::is_control, " "))
    }

    /// For calls that no setting can make fail.
    pub(crate) fn library(errors: ErrorStack) -> Self {
        Self::new("OpenSSL", format!("{}; check its installation and openssl.cnf", reason(&errors)))
    }
}

/// The root cause alone: the whole stack is long, and lists OpenSSL's source files.
pub(crate) fn reason(errors: &ErrorStack) -> &'static str {
    errors.errors().iter().find_map(|error| error.reason()).unwrap_or("unknown error")
}
