//! Reading Kafka's properties.

use std::collections::BTreeMap;

/// Kafka's names in lower case, with the listener's prefix already resolved. Holds secrets.
///
/// An absent key means Kafka's default. An empty value means unset, except that an empty
/// `ssl.endpoint.identification.algorithm` turns the host name check off.
pub type Properties = BTreeMap<String, String>;

pub(crate) fn value<'a>(properties: &'a Properties, name: &str) -> Option<&'a str> {
    properties.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
}

pub(crate) fn list<'a>(properties: &'a Properties, name: &str) -> Vec<&'a str> {
    value(properties, name).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
}
