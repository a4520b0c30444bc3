//! How each listener is secured, and who may do what.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::listeners::Listeners;
use super::message::quote;
use super::table::{self, LISTENER_PREFIX};
use super::values::Values;
use super::{Error, Notice, environment};

const AUTHORIZER: &str = "authorizer.class.name";
const STANDARD_AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
const PRINCIPAL_BUILDER: &str = "principal.builder.class";
const STANDARD_BUILDER: &str = "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder";
const CLIENT_AUTH: &str = "ssl.client.auth";
/// Any stranger may make the node hold this much.
const MAX_LOGIN_FRAME_BYTES: usize = 64 << 10;

/// Something that `Debug` must not show.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret<T>(pub T);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecuritySettings {
    /// By name: this node's listeners, and the controllers' that it only calls.
    pub listeners: BTreeMap<String, ListenerSecurity>,
    pub authorizer: Option<Authorizer>,
    pub inter_broker_mechanism: String,
    pub controller_mechanism: String,
    pub initial_users: Secret<String>,
    pub login_timeout: Duration,
    pub failed_login_delay: Duration,
    pub audit_file: Option<PathBuf>,
    /// How much of a quota may be used at once.
    pub burst: Duration,
    pub mutation_burst: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListenerSecurity {
    pub uses_tls: bool,
    pub uses_sasl: bool,
    pub max_login_frame_bytes: usize,
    /// What is set of TLS and SASL, without the listener's prefix. A mechanism's prefix stays.
    pub properties: Secret<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Authorizer {
    pub super_users: BTreeSet<String>,
    pub allows_if_no_acl: bool,
}

impl SecuritySettings {
    pub(super) fn read(values: &Values, listeners: &Listeners, env: &[(String, String)]) -> Result<Self, Error> {
        let secure = |(name, protocol): (&String, &&str)| {
            Ok((name.clone(), ListenerSecurity::read(values, name, protocol, env)?))
        };
        let seconds = |name| Duration::from_secs(values.get(name));
        Ok(Self {
            listeners: listeners.protocols.iter().map(secure).collect::<Result<_, Error>>()?,
            authorizer: Authorizer::read(values)?,
            inter_broker_mechanism: values.get("sasl.mechanism.inter.broker.protocol"),
            controller_mechanism: values.get("sasl.mechanism.controller.protocol"),
            initial_users: Secret(values.optional("quoll.add.scram").unwrap_or_default()),
            login_timeout: Duration::from_millis(values.get("quoll.login.timeout.ms")),
            failed_login_delay: Duration::from_millis(values.get("connection.failed.authentication.delay.ms")),
            audit_file: values.optional("quoll.audit.file"),
            burst: seconds("quota.window.size.seconds"),
            mutation_burst: seconds("controller.quota.window.size.seconds") * values.get("controller.quota.window.num"),
        })
    }

    pub fn is_any_on(&self) -> bool {
        self.authorizer.is_some() || self.listeners.values().any(ListenerSecurity::is_on)
    }

    /// Whether this names the key store or the trust store of one listener, and says what holds already.
    pub fn is_store_setting(&self, name: &str, value: &str) -> bool {
        let Some((owner, setting)) = table::split_for_listener(name) else { return false };
        let listener = self.listeners.get(&owner.to_ascii_uppercase()).filter(|listener| listener.uses_tls);
        let current = listener.and_then(|it| it.properties.0.get(setting.name).map(String::as_str).or(setting.default));
        [".location", "store.type"].iter().any(|end| setting.name.ends_with(end)) && current == Some(value.trim())
    }

    /// As in Java, the system's certificates are then trusted, and anyone can get one of those signed.
    pub(super) fn trust_warnings(&self) -> impl Iterator<Item = Notice> {
        let lacks_store = |listener: &ListenerSecurity| {
            let value = |name| listener.properties.0.get(name).filter(|value| !["", "none"].contains(&&***value));
            let store = value("ssl.truststore.location").or(value("ssl.truststore.certificates"));
            listener.uses_tls && value(CLIENT_AUTH).is_some() && store.is_none()
        };
        self.listeners.iter().filter(move |(_, listener)| lacks_store(listener)).map(|(name, _)| {
            Notice::warning(format!(
                "listener {name} has no trust store, so it takes clients' certificates from any public authority"
            ))
        })
    }

    /// A variable's single underscores are dots, so one that was meant for `SASL_SSL` would be lost without a word.
    pub(super) fn stray_warning(&self, values: &Values) -> Option<Notice> {
        let is_stray = |name: &&str| {
            let owner = table::split_for_listener(name).map(|(owner, _)| owner);
            owner.is_some_and(|owner| !self.listeners.keys().any(|listener| is_for(owner, listener)))
        };
        let stray = Vec::from_iter(values.names().filter(is_stray)).join(", ");
        (!stray.is_empty()).then(|| Notice::warning(format!("ignored, since this node has no such listener: {stray}")))
    }
}

impl ListenerSecurity {
    fn read(values: &Values, name: &str, protocol: &str, env: &[(String, String)]) -> Result<Self, Error> {
        let (uses_tls, uses_sasl) = (protocol.ends_with("SSL"), protocol.starts_with("SASL"));
        let shared =
            table::LISTENER.iter().map(|setting| setting.name).filter(|name| !(uses_sasl && *name == CLIENT_AUTH));
        let prefix = format!("{LISTENER_PREFIX}{}.", name.to_ascii_lowercase());
        let is_own = |setting: &&str| table::split_for_listener(setting).is_some_and(|(owner, _)| is_for(owner, name));
        let mut properties = BTreeMap::from_iter(environment::jaas_file(env));
        for setting in shared.chain(values.names().filter(is_own)) {
            let key = setting.strip_prefix(&prefix).unwrap_or(setting);
            properties.extend(values.given(setting).map(|value| (key.to_owned(), value.to_owned())));
        }
        if properties.get(PRINCIPAL_BUILDER).is_some_and(|class| !["", STANDARD_BUILDER].contains(&&**class)) {
            let reason = "names a Java class, which Quoll cannot run; use ssl.principal.mapping.rules or the SASL user";
            return Err(values.error(&values.name_for(name, PRINCIPAL_BUILDER), reason));
        }
        let max_frame_bytes: usize = values.get(&values.name_for(name, "sasl.server.max.receive.size"));
        let max_login_frame_bytes = max_frame_bytes.min(MAX_LOGIN_FRAME_BYTES);
        Ok(Self { uses_tls, uses_sasl, max_login_frame_bytes, properties: Secret(properties) })
    }

    pub fn is_on(&self) -> bool {
        self.uses_tls || self.uses_sasl
    }

    /// How soon a client has to log in again, if at all.
    pub fn max_session(&self, mechanism: &str) -> Option<Duration> {
        let name = "connections.max.reauth.ms";
        let own = self.properties.0.get(&format!("{}.{name}", mechanism.to_ascii_lowercase()));
        own.or(self.properties.0.get(name))?.parse().ok().filter(|ms| *ms > 0).map(Duration::from_millis)
    }
}

impl Authorizer {
    fn read(values: &Values) -> Result<Option<Self>, Error> {
        match values.text(AUTHORIZER) {
            None => return Ok(None),
            Some(STANDARD_AUTHORIZER) => {}
            Some(other) => {
                let reason =
                    format!("is {}, a Java class that Quoll cannot run; use {STANDARD_AUTHORIZER}", quote(other));
                return Err(values.error(AUTHORIZER, reason));
            }
        }
        let listed = values.text("super.users").unwrap_or_default().split(';').map(str::trim);
        let super_users = BTreeSet::from_iter(listed.filter(|user| !user.is_empty()).map(str::to_owned));
        if let Some(user) = super_users.iter().find(|user| !user.contains(':') || user.contains(",User:")) {
            let reason = format!("has {}; write principals as User:alice;User:bob", quote(user));
            return Err(values.error("super.users", reason));
        }
        Ok(Some(Self { super_users, allows_if_no_acl: values.get("allow.everyone.if.no.acl.found") }))
    }
}

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("[hidden]")
    }
}

/// `owner` is what a setting's name has in the place of a listener's, which may be followed by a mechanism's.
fn is_for(owner: &str, listener: &str) -> bool {
    let is_mechanism =
        |rest: &str| ["", ".plain", ".scram-sha-256", ".scram-sha-512", ".oauthbearer", ".gssapi"].contains(&rest);
    owner.strip_prefix(&listener.to_ascii_lowercase()).is_some_and(is_mechanism)
}
