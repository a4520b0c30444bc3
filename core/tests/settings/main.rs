//! Settings, as an operator or a client writes them.

mod cluster;
mod live;
mod messages;
mod page;
mod security;
mod sources;
mod topics;

use std::io;
use std::path::Path;

use quoll_core::settings::{Notice, Settings, Sources};

const SERVER_PROPERTIES: &str = include_str!("fixtures/server.properties");

/// A start on the host `box`.
#[derive(Default)]
struct Start<'a> {
    /// The contents of `server.properties`.
    file: &'a [u8],
    /// One `NAME=value` a line.
    env: &'a str,
    overrides: &'a [&'a str],
    other_files: &'a [(&'a str, &'a str)],
}

impl Start<'_> {
    fn load(&self) -> Result<(Settings, Vec<Notice>), String> {
        let file = Path::new("server.properties");
        let env = self.env.lines().map(|line| line.trim().split_once('=').unwrap());
        let read = |path: &Path| match self.other_files.iter().find(|(name, _)| path == Path::new(name)) {
            Some((_, text)) => Ok(text.as_bytes().to_vec()),
            None if path == file => Ok(self.file.to_vec()),
            None => Err(io::ErrorKind::NotFound.into()),
        };
        let sources = Sources {
            file: Some(file),
            env: &env.map(|(name, value)| (name.to_owned(), value.to_owned())).collect::<Vec<_>>(),
            overrides: &self.overrides.iter().map(|text| text.to_string()).collect::<Vec<_>>(),
            host_name: "box",
            read: &read,
        };
        Settings::load(&sources).map_err(|error| error.to_string())
    }

    fn settings(&self) -> Settings {
        self.load().unwrap().0
    }

    fn notices(&self) -> Vec<String> {
        let line = |notice: Notice| format!("{}: {}", if notice.is_warning { "warning" } else { "info" }, notice.text);
        self.load().unwrap().1.into_iter().map(line).collect()
    }

    fn error(&self) -> String {
        self.load().unwrap_err()
    }
}

fn file(text: &str) -> Start<'_> {
    Start { file: text.as_bytes(), ..Start::default() }
}

fn env(text: &str) -> Start<'_> {
    Start { env: text, ..Start::default() }
}

fn listeners(settings: &Settings) -> Vec<String> {
    let lines = settings.listeners.iter().map(|listener| {
        let role = if listener.is_controller { " for controllers" } else { "" };
        format!("{} {} as {}{role}", listener.name, listener.bind, listener.advertised)
    });
    lines.collect()
}

/// Each file must stop the start, with a message that has the given text.
fn assert_refused(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let error = file(text).error();
        assert!(error.contains(expected), "{text:?} gave {error:?}");
    }
}
