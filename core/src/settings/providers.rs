//! Kafka's config providers: `${env:NAME}`, `${file:PATH:KEY}` and `${dir:FOLDER:FILE}` inside a value.

use std::path::{Component, Path};

use regex::Regex;

use super::kind::items;
use super::sources::{Entries, Sources};

pub(super) struct Providers<'a> {
    pub(super) sources: &'a Sources<'a>,
    pub(super) entries: &'a Entries,
}

impl Providers<'_> {
    /// Replaces each reference in `text`. What a provider gives is not searched again, and never quoted in an error.
    /// A secret may have anything in it, so there only the name of a provider makes a reference.
    pub(super) fn expand(&self, text: &str, is_secret: bool) -> Result<String, String> {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, opened)) = rest.split_once("${")
            && let Some((reference, after)) = opened.split_once('}')
        {
            let value = if is_secret && !reference.split_once(':').is_some_and(|(alias, _)| self.is_known(alias)) {
                format!("${{{reference}}}")
            } else {
                self.look_up(reference).map_err(|reason| format!("refers to ${{{reference}}}, but {reason}"))?
            };
            expanded.extend([before, &value]);
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn is_known(&self, alias: &str) -> bool {
        ["env", "file", "dir"].contains(&alias) || self.option(alias, "class").is_some()
    }

    fn look_up(&self, reference: &str) -> Result<String, String> {
        const FORMS: &str = "write ${env:NAME}, ${file:PATH:KEY} or ${dir:FOLDER:FILE}";
        let (alias, argument) = reference.split_once(':').ok_or_else(|| format!("that names no provider; {FORMS}"))?;
        let class = self.option(alias, "class").unwrap_or(alias);
        match (class.trim_start_matches("org.apache.kafka.common.config.provider."), argument.split_once(':')) {
            ("EnvVarConfigProvider" | "env", _) => self.variable(alias, argument),
            ("FileConfigProvider" | "file", Some((file, key))) => {
                let file = self.allowed(alias, Path::new(file))?;
                let entries = self.sources.read_properties(file).map_err(|error| error.to_string())?;
                let entry = entries.into_iter().rfind(|entry| entry.name == key);
                entry.map(|entry| entry.value).ok_or_else(|| format!("that file has no {key}; add it"))
            }
            ("DirectoryConfigProvider" | "dir", Some((folder, file))) => {
                let file = Path::new(folder).join(file);
                self.sources.read_text(self.allowed(alias, &file)?).map_err(|error| error.to_string())
            }
            _ => Err(format!("Quoll has no provider of that form; {FORMS}")),
        }
    }

    fn variable(&self, alias: &str, name: &str) -> Result<String, String> {
        if let Some(pattern) = self.option(alias, "param.allowlist.pattern") {
            let option = format!("config.providers.{alias}.param.allowlist.pattern");
            let allowed = Regex::new(&format!("^(?:{pattern})$"))
                .map_err(|_| format!("{option} is not a regular expression that Quoll can read; simplify it"))?;
            if !allowed.is_match(name) {
                return Err(format!("{option} does not allow that variable; widen it"));
            }
        }
        let variable = self.sources.env.iter().find(|(variable, _)| variable == name);
        variable.map(|(_, value)| value.clone()).ok_or_else(|| "that variable is not set; export it".to_owned())
    }

    fn allowed<'p>(&self, alias: &str, file: &'p Path) -> Result<&'p Path, String> {
        let Some(roots) = self.option(alias, "param.allowed.paths") else { return Ok(file) };
        let climbs = file.components().any(|part| part == Component::ParentDir);
        if climbs || !items(roots).any(|root| file.starts_with(root)) {
            return Err(format!("config.providers.{alias}.param.allowed.paths does not allow that file; add it"));
        }
        Ok(file)
    }

    fn option(&self, alias: &str, option: &str) -> Option<&str> {
        let name = format!("config.providers.{}.{option}", alias.to_ascii_lowercase());
        self.entries.get(&name).map(|entry| entry.value.as_str()).filter(|value| !value.is_empty())
    }
}
