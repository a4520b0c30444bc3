//! Where a store's bytes come from: a file, or the properties themselves.

use std::fmt::Display;
use std::{fs, io};

use super::Problem;
use crate::error::Error;
use crate::properties::{Properties, value};

const KEY: &str = "ssl.keystore.key";
const CHAIN: &str = "ssl.keystore.certificate.chain";
const CERTIFICATES: &str = "ssl.truststore.certificates";
const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(PartialEq)]
pub(crate) struct Store {
    /// The setting, and the file if there is one.
    origin: String,
    content: Result<Vec<u8>, Problem>,
}

impl Store {
    pub(super) fn keys(properties: &Properties) -> Result<Option<Self>, Error> {
        let inline = match (value(properties, KEY), value(properties, CHAIN)) {
            (Some(key), Some(chain)) => Some(Self::inline(format!("{KEY} and {CHAIN}"), format!("{key}\n{chain}"))),
            (Some(_), None) => return Err(Error::new(CHAIN, format!("{KEY} needs its certificate; set this too"))),
            (None, Some(_)) => return Err(Error::new(KEY, format!("{CHAIN} needs its key; set this too"))),
            (None, None) => None,
        };
        Self::file_or(inline, properties, "ssl.keystore")
    }

    pub(super) fn trust(properties: &Properties) -> Result<Option<Self>, Error> {
        let inline = value(properties, CERTIFICATES).map(|pem| Self::inline(CERTIFICATES.into(), pem.into()));
        Self::file_or(inline, properties, "ssl.truststore")
    }

    fn inline(origin: String, pem: String) -> Self {
        Self { origin, content: Ok(pem.into_bytes()) }
    }

    fn file_or(inline: Option<Self>, properties: &Properties, prefix: &str) -> Result<Option<Self>, Error> {
        let (kind, location) = (format!("{prefix}.type"), format!("{prefix}.location"));
        if let Some(name) = value(properties, &kind)
            && !["JKS", "PKCS12", "PEM"].iter().any(|known| name.eq_ignore_ascii_case(known))
        {
            return Err(Error::new(kind, format!("{name} is not supported; use JKS, PKCS12 or PEM")));
        }
        match (value(properties, &location), inline) {
            (None, inline) => Ok(inline),
            (Some(_), Some(inline)) => Err(inline.error(format!("{location} is set too; keep only one of them"))),
            // The error for a missing file would print the key.
            (Some(path), None) if path.contains("-----BEGIN") => {
                Err(Error::new(location, format!("it holds PEM text; give a path, or use {KEY} or {CERTIFICATES}")))
            }
            (Some(path), None) => Ok(Some(Self {
                origin: format!("{location} ({path})"),
                content: read(path).map_err(|error| format!("cannot read it: {error}; check the path and permissions")),
            })),
        }
    }

    pub(super) fn bytes(&self) -> Result<&[u8], Error> {
        self.content.as_deref().map_err(|problem| self.error(problem))
    }

    pub(crate) fn error(&self, problem: impl Display) -> Error {
        Error::new(&self.origin, problem)
    }
}

fn read(path: &str) -> io::Result<Vec<u8>> {
    // A pipe or a device could block forever, or never end.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is not a regular file of at most {} MiB", MAX_FILE_BYTES >> 20)));
    }
    fs::read(path)
}
