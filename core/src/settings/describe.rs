//! Settings as the admin APIs show them, with where each value came from.

use super::Settings;
use super::kind::{Case, TYPE_DOUBLE, TYPE_PASSWORD};
use super::table::{self, Scope, Setting};
use super::topic::Overrides;

/// Where a value was set, under Kafka's codes. Each beats those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Topic = 1,
    /// By a client, for one node.
    Node = 2,
    /// By a client, for all nodes.
    Cluster = 3,
    Start = 4,
    Default = 5,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Described {
    pub name: &'static str,
    pub value: Option<String>,
    pub source: Source,
    /// Kafka's code for the type.
    pub kind: i8,
    pub is_read_only: bool,
    /// Then it has no value, and its synonyms have empty ones.
    pub is_secret: bool,
    pub meaning: &'static str,
    /// Everything that gives it a value, with the winner first.
    pub synonyms: Vec<Synonym>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synonym {
    pub name: &'static str,
    pub value: String,
    pub source: Source,
}

impl Settings {
    /// Every topic setting, in order of name and as the client spelled it. This is how CreateTopics answers.
    pub fn describe_new_topic(&self, overrides: &Overrides) -> Vec<Described> {
        let describe = |setting: &'static Setting| {
            let (value, source) = match overrides.get(setting.name) {
                Some(value) => (Some(value.as_str()), Source::Topic),
                None if matches!(setting.scope, Scope::UnlistedTopic) => return None,
                None => self.topic_defaults.inherited(setting),
            };
            Some(Described { value: value.map(str::to_owned), source, ..described(setting, Vec::new()) })
        };
        by_name(table::TOPIC.iter().filter_map(describe))
    }

    /// The same in plain spelling and with synonyms, as DescribeConfigs answers.
    pub fn describe_topic(&self, overrides: &Overrides) -> Vec<Described> {
        let explain = |Described { name, value, source, .. }| {
            let setting = table::find_for_topic(name)?;
            let value = plain(setting, value?);
            let own = (source == Source::Topic).then(|| Synonym { name, value: value.clone(), source });
            let synonyms = own.into_iter().chain(self.fallback_synonyms(setting, 0)).collect();
            Some(Described { value: Some(value), ..described(setting, synonyms) })
        };
        self.describe_new_topic(overrides).into_iter().filter_map(explain).collect()
    }

    /// Every setting of this node, apart from those for single listeners.
    pub fn describe_node(&self) -> Vec<Described> {
        let own = table::of_node().map(|setting| {
            let default = setting.default.map(|value| (setting.name, value.to_owned()));
            Described { is_read_only: true, ..described(setting, self.synonyms(&[setting.name], default)) }
        });
        let for_topics = table::TOPIC.iter().flat_map(|setting| {
            setting.fallbacks().iter().enumerate().map(|(rank, fallback)| Described {
                name: fallback.name,
                kind: fallback.type_code(setting),
                is_read_only: rank > 0,
                ..described(setting, self.fallback_synonyms(setting, rank))
            })
        });
        let live = table::LIVE.iter().map(|setting| described(setting, self.synonyms(&[setting.name], None)));
        by_name(own.chain(for_topics).chain(live.filter(|setting| setting.value.is_some())))
    }

    /// Only what clients have set for all nodes.
    pub fn describe_cluster(&self) -> Vec<Described> {
        let describe = |(name, value): (&String, &String)| {
            let (name, setting) = table::find_live(name)?;
            let synonym = Synonym { name, value: value.clone(), source: Source::Cluster };
            Some(Described { name, ..described(setting, vec![synonym]) })
        };
        self.live.cluster.iter().filter_map(describe).collect()
    }

    /// Of a topic setting's fallback of this rank. As in Kafka, there are none unless that very name has a value.
    fn fallback_synonyms(&self, setting: &Setting, rank: usize) -> Vec<Synonym> {
        let names: Vec<_> = setting.fallbacks().iter().map(|fallback| fallback.name).collect();
        let default = setting.fallbacks().last().zip(setting.default);
        let all = self.synonyms(&names, default.map(|(coarsest, value)| (coarsest.name, coarsest.convert_back(value))));
        all.into_iter().skip_while(|synonym| Some(&synonym.name) != names.get(rank)).collect()
    }

    fn synonyms(&self, names: &[&'static str], default: Option<(&'static str, String)>) -> Vec<Synonym> {
        let layers = self.live.layers().into_iter().chain([(Source::Start, &self.given)]);
        let given = layers.flat_map(|(source, layer)| {
            names.iter().filter_map(move |&name| Some(Synonym { name, value: layer.get(name)?.clone(), source }))
        });
        given.chain(default.map(|(name, value)| Synonym { name, value, source: Source::Default })).collect()
    }
}

fn described(setting: &Setting, synonyms: Vec<Synonym>) -> Described {
    let is_secret = setting.kind.type_code() == TYPE_PASSWORD;
    Described {
        name: setting.name,
        is_secret,
        value: synonyms.first().filter(|_| !is_secret).map(|winner| plain(setting, winner.value.clone())),
        source: synonyms.first().map_or(Source::Default, |winner| winner.source),
        kind: setting.kind.type_code(),
        is_read_only: false,
        meaning: setting.meaning,
        synonyms,
    }
}

fn plain(setting: &Setting, value: String) -> String {
    let value = setting.kind.normalize(&value, Case::Exact).unwrap_or(value);
    match value.parse::<f64>() {
        Ok(ratio) if setting.kind.type_code() == TYPE_DOUBLE => format!("{ratio:?}"),
        _ => value,
    }
}

fn by_name(settings: impl Iterator<Item = Described>) -> Vec<Described> {
    let mut settings: Vec<_> = settings.collect();
    settings.sort_by_key(|setting| setting.name);
    settings
}
