//! The machines that run Quoll.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use quoll_core::settings::Settings;
use quoll_io::runtime::sim::{Machine, Sim, World};
use quoll_io::store::Limits;
use quoll_net::client::{Address, Cluster};
use quoll_net::{Node, Resources};

use crate::dice;

const PORT: u16 = 9092;
const MEMORY_BYTES: usize = 32 << 20;
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Host {
    pub(crate) machine: Machine,
    settings: Vec<(&'static str, String)>,
    /// Its disk was made to fail, so the node may stop.
    has_bad_disk: Rc<Cell<bool>>,
}

impl Host {
    pub(crate) fn new(world: &World, id: usize) -> Self {
        let name = format!("node-{id}");
        let settings = vec![
            ("node.id", id.to_string()),
            ("listeners", format!("PLAINTEXT://:{PORT}")),
            ("advertised.listeners", format!("PLAINTEXT://{name}:{PORT}")),
            ("log.dirs", "/data".into()),
            ("auto.create.topics.enable", "false".into()),
            // Clocks jump, and the workload wants neither to be refused nor forgotten for it.
            ("log.message.timestamp.after.max.ms", i64::MAX.to_string()),
            ("producer.id.expiration.ms", i32::MAX.to_string()),
        ];
        Self { machine: world.machine(&name), settings, has_bad_disk: Rc::default() }
    }

    pub(crate) fn address(&self) -> Address {
        Address { host: self.machine.name(), port: PORT }
    }

    /// Starts the node if it is down, with any number of shards.
    pub(crate) fn boot(&self) {
        if self.machine.is_up() {
            return;
        }
        let pairs: Vec<_> = self.settings.iter().map(|(name, value)| (*name, value.as_str())).collect();
        let settings = Settings::from_pairs(&pairs).unwrap();
        let mut resources = Resources::new(vec![None; dice::within(1..4)], MEMORY_BYTES);
        resources.store = Limits::tiny();
        let has_bad_disk = self.has_bad_disk.clone();
        self.machine.boot(async move || {
            let reason = match Node::<Sim>::start(settings, &resources).await {
                Ok(node) => node.failure().await.to_owned(),
                Err(error) => error.to_string(),
            };
            assert!(has_bad_disk.get(), "the node stopped: {reason}");
        });
    }

    pub(crate) fn fail_io_after(&self, count: u64) {
        self.has_bad_disk.set(true);
        self.machine.fail_io_after(count);
    }
}

/// A client with connections of its own.
pub(crate) fn client(hosts: &[Host]) -> Cluster<Sim> {
    Cluster::new(hosts.iter().map(Host::address).collect(), REQUEST_TIMEOUT)
}
