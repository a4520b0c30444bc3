//! Gathers what the user wrote in the file, the environment and the command line.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use encoding_rs::UTF_8;
use java_properties::{LineContent, PropertiesIter};

use super::environment;
use super::message::{Error, Origin};

/// Everything that settings come from. The overrides beat the variables, which beat the file.
pub struct Sources<'a> {
    pub file: Option<&'a Path>,
    pub env: &'a [(String, String)],
    /// Each is `name=value`.
    pub overrides: &'a [String],
    /// Advertised for a listener that names no host.
    pub host_name: &'a str,
    /// Reads `file`, and the files that config providers refer to.
    pub read: &'a dyn Fn(&Path) -> io::Result<Vec<u8>>,
}

/// One unchecked `name=value`. It may hold a secret, so it is not `Debug`.
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) value: String,
    pub(super) origin: Origin,
}

/// The entry that wins for each name, which is in lower case.
pub(super) type Entries = BTreeMap<String, Entry>;

/// Any properties file, such as a client's: the last value of each name, which is in lower case.
pub fn properties(file: &Path, read: &dyn Fn(&Path) -> io::Result<Vec<u8>>) -> Result<BTreeMap<String, String>, Error> {
    let entries = Sources { file: Some(file), env: &[], overrides: &[], host_name: "", read }.entries()?;
    Ok(entries.into_iter().map(|(name, entry)| (name, entry.value)).collect())
}

impl Sources<'_> {
    pub(super) fn entries(&self) -> Result<Entries, Error> {
        let mut entries = self.file.map(|file| self.read_properties(file)).transpose()?.unwrap_or_default();
        entries.extend(environment::entries(self.env));
        for (position, text) in (1..).zip(self.overrides) {
            let origin = Origin::Override(position);
            let (name, value) = text.split_once('=').ok_or_else(|| origin.error("has no `=`; write name=value"))?;
            entries.push(Entry::new(name, value, origin));
        }
        Ok(entries.into_iter().map(|entry| (entry.name.to_ascii_lowercase(), entry)).collect())
    }

    pub(super) fn read_text(&self, file: &Path) -> Result<String, Error> {
        let bytes = (self.read)(file).map_err(|error| {
            Error::new(format_args!("cannot read {}: {error}; check the path and its permissions", file.display()))
        })?;
        Ok(UTF_8.decode(&bytes).0.into_owned())
    }

    pub(super) fn read_properties(&self, file: &Path) -> Result<Vec<Entry>, Error> {
        // The parser drops a last line that ends in a backslash.
        let text = self.read_text(file)? + "\n";
        if text.contains('\0') {
            return Err(Error::new(format_args!("{} holds NUL bytes; save it as UTF-8 text", file.display())));
        }
        let origin = |line: usize| Origin::Line(file.to_owned(), line);
        let mut entries = Vec::new();
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8) {
            let line = match line.map_err(|error| error.line_number().unwrap_or(1)) {
                Ok(line) => line,
                // Unlike Java, the parser reads escapes in comments too, and trips over `# C:\users`.
                Err(number) if text.lines().nth(number - 1).is_some_and(is_comment) => continue,
                Err(number) => return Err(origin(number).error(r"has a bad \u escape; write a backslash as \\")),
            };
            if let LineContent::KVPair(name, value) = line.content() {
                entries.push(Entry::new(name, value, origin(line.line_number())));
            }
        }
        // To the parser, a line of no-break spaces is not blank.
        entries.retain(|entry| !entry.name.is_empty() || !entry.value.is_empty());
        Ok(entries)
    }
}

impl Entry {
    pub(super) fn new(name: &str, value: &str, origin: Origin) -> Self {
        Self { name: name.trim().to_owned(), value: value.trim().to_owned(), origin }
    }
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with(['#', '!'])
}
