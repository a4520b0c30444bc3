//! Kafka's properties as one mechanism sees them.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Error;
use crate::error::quoted;
use crate::mechanism::Mechanism;

/// Kafka's names in lower case, with any `listener.name.<name>.` prefix already resolved. Holds secrets.
///
/// A key with a mechanism's prefix beats the plain one, and an empty value means the default.
pub type Properties = BTreeMap<String, String>;

const CLASS_SETTINGS: [&str; 6] = [
    "sasl.server.callback.handler.class",
    "sasl.login.callback.handler.class",
    "sasl.client.callback.handler.class",
    "sasl.login.class",
    "sasl.oauthbearer.jwt.validator.class",
    "sasl.oauthbearer.jwt.retriever.class",
];
const STOCK_PACKAGE: &str = "org.apache.kafka.common.security.";
const STOCK_CLASSES: [&str; 21] = [
    "authenticator.AbstractLogin$DefaultLoginCallbackHandler",
    "authenticator.DefaultLogin",
    "authenticator.SaslClientCallbackHandler",
    "authenticator.SaslServerCallbackHandler",
    "oauthbearer.BrokerJwtValidator",
    "oauthbearer.ClientCredentialsJwtRetriever",
    "oauthbearer.ClientJwtValidator",
    "oauthbearer.DefaultJwtRetriever",
    "oauthbearer.DefaultJwtValidator",
    "oauthbearer.FileJwtRetriever",
    "oauthbearer.JwtBearerJwtRetriever",
    "oauthbearer.OAuthBearerLoginCallbackHandler",
    "oauthbearer.OAuthBearerValidatorCallbackHandler",
    "oauthbearer.internals.OAuthBearerRefreshingLogin",
    "oauthbearer.internals.OAuthBearerSaslClientCallbackHandler",
    "oauthbearer.internals.unsecured.OAuthBearerUnsecuredLoginCallbackHandler",
    "oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler",
    "oauthbearer.secured.OAuthBearerLoginCallbackHandler",
    "oauthbearer.secured.OAuthBearerValidatorCallbackHandler",
    "plain.internals.PlainServerCallbackHandler",
    "scram.internals.ScramServerCallbackHandler",
];

pub(crate) fn value<'a>(properties: &'a Properties, key: &str) -> Option<&'a str> {
    properties.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
}

pub(crate) fn list(value: Option<&str>) -> impl Iterator<Item = &str> {
    value.unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
}

#[derive(Clone, Copy)]
pub(crate) struct Settings<'a> {
    pub(crate) properties: &'a Properties,
    pub(crate) mechanism: Mechanism,
}

impl<'a> Settings<'a> {
    /// Fails if the mechanism is left to Java code, because ignoring that code could let in whom it keeps out.
    pub(crate) fn new(properties: &'a Properties, mechanism: Mechanism) -> Result<Self, Error> {
        let settings = Self { properties, mechanism };
        for key in CLASS_SETTINGS {
            let Some(class) = settings.get(key) else { continue };
            if !class.strip_prefix(STOCK_PACKAGE).is_some_and(|name| STOCK_CLASSES.contains(&name)) {
                return Err(Error(format!(
                    "{key} for {} is the custom Java class {}, which Quoll cannot run; remove the setting",
                    mechanism.name(),
                    quoted(class)
                )));
            }
        }
        Ok(settings)
    }

    pub(crate) fn prefixed(self, key: &str) -> String {
        format!("{}.{key}", self.mechanism.name().to_ascii_lowercase())
    }

    pub(crate) fn get(self, key: &str) -> Option<&'a str> {
        value(self.properties, &self.prefixed(key)).or_else(|| value(self.properties, key))
    }

    pub(crate) fn number(self, key: &str, default: u64) -> Result<u64, Error> {
        let Some(text) = self.get(key) else { return Ok(default) };
        text.parse().map_err(|_| Error(format!("{key} is {}; use a whole number, 0 or more", quoted(text))))
    }

    pub(crate) fn millis(self, key: &str, default: u64) -> Result<Duration, Error> {
        self.number(key, default).map(Duration::from_millis)
    }

    pub(crate) fn flag(self, key: &str) -> Result<bool, Error> {
        let Some(text) = self.get(key) else { return Ok(false) };
        text.to_ascii_lowercase().parse().map_err(|_| Error(format!("{key} is {}; use true or false", quoted(text))))
    }
}
