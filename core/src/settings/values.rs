//! Checks each entry against the table, on its own, and holds the values that passed.
//!
//! Only settings with a type are kept. Any text is a valid secret, so no message has to quote one.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use super::kind::{Case, Kind, TYPE_LIST, TYPE_PASSWORD, items};
use super::message::{Error, Notice, Origin, quote};
use super::providers::Providers;
use super::sources::{Entry, Sources};
use super::table::{self, LISTENER_PREFIX, Support};

/// The only setting for which an empty value is not the default.
const HOST_CHECK: &str = "ssl.endpoint.identification.algorithm";

pub(super) struct Values(BTreeMap<String, (String, Origin)>);

impl Values {
    pub(super) fn check(sources: &Sources<'_>) -> Result<(Self, Vec<Notice>), Error> {
        let entries = sources.entries()?;
        let providers = Providers { sources, entries: &entries };
        let mut values = BTreeMap::new();
        let (mut notices, mut pending, mut meaningless) = (Vec::new(), Vec::new(), Vec::new());
        for (name, entry) in &entries {
            let support = if let Some(setting) = table::find_for_node(name) {
                let value = check_value(name, entry, setting.kind, &providers)?;
                values.insert(name.clone(), (value, entry.origin.clone()));
                setting.support
            } else if let Some(family) = table::find_family(name) {
                family.support
            } else {
                notices.push(unknown(name, &entry.origin));
                continue;
            };
            match support {
                Support::Refused(reason) if !entry.value.is_empty() => {
                    return Err(entry.origin.error(format_args!("{name} is set, but {reason}")));
                }
                Support::Works | Support::Refused(_) => {}
                Support::Pending => pending.push(name.as_str()),
                Support::NoMeaning => meaningless.push(name.as_str()),
            }
        }
        if !pending.is_empty() {
            notices
                .push(Notice::warning(format!("accepted, but not acted on by this release: {}", pending.join(", "))));
        }
        if !meaningless.is_empty() {
            notices.push(Notice::info(format!("ignored, with no meaning in Quoll: {}", meaningless.join(", "))));
        }
        Ok((Self(values), notices))
    }

    /// What the user gave, even if it is empty.
    pub(super) fn given(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|(value, _)| value.as_str())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The name of the setting as it is made for this listener, if it is.
    pub(super) fn own_name(&self, listener: &str, setting: &str) -> Option<String> {
        Some(format!("{LISTENER_PREFIX}{}.{setting}", listener.to_ascii_lowercase())).filter(|own| self.is_set(own))
    }

    /// The name under which a listener gets this setting.
    pub(super) fn name_for(&self, listener: &str, setting: &str) -> String {
        self.own_name(listener, setting).unwrap_or_else(|| setting.to_owned())
    }

    /// For showing: with secrets blanked, and without the empty values that give way to a default.
    pub(super) fn all_given(&self) -> BTreeMap<String, String> {
        let counts = |name: &String| {
            self.is_set(name) || name == HOST_CHECK || !table::of_node().any(|setting| setting.name == name)
        };
        let given = self.0.iter().filter(|(name, _)| counts(name));
        given.map(|(name, (value, _))| (name.clone(), tidy(name, value))).collect()
    }

    pub(super) fn is_set(&self, name: &str) -> bool {
        self.given(name).is_some_and(|value| !value.is_empty())
    }

    /// The value of a node setting. An empty one gives way to the default.
    pub(super) fn text(&self, name: &str) -> Option<&str> {
        let setting = table::find_for_node(name).unwrap_or_else(|| panic!("{name} is not in the table"));
        if self.is_set(name) { self.given(name) } else { setting.default }
    }

    pub(super) fn list(&self, name: &str) -> Vec<&str> {
        items(self.text(name).unwrap_or_default()).collect()
    }

    pub(super) fn optional<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name).map(|text| text.parse().unwrap_or_else(|_| panic!("the table gives {name} another type")))
    }

    pub(super) fn get<T: FromStr>(&self, name: &str) -> T {
        self.optional(name).unwrap_or_else(|| panic!("the table gives {name} no default"))
    }

    /// Blames a setting. `predicate` continues a sentence that starts with its name.
    pub(super) fn error(&self, name: &str, predicate: impl Display) -> Error {
        match self.0.get(name) {
            Some((_, origin)) => origin.error(format_args!("{name} {predicate}")),
            None => Error::new(format_args!("{name} (not set) {predicate}")),
        }
    }
}

/// Without spaces in lists, and with listeners' names in upper case, since neither makes a difference.
fn tidy(name: &str, value: &str) -> String {
    let with_upper_case_name = |item: &str| {
        let (listener, address) = item.split_at(item.find("://").unwrap_or(item.len()));
        listener.to_ascii_uppercase() + address
    };
    let type_code = table::find_for_node(name).map(|setting| setting.kind.type_code());
    if type_code == Some(TYPE_PASSWORD) {
        String::new()
    } else if name.contains("listener") && !name.starts_with(LISTENER_PREFIX) {
        Vec::from_iter(items(value).map(with_upper_case_name)).join(",")
    } else if type_code == Some(TYPE_LIST) {
        Vec::from_iter(items(value)).join(",")
    } else {
        value.to_owned()
    }
}

fn check_value(name: &str, entry: &Entry, kind: Kind, providers: &Providers<'_>) -> Result<String, Error> {
    let error = |predicate: &str| entry.origin.error(format_args!("{name} {predicate}"));
    let text =
        providers.expand(&entry.value, kind.type_code() == TYPE_PASSWORD).map_err(|predicate| error(&predicate))?;
    if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err(error("is not valid UTF-8; save it as UTF-8"));
    }
    // Kafka would keep them, and make a folder named `"`.
    let is_quoted = ['"', '\''].into_iter().any(|mark| text.starts_with(mark) && text.ends_with(mark));
    if is_quoted && !name.ends_with(".password") {
        return Err(error("is in quotes, which would be part of the value; remove them"));
    }
    kind.normalize(&text, Case::Any).ok_or_else(|| {
        // A stray backslash joins the next line on, and that line may hold a password.
        let shown = if entry.value.contains('=') { "a value with `=` in it".to_owned() } else { quote(&entry.value) };
        error(&format!("is {shown}, but must be {}", kind.expected()))
    })
}

fn unknown(name: &str, origin: &Origin) -> Notice {
    const MIN_SIMILARITY: f64 = 0.6;
    let nearest = table::node_names()
        .map(|known| (strsim::normalized_damerau_levenshtein(name, known), known))
        .filter(|(similarity, _)| *similarity >= MIN_SIMILARITY)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let topic_default = table::find_for_topic(name).and_then(|setting| setting.fallbacks().first());
    Notice::warning(match (topic_default, nearest) {
        (Some(fallback), _) => format!("{origin}: ignored {name}, a topic's setting; did you mean {}?", fallback.name),
        (None, Some((_, known))) => format!("{origin}: ignored unknown setting {}; did you mean {known}?", quote(name)),
        // Unlike any name, this may be a piece of a secret whose line lost its backslash.
        (None, None) => format!("{origin}: ignored an unknown setting"),
    })
}
