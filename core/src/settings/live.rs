//! The node settings that clients may change while the node runs: the topics' defaults, and those for moving replicas.

use super::kind::{Case, TYPE_LIST};
use super::message::quote;
use super::table::{self, Setting};
use super::topic::{Overrides, TopicDefaults};
use super::{Settings, Source};

/// What clients have set, as one node sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Live {
    pub node: Overrides,
    pub cluster: Overrides,
}

impl Live {
    /// The first beats the second.
    pub(super) fn layers(&self) -> [(Source, &Overrides); 2] {
        [(Source::Node, &self.node), (Source::Cluster, &self.cluster)]
    }
}

impl Settings {
    pub fn live(&self) -> &Live {
        &self.live
    }

    /// Lays `live` over the settings that the node was started with. What this release would refuse counts as absent.
    pub fn with_live(&self, live: Live) -> Self {
        Self { topic_defaults: TopicDefaults::of(&self.given, &live), live, ..self.clone() }
    }
}

/// Checks what a client wants to set on one node or on all.
pub(crate) fn check_node_overrides(overrides: &Overrides) -> Result<(), String> {
    for (name, value) in overrides {
        match table::find_live(name) {
            Some((_, setting)) if setting.kind.normalize(value, Case::Exact).is_some() => {}
            Some((_, setting)) => {
                return Err(format!("{name} is {}, but must be {}", quote(value), setting.kind.expected()));
            }
            None => return Err(why_not_live(name)),
        }
    }
    let live = Live { node: overrides.clone(), cluster: Overrides::new() };
    if TopicDefaults::of(&Overrides::new(), &live).has_crossed_compaction_lags(&Overrides::new()) {
        return Err("log.cleaner.min.compaction.lag.ms must not be above log.cleaner.max.compaction.lag.ms".to_owned());
    }
    Ok(())
}

/// What appending to an unset list starts from, or `None` if the name is not that of a list.
pub(crate) fn default_list(name: &str, is_of_topic: bool) -> Option<&'static str> {
    let setting = if is_of_topic { table::find_for_topic(name) } else { table::find_for_node(name) };
    setting.filter(|setting| setting.kind.type_code() == TYPE_LIST).map(|setting| setting.default.unwrap_or_default())
}

fn why_not_live(name: &str) -> String {
    let live_name = |setting: &Setting| setting.fallbacks().first().map(|fallback| fallback.name);
    let is_known = table::find_for_node(name).is_some() || table::find_family(name).is_some();
    let instead = table::find_for_node(name).or_else(|| table::find_for_topic(name)).and_then(live_name);
    match (is_known, instead) {
        (true, Some(instead)) => format!("{name} is read-only; set {instead} instead"),
        (true, None) => format!("{} is read-only; change it in the node's own settings, and restart", quote(name)),
        (false, Some(instead)) => format!("{name} is a topic's setting; a broker's default for it is {instead}"),
        (false, None) => format!("Unknown broker config name: {}", quote(name)),
    }
}
