//! Where the node listens and what it tells clients, checked as Kafka checks it.

use std::collections::BTreeMap;

use super::kind::{Syntax, TYPE_LIST, TYPE_STRING, items};
use super::message::quote;
use super::quorum::Quorum;
use super::values::Values;
use super::{Address, Error, Notice};

const LISTENERS: &str = "listeners";
const ADVERTISED: &str = "advertised.listeners";
const CONTROLLER_NAMES: &str = "controller.listener.names";
const PROTOCOLS: &str = "listener.security.protocol.map";
const INTER_BROKER_NAME: &str = "inter.broker.listener.name";
const INTER_BROKER_PROTOCOL: &str = "security.inter.broker.protocol";

pub(super) const SECURITY_PROTOCOLS: &[&str] = &["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

pub(super) const ENDPOINT_LIST: Syntax = Syntax {
    type_code: TYPE_LIST,
    expected: "a list of `NAME://host:port`",
    accepts: |text| items(text).all(|item| Endpoint::parse(item).is_some()),
};

pub(super) const PROTOCOL_MAP: Syntax = Syntax {
    type_code: TYPE_STRING,
    expected: "a list of `NAME:PROTOCOL`, with `PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`",
    accepts: |text| items(text).all(|item| parse_mapping(item).is_some()),
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// In upper case.
    pub name: String,
    /// An empty host means all interfaces, and port 0 any free port.
    pub bind: Address,
    /// Always has a host. Port 0 means the port that was bound.
    pub advertised: Address,
    pub is_controller: bool,
    /// Its own limits, beside the node's.
    pub max_connections: Option<usize>,
    pub connections_per_second: Option<u32>,
}

pub(super) struct Listeners {
    pub(super) all: Vec<Listener>,
    pub(super) inter_broker: String,
    pub(super) controller_names: Vec<String>,
    /// Of all that are bound, and of the controllers'.
    pub(super) protocols: BTreeMap<String, &'static str>,
}

struct Endpoint {
    name: String,
    address: Address,
}

impl Listeners {
    pub(super) fn read(values: &Values, quorum: &Quorum, host_name: &str) -> Result<Self, Error> {
        let (bound, advertised) = (endpoints(values, LISTENERS)?, endpoints(values, ADVERTISED)?);
        let controller_names: Vec<String> =
            values.list(CONTROLLER_NAMES).into_iter().map(str::to_ascii_uppercase).collect();
        let is_secured = |name: &String| SECURITY_PROTOCOLS[1..].contains(&&**name);
        let names = || {
            bound
                .iter()
                .map(|endpoint| (LISTENERS, &endpoint.name))
                .chain(controller_names.iter().map(|name| (CONTROLLER_NAMES, name)))
        };
        // As in Kafka, nobody who has secured one listener gets an open one without asking for it.
        let may_be_open = !values.is_set(PROTOCOLS) && !names().any(|(_, name)| is_secured(name));
        let mut protocols = BTreeMap::new();
        for (setting, name) in names() {
            protocols
                .insert(name.clone(), protocol(values, setting, name, may_be_open && controller_names.contains(name))?);
        }
        check_ports(values, &bound)?;
        check_advertised(values, &bound, &advertised, &controller_names)?;

        let listener = |Endpoint { name, address: bind }| {
            let mut address = find(&advertised, &name).unwrap_or(&bind).clone();
            if address.host.is_empty() || address.is_wildcard() {
                address.host = host_name.to_owned();
            }
            let own = |setting| values.own_name(&name, setting);
            Listener {
                is_controller: controller_names.contains(&name),
                max_connections: own("max.connections").map(|own| values.get(&own)),
                connections_per_second: own("max.connection.creation.rate").map(|own| values.get(&own)),
                name,
                bind,
                advertised: address,
            }
        };
        let all: Vec<Listener> = bound.into_iter().map(listener).collect();
        check_roles(values, quorum, &all, &controller_names)?;
        let inter_broker = inter_broker(values, quorum, &all, &advertised)?;
        Ok(Self { all, inter_broker, controller_names, protocols })
    }
}

/// Kafka binds every interface by default, so a file written for it may expect more than loopback.
pub(super) fn unreachable_warning(values: &Values) -> Option<Notice> {
    let text = "advertised.listeners is set but listeners is not, so only 127.0.0.1:9092 is bound; set listeners too";
    (values.is_set(ADVERTISED) && !values.is_set(LISTENERS)).then(|| Notice::warning(text))
}

impl Endpoint {
    fn parse(text: &str) -> Option<Self> {
        let (name, address) = text.split_once("://")?;
        Some(Self { name: parse_name(name)?, address: Address::parse(address)? })
    }
}

fn parse_name(text: &str) -> Option<String> {
    let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    is_name.then(|| text.to_ascii_uppercase())
}

/// A listener's name and its protocol.
fn parse_mapping(text: &str) -> Option<(String, &'static str)> {
    let (name, protocol) = text.split_once(':')?;
    let protocol = SECURITY_PROTOCOLS.iter().find(|known| known.eq_ignore_ascii_case(protocol.trim()))?;
    Some((parse_name(name.trim())?, protocol))
}

fn find<'a>(endpoints: &'a [Endpoint], name: &str) -> Option<&'a Address> {
    endpoints.iter().find(|endpoint| endpoint.name == name).map(|endpoint| &endpoint.address)
}

fn endpoints(values: &Values, setting: &str) -> Result<Vec<Endpoint>, Error> {
    let mut endpoints = Vec::new();
    for endpoint in values.list(setting).into_iter().filter_map(Endpoint::parse) {
        if find(&endpoints, &endpoint.name).is_some() {
            return Err(values.error(setting, format!("names {} twice; give each its own name", endpoint.name)));
        }
        endpoints.push(endpoint);
    }
    Ok(endpoints)
}

fn protocol(values: &Values, setting: &str, name: &str, may_be_open: bool) -> Result<&'static str, Error> {
    let mappings = values.list(PROTOCOLS).into_iter().filter_map(parse_mapping);
    let protocols: Vec<&str> = mappings.filter(|(mapped, _)| mapped == name).map(|(_, protocol)| protocol).collect();
    match protocols[..] {
        [protocol] => Ok(protocol),
        [] if may_be_open => Ok(SECURITY_PROTOCOLS[0]),
        [] => Err(values.error(
            setting,
            format!("names {name}, which has no security protocol; add {name}:PLAINTEXT to {PROTOCOLS}"),
        )),
        _ => Err(values.error(PROTOCOLS, format!("names {name} twice; keep one"))),
    }
}

fn check_ports(values: &Values, bound: &[Endpoint]) -> Result<(), Error> {
    for (position, Endpoint { name, address }) in bound.iter().enumerate() {
        let clashes = |other: &&Endpoint| {
            let is_dual_stack = address.ip().zip(other.address.ip()).is_some_and(|(a, b)| a.is_ipv4() != b.is_ipv4());
            address.port != 0 && address.port == other.address.port && !is_dual_stack
        };
        if let Some(other) = bound[..position].iter().find(clashes) {
            let reason = format!("gives port {} to both {} and {name}; give each its own", address.port, other.name);
            return Err(values.error(LISTENERS, reason));
        }
    }
    Ok(())
}

fn check_advertised(
    values: &Values,
    bound: &[Endpoint],
    advertised: &[Endpoint],
    controller_names: &[String],
) -> Result<(), Error> {
    for Endpoint { name, address } in advertised {
        if find(bound, name).is_none() && !controller_names.contains(name) {
            return Err(values.error(ADVERTISED, format!("names {name}, which is not in {LISTENERS}; add it there")));
        }
        if address.is_wildcard() {
            let reason = format!("gives {name} the address {address}, which nobody can connect to; name this host");
            return Err(values.error(ADVERTISED, reason));
        }
    }
    let is_wildcard =
        |endpoint: &&Endpoint| endpoint.address.host == "0.0.0.0" && !controller_names.contains(&endpoint.name);
    match bound.iter().find(is_wildcard) {
        Some(Endpoint { name, address }) if advertised.is_empty() => Err(values.error(
            LISTENERS,
            format!("would advertise {name} as {address}, which nobody can connect to; set {ADVERTISED}"),
        )),
        _ => Ok(()),
    }
}

fn check_roles(values: &Values, quorum: &Quorum, all: &[Listener], controller_names: &[String]) -> Result<(), Error> {
    let first = |is_controller: bool| all.iter().find(|listener| listener.is_controller == is_controller);
    let unbound = controller_names.iter().find(|name| all.iter().all(|listener| listener.name != **name));
    let reason = match (first(false), first(true), unbound) {
        (None, ..) if quorum.is_broker => format!("has none for clients; add one that is not in {CONTROLLER_NAMES}"),
        (Some(Listener { name, .. }), ..) if !quorum.is_broker => {
            format!("has {name}, but this node is no broker; list only those in {CONTROLLER_NAMES}")
        }
        (_, Some(Listener { name, .. }), _) if !quorum.is_controller => {
            format!("has the controller listener {name}, but this node is no controller; remove it")
        }
        (.., Some(name)) if quorum.is_controller => format!("lacks {name}, which is in {CONTROLLER_NAMES}; add it"),
        (_, None, _) if !quorum.is_broker || (quorum.is_controller && !quorum.seeds.is_empty()) => {
            format!("has none for the controller quorum; add one, and name it in {CONTROLLER_NAMES}")
        }
        _ => return Ok(()),
    };
    Err(values.error(LISTENERS, reason))
}

fn inter_broker(values: &Values, quorum: &Quorum, all: &[Listener], advertised: &[Endpoint]) -> Result<String, Error> {
    if values.is_set(INTER_BROKER_NAME) && values.is_set(INTER_BROKER_PROTOCOL) {
        return Err(values.error(INTER_BROKER_PROTOCOL, format!("is set as well as {INTER_BROKER_NAME}; keep one")));
    }
    let setting = if values.is_set(INTER_BROKER_PROTOCOL) { INTER_BROKER_PROTOCOL } else { INTER_BROKER_NAME };
    let name = values.get::<String>(setting).to_ascii_uppercase();
    let is_advertised = |listener: &&Listener| advertised.is_empty() || find(advertised, &listener.name).is_some();
    let choices: Vec<&str> = all
        .iter()
        .filter(is_advertised)
        .filter(|listener| !listener.is_controller)
        .map(|listener| &*listener.name)
        .collect();
    if !quorum.is_broker || choices.contains(&&*name) {
        Ok(name)
    } else if choices.is_empty() {
        Err(values.error(ADVERTISED, format!("has none for clients; add one that is not in {CONTROLLER_NAMES}")))
    } else {
        let (name, choices) = (quote(&name), choices.join(" or "));
        let reason = format!("is {name}, which is no advertised broker listener; set {INTER_BROKER_NAME} to {choices}");
        Err(values.error(setting, reason))
    }
}
