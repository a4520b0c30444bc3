//! The rules for changing the settings of a topic, a node or all nodes. An edit made twice gives what it gave once.

use std::collections::{BTreeMap, BTreeSet};

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_wire::ResponseError::{InvalidConfig, InvalidRequest};

use super::change::Decision;
use super::{Metadata, Outcome, Record, Refusal, check_topic_name};
use crate::ids::NodeId;
use crate::settings::{Live, Overrides, check_node_overrides, check_topic_overrides, default_list, items, quote};

const MAX_OVERRIDE_BYTES: usize = 32 << 10;

/// What clients have set on each node, and under `None` on all.
pub type NodeOverrides = BTreeMap<Option<NodeId>, Overrides>;

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct NewSettings {
    pub resource: Resource,
    pub edits: BTreeMap<String, Edit>,
    /// Whether the settings that are not named go back to their defaults.
    pub replaces_all: bool,
    pub validate_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub enum Resource {
    Topic(String),
    /// `None` stands for all of them.
    Node(Option<NodeId>),
}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Edit {
    Set(String),
    Delete,
    /// Adds those of these items that a list lacks.
    Append(String),
    Subtract(String),
}

impl Metadata {
    pub fn live_settings(&self, node: NodeId) -> Live {
        let of = |node| self.node_overrides.get(&node).cloned().unwrap_or_default();
        Live { node: of(Some(node)), cluster: of(None) }
    }

    pub(super) fn live_value(&self, node: NodeId, name: &str) -> Option<&str> {
        [Some(node), None].iter().find_map(|owner| Some(self.node_overrides.get(owner)?.get(name)?.trim()))
    }

    pub(super) fn configure(&self, new: &NewSettings) -> Decision {
        let none = Overrides::new();
        let record = match &new.resource {
            Resource::Topic(name) => {
                // Kafka looks at the settings before it looks for the topic.
                let topic = self.topic(name);
                let overrides = new.applied_to(topic.map_or(&none, |topic| &topic.overrides))?;
                if name.is_empty() {
                    let reason = "The topic's name is empty. Defaults for all topics are settings of the brokers.";
                    return Err(Refusal::new(InvalidRequest, reason));
                }
                check_topic_name(name)?;
                check_for_topic(&overrides)?;
                let topic = topic.ok_or_else(|| Refusal::unknown_topic(name))?;
                (overrides != topic.overrides).then_some(Record::TopicConfigured(topic.id, overrides))
            }
            Resource::Node(node) => {
                let old = self.node_overrides.get(node).unwrap_or(&none);
                let overrides = new.applied_to(old)?;
                let checked = check_size(&overrides).and_then(|()| check_node_overrides(&overrides));
                checked.map_err(|reason| Refusal::new(InvalidRequest, reason))?;
                (overrides != *old).then_some(Record::NodesConfigured(*node, overrides))
            }
        };
        Ok((Vec::from_iter(record.filter(|_| !new.validate_only)), Outcome::Done))
    }
}

impl NewSettings {
    fn applied_to(&self, old: &Overrides) -> Result<Overrides, Refusal> {
        let mut overrides = if self.replaces_all { Overrides::new() } else { old.clone() };
        for (name, edit) in &self.edits {
            let value = match edit {
                Edit::Delete => {
                    overrides.remove(name);
                    continue;
                }
                Edit::Set(value) => value.clone(),
                Edit::Append(operand) | Edit::Subtract(operand) => {
                    let default = default_list(name, matches!(self.resource, Resource::Topic(_))).ok_or_else(|| {
                        Refusal::new(InvalidConfig, format!("{} is not a list, so it has no items.", quote(name)))
                    })?;
                    if operand.len() > MAX_OVERRIDE_BYTES {
                        return Err(Refusal::new(InvalidConfig, too_large()));
                    }
                    let list = overrides.get(name).map_or(default, String::as_str);
                    edit_list(list, operand, matches!(edit, Edit::Append(_)))
                }
            };
            overrides.insert(name.clone(), value);
        }
        Ok(overrides)
    }
}

fn edit_list(list: &str, operand: &str, appends: bool) -> String {
    let mut operand_items: BTreeSet<_> = items(operand).collect();
    let mut edited: Vec<_> = items(list).filter(|item| appends || !operand_items.contains(item)).collect();
    if appends {
        edited.iter().for_each(|item| _ = operand_items.remove(item));
        edited.extend(items(operand).filter(|item| operand_items.remove(item)));
    }
    edited.join(",")
}

pub(super) fn check_for_topic(overrides: &Overrides) -> Result<(), Refusal> {
    let checked = check_size(overrides).and_then(|()| check_topic_overrides(overrides));
    checked.map_err(|reason| Refusal::new(InvalidConfig, reason))
}

fn check_size(overrides: &Overrides) -> Result<(), String> {
    let bytes: usize = overrides.iter().map(|(name, value)| name.len() + value.len()).sum();
    if bytes > MAX_OVERRIDE_BYTES { Err(too_large()) } else { Ok(()) }
}

fn too_large() -> String {
    format!("The settings of a topic or a broker may take up to {MAX_OVERRIDE_BYTES} bytes.")
}
