//! How this node gets into other nodes' listeners: with what it would ask for on its own of the same name.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;

use quoll_core::settings::Settings;
use quoll_sasl::Login;
use quoll_tls::Tls;

use super::Gate;
use crate::client::Security;

/// By the name of the listener: how to call it, or why that cannot be done.
pub(crate) type Callers = BTreeMap<String, Result<Security, String>>;

pub(super) fn load(settings: &Settings, gates: &BTreeMap<String, Arc<Gate>>) -> Result<Callers, String> {
    let own = settings.controller_listeners.first().into_iter();
    let own = Vec::from_iter(own.chain(settings.is_broker.then_some(&settings.inter_broker_listener)));
    // A node that is its own cluster may never have to call anyone.
    let has_others = settings.seeds.len() > 1 || !settings.is_controller;
    let mut callers = Callers::new();
    for name in settings.security.listeners.keys() {
        let offered = gates.get(name).and_then(|gate| gate.sasl.as_ref()).map(|server| server.mechanisms());
        let mut caller = load_one(settings, name, mechanism_for(settings, name), offered.as_deref());
        if !own.contains(&name) {
            // While `inter.broker.listener.name` is being changed, only some nodes know the new mechanism.
            let mut others = offered.iter().flatten().map(|mechanism| load_one(settings, name, mechanism, None));
            caller = caller.or_else(|error| others.find(Result::is_ok).unwrap_or(Err(error)));
        }
        match caller.map_err(|error| format!("cannot call other nodes on listener {name}: {error}")) {
            Err(reason) if has_others && own.contains(&name) => return Err(reason),
            caller => callers.insert(name.clone(), caller),
        };
    }
    Ok(callers)
}

fn mechanism_for<'a>(settings: &'a Settings, listener: &String) -> &'a str {
    let is_controller = settings.controller_listeners.contains(listener);
    if is_controller { &settings.security.controller_mechanism } else { &settings.security.inter_broker_mechanism }
}

fn load_one(
    settings: &Settings,
    listener: &str,
    mechanism: &str,
    offered: Option<&[&str]>,
) -> Result<Security, Box<dyn Error>> {
    let wanted = &settings.security.listeners[listener];
    let properties = &wanted.properties.0;
    let login = wanted.uses_sasl.then(|| Login::node(listener, mechanism, properties)).transpose()?;
    if let Some((offered, login)) = offered.zip(login.as_ref())
        && !offered.contains(&login.mechanism())
    {
        return Err(format!("its sasl.enabled.mechanisms lacks {}; add that", login.mechanism()).into());
    }
    let tls = wanted.uses_tls.then(|| Tls::client(properties)).transpose()?;
    Ok(Security { tls: tls.map(Arc::new), login: login.map(Arc::new) })
}
