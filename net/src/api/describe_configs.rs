//! DescribeConfigs, with synonyms (KIP-226) and types (KIP-569). It answers from this node's copy of the metadata.

use std::collections::BTreeSet;

use quoll_core::access::Operation::DescribeConfigs;
use quoll_core::metadata::{Refusal, Resource, check_topic_name};
use quoll_core::settings::Described;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError::InvalidRequest;
use quoll_wire::describe_configs::{Request, Response};
use quoll_wire::messages::describe_configs_request::DescribeConfigsResource;
use quoll_wire::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use quoll_wire::messages::{DescribeConfigsRequest, DescribeConfigsResponse};

use super::resources::resource;
use super::{Client, text};

/// A few bytes of request bring kilobytes of answer, so a resource named over and over could fill the memory.
const MAX_REPEATS: usize = 100;

pub(super) async fn answer<R: Runtime>(client: &Client<R>, _: i16, Request(request): Request) -> Response {
    let (mut results, mut seen) = (Vec::new(), BTreeSet::new());
    let mut repeats = 0;
    for wanted in &request.resources {
        let described =
            resource(client, DescribeConfigs, wanted.resource_type, &wanted.resource_name).and_then(|resource| {
                let is_repeat = !seen.insert(resource.clone());
                repeats += usize::from(is_repeat);
                if is_repeat && repeats > MAX_REPEATS {
                    let reason = format!("A request may name resources again up to {MAX_REPEATS} times.");
                    return Err(Refusal::new(InvalidRequest, reason));
                }
                describe(client, &resource)
            });
        let result = DescribeConfigsResult::default()
            .with_resource_type(wanted.resource_type)
            .with_resource_name(wanted.resource_name.clone());
        results.push(match described {
            Ok(settings) => result.with_configs(chosen(settings, wanted, &request)),
            Err(refusal) => result.with_error_code(refusal.code).with_error_message(Some(text(refusal.message))),
        });
        R::yield_if_needed().await;
    }
    Response(DescribeConfigsResponse::default().with_results(results).with_throttle_time_ms(client.throttle_ms()))
}

fn describe<R: Runtime>(client: &Client<R>, resource: &Resource) -> Result<Vec<Described>, Refusal> {
    let view = client.shard.view();
    Ok(match resource {
        Resource::Topic(name) => {
            check_topic_name(name)?;
            let topic = view.topic(name).map_err(|_| Refusal::unknown_topic(name))?;
            view.settings().describe_topic(&topic.topic.overrides)
        }
        Resource::Node(Some(_)) => view.settings().describe_node(),
        Resource::Node(None) => view.settings().describe_cluster(),
    })
}

fn chosen(
    settings: Vec<Described>,
    wanted: &DescribeConfigsResource,
    request: &DescribeConfigsRequest,
) -> Vec<DescribeConfigsResourceResult> {
    let keys: BTreeSet<&str> = wanted.configuration_keys.iter().flatten().map(|key| key.as_str()).collect();
    let config = |setting: Described| {
        let synonyms = setting.synonyms.into_iter().filter(|_| request.include_synonyms).map(|synonym| {
            DescribeConfigsSynonym::default()
                .with_name(synonym.name.into())
                .with_value((!setting.is_secret).then(|| text(synonym.value)))
                .with_source(synonym.source as i8)
        });
        DescribeConfigsResourceResult::default()
            .with_name(setting.name.into())
            .with_value(setting.value.map(text))
            .with_read_only(setting.is_read_only)
            .with_is_sensitive(setting.is_secret)
            .with_config_source(setting.source as i8)
            .with_synonyms(synonyms.collect())
            .with_config_type(setting.kind)
            .with_documentation(request.include_documentation.then(|| setting.meaning.into()))
    };
    settings.into_iter().filter(|setting| keys.is_empty() || keys.contains(setting.name)).map(config).collect()
}
