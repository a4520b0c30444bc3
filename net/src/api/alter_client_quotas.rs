//! AlterClientQuotas (KIP-546). The answer waits until this node enforces the new quotas.

use quoll_core::access::NewQuotas;
use quoll_core::access::Operation::AlterConfigs;
use quoll_core::metadata::{AccessChange, Change, Refusal};
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::InvalidRequest;
use quoll_wire::messages::alter_client_quotas_response::{EntityData, EntryData};
use quoll_wire::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse, alter_client_quotas_request};

use super::Subject::Cluster;
use super::{ALTER_TIMEOUT, Client, check_count, mentions, verdict};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: AlterClientQuotasRequest,
) -> AlterClientQuotasResponse {
    let allowed = client.require_with_message(AlterConfigs, Cluster).and(check_count(request.entries.len()));
    let mut mentions = mentions(request.entries.iter().map(parties));
    let entries =
        Vec::from_iter(request.entries.iter().filter_map(|entry| Some((entry, mentions.remove(&parties(entry))?))));
    let changes = entries.iter().map(|(entry, count)| {
        allowed.clone()?;
        if *count > 1 {
            return Err(Refusal::new(InvalidRequest, "The request names this entity more than once."));
        }
        let edits = entry.ops.iter().map(|edit| (edit.key.as_str(), (!edit.remove).then_some(edit.value)));
        let new = NewQuotas::parse(parties(entry).into_iter(), edits, request.validate_only)?;
        Ok(Change::Access(AccessChange::SetQuotas(new)))
    });
    let outcomes = client.change_each(changes.collect(), R::now() + ALTER_TIMEOUT).await;
    let results = entries.iter().zip(outcomes).map(|((entry, _), outcome)| {
        let entity = entry.entity.iter().map(|party| {
            EntityData::default()
                .with_entity_type(party.entity_type.clone())
                .with_entity_name(party.entity_name.clone())
        });
        let (code, message) = verdict(outcome);
        EntryData::default().with_entity(entity.collect()).with_error_code(code).with_error_message(message)
    });
    AlterClientQuotasResponse::default().with_entries(results.collect())
}

fn parties(entry: &alter_client_quotas_request::EntryData) -> Vec<(&str, Option<&str>)> {
    let mut parties =
        Vec::from_iter(entry.entity.iter().map(|party| (&*party.entity_type, party.entity_name.as_deref())));
    parties.sort_unstable();
    parties
}
