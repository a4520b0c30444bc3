//! DescribeClientQuotas (KIP-546). It answers from this node's copy of the metadata.

use std::collections::BTreeMap;

use quoll_core::access::Operation::DescribeConfigs;
use quoll_core::access::{Entity, Name, Party, Rate};
use quoll_core::metadata::Refusal;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::{InvalidRequest, UnsupportedVersion};
use quoll_wire::messages::describe_client_quotas_request::ComponentData;
use quoll_wire::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use quoll_wire::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use super::Subject::Cluster;
use super::{Client, text};

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const ANY: i8 = 2;

/// The parties that an entity must have. `None` takes any name.
type Wanted = BTreeMap<Party, Option<Name>>;

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: DescribeClientQuotasRequest,
) -> DescribeClientQuotasResponse {
    let response = DescribeClientQuotasResponse::default().with_entries(None);
    if let Err(error) = client.require(DescribeConfigs, Cluster) {
        return response.with_error_code(error.code()).with_error_message(None);
    }
    let wanted = match parse(&request.components) {
        Ok(wanted) => wanted,
        Err(refusal) => return response.with_error_code(refusal.code).with_error_message(Some(text(refusal.message))),
    };
    let fits = |entity: &Entity| {
        let has = |(party, name): (&Party, &Option<Name>)| {
            entity.get(party).is_some_and(|its| name.as_ref().is_none_or(|name| name == its))
        };
        wanted.iter().all(has) && !(request.strict && entity.len() > wanted.len())
    };
    let (view, mut entries) = (client.shard.view(), Vec::new());
    for (entity, rates) in
        view.access().into_iter().flat_map(|access| access.quotas.all()).filter(|(entity, _)| fits(entity))
    {
        let parties = entity.iter().map(|(party, name)| {
            EntityData::default().with_entity_type(party.key().into()).with_entity_name(name.as_ref().map(text))
        });
        let values =
            rates.iter().map(|(quota, Rate(rate))| ValueData::default().with_key(quota.key().into()).with_value(*rate));
        entries.push(EntryData::default().with_entity(parties.collect()).with_values(values.collect()));
        R::yield_if_needed().await;
    }
    response.with_entries(Some(entries))
}

fn parse(components: &[ComponentData]) -> Result<Wanted, Refusal> {
    let mut wanted = Wanted::new();
    for component in components {
        let error = if component.entity_type.is_empty() { InvalidRequest } else { UnsupportedVersion };
        let party = Party::from_key(&component.entity_type);
        let party = party.ok_or_else(|| Refusal::new(error, "The types of entity are user, client-id and ip."))?;
        let name = match (component.match_type, &component._match) {
            (EXACT, Some(name)) => Some(Some(name.to_string())),
            (DEFAULT, None) => Some(None),
            (ANY, None) => None,
            _ => {
                return Err(Refusal::new(
                    InvalidRequest,
                    "A match is exact and has a name, or is for the default or any.",
                ));
            }
        };
        if wanted.insert(party, name).is_some() || (wanted.len() > 1 && wanted.contains_key(&Party::Address)) {
            return Err(Refusal::new(InvalidRequest, "A filter is for a user, a client id, both, or an ip."));
        }
    }
    Ok(wanted)
}
