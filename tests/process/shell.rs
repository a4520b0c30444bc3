//! Commands that talk to a node, in pipes.

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;

use crate::node::quoll;

/// Runs commands, whose words have spaces between them, against one address.
pub(crate) struct Shell {
    address: SocketAddr,
    config: Option<PathBuf>,
}

impl Shell {
    pub(crate) fn new(address: SocketAddr) -> Self {
        Self { address, config: None }
    }

    pub(crate) fn with_config(&self, file: PathBuf) -> Self {
        Self { address: self.address, config: Some(file) }
    }

    pub(crate) fn command(&self, words: &str) -> Command {
        let mut command = quoll();
        command.args(words.split(' ')).args(["-b", &self.address.to_string()]);
        if let Some(file) = &self.config {
            command.arg("--command-config").arg(file);
        }
        command
    }

    pub(crate) fn spawn(&self, words: &str) -> Child {
        self.command(words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub(crate) fn run(&self, words: &str, input: &[u8]) -> Output {
        let mut child = self.spawn(words);
        // A command that fails stops reading.
        child.stdin.take().unwrap().write_all(input).ok();
        child.wait_with_output().unwrap()
    }

    pub(crate) fn feed(&self, words: &str, input: &[u8]) -> Vec<u8> {
        let output = self.run(words, input);
        assert!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    pub(crate) fn text(&self, words: &str) -> String {
        String::from_utf8(self.feed(words, b"")).unwrap()
    }

    pub(crate) fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{words} --json"))).unwrap()
    }

    pub(crate) fn assert_refused(&self, words: &str, input: &[u8], status: i32, complaint: &str) {
        let output = self.run(words, input);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(error.starts_with("error: ") && error.contains(complaint), "{words}: {error}");
        assert_eq!((error.lines().count(), output.status.code()), (1, Some(status)), "{words}: {error}");
        assert!(output.stdout.is_empty(), "{words}");
    }
}
