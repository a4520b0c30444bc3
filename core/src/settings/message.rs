//! What we tell the user about their settings. Each message is one line, whatever text it quotes.

use std::fmt::{self, Display};
use std::path::PathBuf;

/// Why the node cannot start: where the setting was made, what is wrong with it, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// A line for the start-up log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub is_warning: bool,
    pub text: String,
}

/// Where a setting was made.
#[derive(Clone, Debug)]
pub(super) enum Origin {
    Line(PathBuf, usize),
    Variable(String),
    /// Counted from 1.
    Override(usize),
}

impl Error {
    pub(super) fn new(text: impl Display) -> Self {
        Self(one_line(text))
    }
}

impl Notice {
    pub(super) fn info(text: impl Display) -> Self {
        Self { is_warning: false, text: one_line(text) }
    }

    pub(super) fn warning(text: impl Display) -> Self {
        Self { is_warning: true, text: one_line(text) }
    }
}

impl Origin {
    pub(super) fn error(&self, text: impl Display) -> Error {
        Error::new(format_args!("{self}: {text}"))
    }
}

impl Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(file, line) => write!(formatter, "{}:{line}", file.display()),
            Self::Variable(name) => write!(formatter, "variable {name}"),
            Self::Override(position) => write!(formatter, "--override #{position}"),
        }
    }
}

/// Quotes the start of a user's text, with invisible characters spelled out.
pub fn quote(text: &str) -> String {
    const MAX_CHARS: usize = 200;
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

fn one_line(text: impl Display) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.to_string().chars().map(escape).collect()
}
