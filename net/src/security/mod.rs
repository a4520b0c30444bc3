//! What keeps strangers out of a node: its listeners' TLS and SASL, and its own credentials towards other nodes.

mod allowances;
mod audit;
mod callers;
mod gate;
pub(crate) mod login;
mod users;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use quoll_core::access::{Credential, User};
use quoll_core::settings::Settings;
use quoll_io::runtime::Runtime;
use quoll_shards::Shard;

pub(crate) use self::allowances::Allowances;
pub use self::audit::AUDIT_TARGET;
pub(crate) use self::audit::Audit;
use self::callers::Callers;
pub(crate) use self::gate::Gate;
pub(crate) use self::users::{credential_of, hash_of};

const UPKEEP_EVERY: Duration = Duration::from_secs(2);

/// Loads stores, logins and keys as a start does, and says why that would fail. Blocks.
pub fn check_security(settings: &Settings) -> Result<(), String> {
    Guard::load(settings).map(drop)
}

/// One for a node, shared by its shards.
pub(crate) struct Guard {
    /// By the name of the listener.
    pub(crate) gates: BTreeMap<String, Arc<Gate>>,
    pub(crate) callers: Callers,
    initial_users: BTreeMap<User, Credential>,
    // Apart, so that a flood of made-up client ids neither silences the audit nor locks addresses out.
    pub(crate) quota_allowances: Allowances,
    pub(crate) address_allowances: Allowances,
    pub(crate) audit_allowances: Allowances,
    pub(crate) audit: Audit,
}

impl Guard {
    /// Blocks, to read stores, fetch keys and hash passwords.
    pub(crate) fn load(settings: &Settings) -> Result<Self, String> {
        let (wanted, mut gates) = (&settings.security, BTreeMap::new());
        for name in settings.listeners.iter().map(|listener| &listener.name) {
            let gate =
                Gate::load(name, &wanted.listeners[name]).map_err(|error| format!("listener {name}: {error}"))?;
            gates.insert(name.clone(), Arc::new(gate));
        }
        Ok(Self {
            callers: callers::load(settings, &gates)?,
            gates,
            initial_users: users::read_initial(&wanted.initial_users.0)?,
            quota_allowances: Allowances::default(),
            address_allowances: Allowances::default(),
            audit_allowances: Allowances::default(),
            audit: Audit::new(wanted.is_any_on() || wanted.audit_file.is_some()),
        })
    }

    pub(crate) fn start_upkeep<R: Runtime>(self: &Arc<Self>, shard: &Rc<Shard<R>>) {
        R::spawn(self.clone().seed_users(shard.clone()));
        if shard.settings().security.is_any_on() {
            // Apart, so that a slow identity provider holds no certificate up.
            R::spawn(self.clone().repeat::<R>(Self::reload_stores));
            R::spawn(self.clone().repeat::<R>(Self::refresh_keys));
        }
    }

    /// Reads the stores that have changed. Blocks, and returns what went wrong.
    pub(crate) fn reload_stores(&self) -> Vec<String> {
        let mut troubles = Vec::new();
        for (name, tls) in self.gates.iter().filter_map(|(name, gate)| Some((name, gate.tls.as_ref()?))) {
            match tls.reload_if_changed() {
                Ok(true) => tracing::info!("listener {name} has reloaded its certificates"),
                Ok(false) => {}
                Err(error) => troubles.push(format!("listener {name} keeps its old certificates: {error}")),
            }
        }
        for (name, tls) in self.callers.iter().filter_map(|(name, it)| Some((name, it.as_ref().ok()?.tls.as_ref()?))) {
            // A listener of this node has told of its trouble already.
            if let Some(error) = tls.reload_if_changed().err().filter(|_| !self.gates.contains_key(name)) {
                troubles.push(format!("calls to listener {name} keep their old certificates: {error}"));
            }
        }
        troubles
    }

    fn refresh_keys(&self) -> Vec<String> {
        let errors = self.gates.iter().filter_map(|(name, gate)| Some((name, gate.sasl.as_ref()?.upkeep().err()?)));
        errors.map(|(name, error)| format!("listener {name} keeps its old keys for tokens: {error}")).collect()
    }

    async fn repeat<R: Runtime>(self: Arc<Self>, chore: fn(&Self) -> Vec<String>) {
        loop {
            R::sleep(UPKEEP_EVERY).await;
            self.audit.report_dropped();
            let guard = self.clone();
            let troubles = R::unblock(move || chore(&guard)).await.unwrap_or_else(|error| vec![error.to_string()]);
            troubles.iter().for_each(|trouble| tracing::warn!("{trouble}"));
        }
    }
}
