//! What the APIs for settings have in common: naming a topic or a broker, and changing its settings.

use std::collections::BTreeMap;

use quoll_core::access::Operation;
use quoll_core::ids::NodeId;
use quoll_core::metadata::{Change, Edit, NewSettings, Outcome, Refusal, Resource};
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::InvalidRequest;
use quoll_wire::protocol::StrBytes;

use super::{ALTER_TIMEOUT, Client, Subject, mentions};

pub(super) const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;
/// Brokers' loggers, client metrics and groups. Kafka has settings for these, and we have none.
pub(super) const OTHER_KINDS: [i8; 3] = [8, 16, GROUP];
const GROUP: i8 = 32;

/// One resource of a request. An edit is refused if the request's fields make no sense.
pub(super) struct Wanted<'a> {
    pub(super) kind: i8,
    pub(super) name: &'a StrBytes,
    pub(super) edits: Vec<(&'a StrBytes, Result<Edit, &'static str>)>,
}

/// A broker answers only for itself and for the whole cluster, whose name is empty.
pub(super) fn resource<R: Runtime>(
    client: &Client<R>,
    operation: Operation,
    kind: i8,
    name: &str,
) -> Result<Resource, Refusal> {
    client.require_with_message(
        operation,
        match kind {
            TOPIC => Subject::Topic(name),
            GROUP => Subject::Group(name),
            _ => Subject::Cluster,
        },
    )?;
    let me = client.shard.settings().node_id;
    let reason = match kind {
        TOPIC => return Ok(Resource::Topic(name.to_owned())),
        BROKER if name.is_empty() => return Ok(Resource::Node(None)),
        BROKER if name.parse().map(NodeId) == Ok(me) => return Ok(Resource::Node(Some(me))),
        BROKER => {
            format!("This is broker {me}. It answers for that id and for the empty name, not for \"{name:.100}\".")
        }
        _ => format!("Only topics and brokers have settings in Quoll, and the resource type is {kind}."),
    };
    Err(Refusal::new(InvalidRequest, reason))
}

pub(super) fn value(value: &Option<StrBytes>) -> Result<String, &'static str> {
    value.as_ref().map(StrBytes::to_string).ok_or("has no value")
}

/// The results for either API's request. The codec gives each API types of its own, with the same fields.
macro_rules! alter_each {
    ($client:ident, $request:ident, $edit:ident, replaces_all: $replaces_all:literal) => {{
        let wanted = $request.resources.iter().map(|resource| super::resources::Wanted {
            kind: resource.resource_type,
            name: &resource.resource_name,
            edits: resource.configs.iter().map(|config| (&config.name, $edit(config))).collect(),
        });
        let outcomes = super::resources::alter($client, wanted.collect(), $replaces_all, $request.validate_only).await;
        let results = $request.resources.into_iter().zip(outcomes).map(|(resource, outcome)| {
            let (code, message) = super::verdict(outcome);
            AlterConfigsResourceResponse::default()
                .with_resource_type(resource.resource_type)
                .with_resource_name(resource.resource_name)
                .with_error_code(code)
                .with_error_message(message)
        });
        results.collect()
    }};
}
pub(super) use alter_each;

/// Changes each resource whole or not at all.
pub(super) async fn alter<R: Runtime>(
    client: &Client<R>,
    wanted: Vec<Wanted<'_>>,
    replaces_all: bool,
    validate_only: bool,
) -> Vec<Result<Outcome, Refusal>> {
    let mentions = mentions(wanted.iter().map(|one| (one.kind, one.name)));
    let parse = |Wanted { kind, name, edits: listed }| {
        if mentions[&(kind, name)] > 1 {
            return Err(Refusal::new(InvalidRequest, "The request names this resource more than once."));
        }
        let mut edits = BTreeMap::new();
        for (setting, edit) in listed {
            let refusal = |fault| Refusal::new(InvalidRequest, format!("The setting {:.100} {fault}.", &**setting));
            if edits.insert(setting.to_string(), edit.map_err(refusal)?).is_some() {
                return Err(refusal("is named more than once"));
            }
        }
        let resource = resource(client, Operation::AlterConfigs, kind, name)?;
        Ok(NewSettings { resource, edits, replaces_all, validate_only })
    };
    let mut changes = Vec::new();
    for parsed in wanted.into_iter().map(parse) {
        changes.push(async { reload_stores(client, parsed?).await.map(Change::Configure) }.await);
    }
    client.change_each(changes, R::now() + ALTER_TIMEOUT).await
}

/// Kafka reloads a listener's store when its settings are set to what they are. Such edits are not stored.
async fn reload_stores<R: Runtime>(client: &Client<R>, mut new: NewSettings) -> Result<NewSettings, Refusal> {
    let (settings, count) = (&client.shard.settings().security, new.edits.len());
    if matches!(new.resource, Resource::Node(Some(_))) {
        new.edits.retain(|name, edit| !matches!(edit, Edit::Set(value) if settings.is_store_setting(name, value)));
    }
    if new.edits.len() < count && !new.validate_only {
        client.audit(format_args!("has asked for the key and trust stores to be reloaded"));
        let guard = client.guard.clone();
        let troubles = R::unblock(move || guard.reload_stores()).await.unwrap_or_else(|error| vec![error.to_string()]);
        troubles.into_iter().next().map_or(Ok(()), |trouble| Err(Refusal::new(InvalidRequest, trouble)))?;
    }
    Ok(new)
}
