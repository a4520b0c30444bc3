//! The one declaration of each setting. Parsing, the start-up notices, the admin APIs and the reference page
//! all follow it, so a feature that starts to honour a setting changes its `Support` here.

mod families;
mod live;
mod node;
mod security;
mod topic;

pub(super) use families::FAMILIES;
pub(super) use live::LIVE;
pub use live::{CORDON, MOVE_RATE};
pub(crate) use live::{FOLLOWER_RATE, LEADER_RATE};
pub(super) use security::LISTENER;
pub(super) use topic::TOPIC;

use super::kind::{Kind, TYPE_INT};

pub(super) const LISTENER_PREFIX: &str = "listener.name.";

pub(super) struct Setting {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) default: Option<&'static str>,
    pub(super) scope: Scope,
    pub(super) support: Support,
    pub(super) meaning: &'static str,
}

#[derive(Clone, Copy)]
pub(super) enum Scope {
    Node,
    /// With the node settings that give its default. The first that is set wins.
    Topic(&'static [Fallback]),
    /// Described only on a topic that sets it.
    UnlistedTopic,
}

#[derive(Clone, Copy)]
pub(super) enum Support {
    Works,
    /// Accepted, but not acted on by this release.
    Pending,
    /// Concerns a mechanism that Quoll does not have.
    NoMeaning,
    /// Unsafe to ignore, so any value stops the start. The text continues "... is set, but".
    Refused(&'static str),
}

/// A node setting that gives a topic setting's default, and shares its kind.
pub(super) struct Fallback {
    pub(super) name: &'static str,
    /// How many of the topic setting's units make one of this setting's.
    scale: i64,
}

/// Node settings that we know by name only. Their values are never checked, kept or shown.
pub(super) struct Family {
    /// Patterns for `matches`.
    pub(super) names: &'static [&'static str],
    pub(super) support: Support,
    pub(super) meaning: &'static str,
}

impl Setting {
    pub(super) fn fallbacks(&self) -> &'static [Fallback] {
        match self.scope {
            Scope::Topic(fallbacks) => fallbacks,
            Scope::Node | Scope::UnlistedTopic => &[],
        }
    }
}

impl Fallback {
    /// Converts a checked value to the topic setting's unit. A negative one is a sentinel, and stays.
    pub(super) fn convert(&self, value: &str) -> String {
        match value.parse::<i64>() {
            Ok(number) if number > 0 => number.saturating_mul(self.scale).to_string(),
            _ => value.to_owned(),
        }
    }

    pub(super) fn convert_back(&self, value: &str) -> String {
        value.parse::<i64>().map_or_else(|_| value.to_owned(), |number| (number / self.scale).to_string())
    }

    /// Kafka counts hours and minutes in 32 bits.
    pub(super) fn type_code(&self, of: &Setting) -> i8 {
        if self.scale > 1 { TYPE_INT } else { of.kind.type_code() }
    }
}

/// Those that give topics no defaults.
pub(super) fn of_node() -> impl Iterator<Item = &'static Setting> {
    node::NODE.iter().chain(security::ACCESS).chain(LISTENER)
}

/// For `listener.name.<owner>.<setting>`, where the owner is a listener, perhaps with a mechanism.
pub(super) fn split_for_listener(name: &str) -> Option<(&str, &'static Setting)> {
    let is_limit = |setting: &&Setting| ["max.connections", "max.connection.creation.rate"].contains(&setting.name);
    let (rest, mut settings) = (name.strip_prefix(LISTENER_PREFIX)?, LISTENER.iter().chain(of_node().filter(is_limit)));
    settings.find_map(|setting| Some((rest.strip_suffix(setting.name)?.strip_suffix('.')?, setting)))
}

/// The node setting of this name, or the topic setting that it gives the default of.
pub(super) fn find_for_node(name: &str) -> Option<&'static Setting> {
    let is_fallback = |setting: &&Setting| setting.fallbacks().iter().any(|fallback| fallback.name == name);
    let own = of_node().find(|setting| setting.name == name).or_else(|| Some(split_for_listener(name)?.1));
    own.or_else(|| TOPIC.iter().find(is_fallback))
}

pub(super) fn find_for_topic(name: &str) -> Option<&'static Setting> {
    TOPIC.iter().find(|setting| setting.name == name)
}

/// A node setting that clients may change: itself, or the topic setting that it gives the default of. As in Kafka, only
/// the first of several fallbacks is one.
pub(super) fn find_live(name: &str) -> Option<(&'static str, &'static Setting)> {
    let for_topics = TOPIC.iter().filter_map(|setting| Some((setting.fallbacks().first()?.name, setting)));
    for_topics.chain(LIVE.iter().map(|setting| (setting.name, setting))).find(|(live_name, _)| *live_name == name)
}

/// The first family that has this name, or what follows a listener's prefix in it.
pub(super) fn find_family(name: &str) -> Option<&'static Family> {
    let find = |name| FAMILIES.iter().find(|family| family.names.iter().any(|pattern| matches(pattern, name)));
    let rest = name.strip_prefix(LISTENER_PREFIX).unwrap_or_default();
    find(name).or_else(|| rest.match_indices('.').find_map(|(dot, _)| find(&rest[dot + 1..])))
}

/// Every whole name that a node's settings may have.
pub(super) fn node_names() -> impl Iterator<Item = &'static str> {
    let fallbacks = TOPIC.iter().flat_map(Setting::fallbacks).map(|fallback| fallback.name);
    let others = FAMILIES.iter().flat_map(|family| family.names).copied().filter(|name| !name.contains('*'));
    of_node().map(|setting| setting.name).chain(fallbacks).chain(others)
}

/// One `*` in the pattern stands for any text.
pub(super) fn matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == name,
    }
}
