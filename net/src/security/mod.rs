//! What keeps strangers out of a node: its listeners' TLS and SASL, and its own credentials towards other nodes.

mod allowances;
mod audit;
mod gate;
pub(crate) mod login;
mod users;

use std::collections::BTreeMap;
use std::error::Error;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use quoll_core::access::{Credential, User};
use quoll_core::settings::Settings;
use quoll_io::runtime::Runtime;
use quoll_sasl::Login;
use quoll_shards::Shard;
use quoll_tls::Tls;

pub(crate) use self::allowances::Allowances;
pub use self::audit::AUDIT_TARGET;
pub(crate) use self::audit::Audit;
pub(crate) use self::gate::Gate;
pub(crate) use self::users::{credential_of, hash_of};
use crate::client;

const UPKEEP_EVERY: Duration = Duration::from_secs(2);

/// How this node calls others at one kind of listener, or why it cannot.
pub(crate) type Caller = Result<client::Security, String>;

/// One for a node, shared by its shards.
pub(crate) struct Security {
    /// By the name of the listener.
    pub(crate) gates: BTreeMap<String, Arc<Gate>>,
    pub(crate) to_controllers: Caller,
    pub(crate) to_brokers: Caller,
    initial_users: BTreeMap<User, Credential>,
    /// Of the SCRAM logins in the two callers.
    own_users: BTreeMap<User, Credential>,
    pub(crate) allowances: Allowances,
    pub(crate) audit: Audit,
}

impl Security {
    /// Blocks, to read stores, fetch keys and hash passwords.
    pub(crate) fn load(settings: &Settings) -> Result<Self, String> {
        let (wanted, mut gates) = (&settings.security, BTreeMap::new());
        for name in settings.listeners.iter().map(|listener| &listener.name) {
            let gate =
                Gate::load(name, &wanted.listeners[name]).map_err(|error| format!("listener {name}: {error}"))?;
            gates.insert(name.clone(), Arc::new(gate));
        }
        let caller = |name: Option<&String>, mechanism: &str| {
            let Some(name) = name else { return Ok(client::Security::default()) };
            let caller = load_caller(settings, name, mechanism, gates.get(name));
            caller.map_err(|error| format!("cannot call other nodes on listener {name}: {error}"))
        };
        let to_controllers = caller(settings.controller_listeners.first(), &wanted.controller_mechanism);
        let to_brokers =
            caller(settings.is_broker.then_some(&settings.inter_broker_listener), &wanted.inter_broker_mechanism);
        // A node that is its own cluster may never have to call anyone.
        if settings.seeds.len() > 1 || !settings.is_controller {
            to_controllers.as_ref().and(to_brokers.as_ref())?;
        }
        let logins = [&to_controllers, &to_brokers].into_iter().flatten().filter_map(|caller| caller.login.as_ref());
        let own_users = logins.filter_map(|login| login.scram_credential()).map(users::stored).collect();
        let initial_users = users::read_initial(&wanted.initial_users.0)?;
        let audit = Audit::new(wanted.is_any_on() || wanted.audit_file.is_some());
        Ok(Self {
            gates,
            to_controllers,
            to_brokers,
            initial_users,
            own_users,
            allowances: Allowances::default(),
            audit,
        })
    }

    /// Reads the stores that have changed. Blocks, and returns what went wrong.
    pub(crate) fn reload_stores(&self) -> Vec<String> {
        let mut troubles = Vec::new();
        for (name, tls) in self.gates.iter().filter_map(|(name, gate)| Some((name, gate.tls.as_ref()?))) {
            match tls.reload_if_changed() {
                Ok(has_changed) => {
                    has_changed.then(|| tracing::info!("listener {name} has reloaded its certificates")).unwrap_or(())
                }
                Err(error) => troubles.push(format!("listener {name} keeps its old certificates: {error}")),
            }
        }
        let callers = [&self.to_controllers, &self.to_brokers].into_iter().flatten();
        let errors = callers.filter_map(|caller| caller.tls.as_ref()?.reload_if_changed().err());
        troubles.extend(errors.map(|error| format!("calls to other nodes keep their old certificates: {error}")));
        troubles
    }

    fn refresh_keys(&self) -> Vec<String> {
        let errors = self.gates.iter().filter_map(|(name, gate)| Some((name, gate.sasl.as_ref()?.upkeep().err()?)));
        errors.map(|(name, error)| format!("listener {name} keeps its old keys for tokens: {error}")).collect()
    }

    /// Each chore has its own task, so that a slow identity provider holds no certificate up.
    pub(crate) fn start_upkeep<R: Runtime>(self: &Arc<Self>, shard: &Rc<Shard<R>>) {
        for chore in
            [Self::reload_stores, Self::refresh_keys].into_iter().filter(|_| shard.settings().security.is_any_on())
        {
            let security = self.clone();
            R::spawn(async move {
                loop {
                    R::sleep(UPKEEP_EVERY).await;
                    security.audit.report_dropped();
                    let security = security.clone();
                    let troubles =
                        R::unblock(move || chore(&security)).await.unwrap_or_else(|error| vec![error.to_string()]);
                    troubles.iter().for_each(|trouble| tracing::warn!("{trouble}"));
                }
            });
        }
        R::spawn(self.clone().seed_users(shard.clone()));
    }
}

fn load_caller(
    settings: &Settings,
    listener: &str,
    mechanism: &str,
    gate: Option<&Arc<Gate>>,
) -> Result<client::Security, Box<dyn Error>> {
    let wanted = &settings.security.listeners[listener];
    let properties = &wanted.properties.0;
    let tls = wanted.uses_tls.then(|| Tls::client(properties)).transpose()?;
    let login = wanted.uses_sasl.then(|| Login::node(listener, mechanism, properties)).transpose()?;
    if let Some((server, login)) = gate.and_then(|gate| gate.sasl.as_ref()).zip(login.as_ref())
        && !server.mechanisms().contains(&login.mechanism())
    {
        return Err(format!("its sasl.enabled.mechanisms lacks {}; add that", login.mechanism()).into());
    }
    Ok(client::Security { tls: tls.map(Arc::new), login: login.map(Arc::new) })
}
