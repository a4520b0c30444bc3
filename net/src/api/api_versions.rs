//! ApiVersions, with the feature levels by which clients choose their protocols.

use quoll_core::metadata::FEATURE_LEVEL;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError;
use quoll_wire::api::{Api, SERVED};
use quoll_wire::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use quoll_wire::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};
use quoll_wire::response::ReplyTo;

use super::{Client, Hangup, Reply};

const FEATURE: &str = "quoll.version";
/// Tools tell by this which admin APIs a cluster has. Level 25 is Kafka 4.0.
const KAFKA_RELEASE: (&str, i16) = ("metadata.version", 25);
/// Level 1 is KIP-848.
const GROUPS: (&str, i16) = ("group.version", 1);
/// Level 2 is KIP-890.
const TRANSACTIONS: (&str, i16) = ("transaction.version", 2);

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    version: i16,
    request: ApiVersionsRequest,
) -> ApiVersionsResponse {
    if version >= 3 && !(is_valid(&request.client_software_name) && is_valid(&request.client_software_version)) {
        return ApiVersionsResponse::default().with_error_code(ResponseError::InvalidRequest.code());
    }
    let supported = |name: &'static str, min, max| {
        SupportedFeatureKey::default().with_name(name.into()).with_min_version(min).with_max_version(max)
    };
    let finalized = |(name, level): (&'static str, i16)| {
        FinalizedFeatureKey::default()
            .with_name(name.into())
            .with_min_version_level(level)
            .with_max_version_level(level)
    };
    let fixed = |(name, level)| supported(name, level, level);
    let mut response = ApiVersionsResponse::default()
        .with_api_keys(SERVED.iter().filter(|api| client.may_use(api.key)).map(range).collect())
        .with_supported_features(vec![
            fixed(KAFKA_RELEASE),
            fixed(GROUPS),
            fixed(TRANSACTIONS),
            supported(FEATURE, 1, FEATURE_LEVEL as i16),
        ]);
    if let Some(level) = client.shard.view().feature_level().map(|level| level as i16) {
        response.finalized_features = [KAFKA_RELEASE, GROUPS, TRANSACTIONS, (FEATURE, level)].map(finalized).into();
        // The level only rises, so it can be its own epoch.
        response.finalized_features_epoch = level.into();
    }
    response
}

/// For a version that is too new: the oldest layout, which tells the client what to try instead.
pub(crate) fn refuse(correlation_id: i32) -> Result<Reply, Hangup> {
    let response = ApiVersionsResponse::default()
        .with_error_code(ResponseError::UnsupportedVersion.code())
        .with_api_keys(SERVED.iter().filter(|api| api.key == ApiKey::ApiVersions).map(range).collect());
    Reply::new(ReplyTo { key: ApiKey::ApiVersions, version: 0, correlation_id }, &response)
}

fn range(api: &Api) -> ApiVersion {
    ApiVersion::default().with_api_key(api.key as i16).with_min_version(api.advertised_min).with_max_version(api.max)
}

fn is_valid(software: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric();
    let is_allowed = |letter: char| is_plain(letter) || letter == '-' || letter == '.';
    software.starts_with(is_plain) && software.ends_with(is_plain) && software.chars().all(is_allowed)
}
