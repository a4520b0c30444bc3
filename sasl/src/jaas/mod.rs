//! Finds the JAAS options that apply to a mechanism.

mod grammar;
mod lexer;

use std::collections::BTreeMap;
use std::fs;

use self::grammar::Module;
use crate::Error;
use crate::mechanism::Mechanism;
use crate::settings::{Settings, value};

const INLINE: &str = "sasl.jaas.config";
const FILE: &str = "java.security.auth.login.config";

/// The options of a mechanism's login module, which are none if it has no module.
pub(crate) struct Entry {
    /// Where the options are, or belong.
    pub(crate) origin: String,
    options: BTreeMap<String, String>,
}

impl Entry {
    pub(crate) fn of_listener(listener: &str, settings: Settings) -> Result<Self, Error> {
        let listener = listener.to_ascii_lowercase();
        let key = settings.prefixed(INLINE);
        let origin = format!("listener.name.{listener}.{key}");
        if let Some(text) = value(settings.properties, &key) {
            return Self::inline(origin, text, settings.mechanism);
        }
        let in_file = Self::in_file(&[&format!("{listener}.KafkaServer"), "KafkaServer"], settings)?;
        match (in_file, value(settings.properties, INLINE)) {
            (Some(entry), None) => Ok(entry),
            (Some(entry), Some(_)) if !entry.options.is_empty() => Ok(entry),
            (_, Some(text)) => Self::inline(INLINE.into(), text, settings.mechanism),
            (None, None) => Ok(Self { origin, options: BTreeMap::new() }),
        }
    }

    pub(crate) fn of_client(settings: Settings) -> Result<Self, Error> {
        if let Some(text) = settings.get(INLINE) {
            return Self::inline(INLINE.into(), text, settings.mechanism);
        }
        let options: BTreeMap<_, _> = [("username", "sasl.username"), ("password", "sasl.password")]
            .into_iter()
            .filter_map(|(option, key)| Some((option.to_owned(), settings.get(key)?.to_owned())))
            .collect();
        if !options.is_empty() {
            return Ok(Self { origin: "sasl.username and sasl.password".into(), options });
        }
        Ok(Self::in_file(&["KafkaClient"], settings)?.unwrap_or(Self { origin: INLINE.into(), options }))
    }

    fn inline(origin: String, text: &str, mechanism: Mechanism) -> Result<Self, Error> {
        let modules = grammar::modules(text).map_err(|error| Error(format!("{origin}, {error}")))?;
        Self::among(modules, origin, mechanism)
    }

    /// From the first of these sections that the JAAS file has.
    fn in_file(section_names: &[&str], settings: Settings) -> Result<Option<Self>, Error> {
        let Some(path) = settings.get(FILE) else { return Ok(None) };
        let text = fs::read_to_string(path)
            .map_err(|error| Error(format!("cannot read the JAAS file {path:?}: {error}; check it and {FILE}")))?;
        let mut sections = grammar::sections(&text).map_err(|error| Error(format!("JAAS file {path:?}, {error}")))?;
        let Some((name, modules)) = section_names.iter().find_map(|name| sections.remove_entry(*name)) else {
            return Ok(None);
        };
        let entry = Self::among(modules, format!("section {name} of the JAAS file {path:?}"), settings.mechanism)?;
        // Java expands these in a file. Taken literally, one would be a password that anybody can guess.
        if entry.options.values().any(|value| value.split_once("${").is_some_and(|(_, rest)| rest.contains('}'))) {
            let origin = entry.origin;
            return Err(Error(format!("{origin} refers to a Java system property with ${{...}}; write the value out")));
        }
        Ok(Some(entry))
    }

    fn among(modules: Vec<Module>, origin: String, mechanism: Mechanism) -> Result<Self, Error> {
        let wanted = mechanism.login_module();
        let (own, others): (Vec<_>, Vec<_>) = modules.into_iter().partition(|module| module.class == wanted);
        if let Some(custom) = others.iter().find(|module| own.is_empty() && !is_stock(&module.class)) {
            // The class goes unnamed: after a stray quote, it could be part of a password.
            return Err(Error(format!(
                "{origin}, line {}: the login module is a custom Java class, which Quoll cannot run; use {wanted}",
                custom.line
            )));
        }
        // As in Kafka, the first module that has an option decides it.
        let options = own.into_iter().rev().flat_map(|module| module.options).collect();
        let origin = if others.is_empty() { origin } else { format!("{origin} (under {wanted})") };
        Ok(Self { origin, options })
    }

    pub(crate) fn get(&self, option: &str) -> Option<&str> {
        self.options.get(option).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The options that start with `prefix`, without it.
    pub(crate) fn with_prefix<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.options.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
    }
}

/// Whether the module is known to serve some mechanism, and so leaves the others alone.
fn is_stock(class: &str) -> bool {
    class.ends_with(".Krb5LoginModule") || Mechanism::ALL.iter().any(|mechanism| mechanism.login_module() == class)
}
