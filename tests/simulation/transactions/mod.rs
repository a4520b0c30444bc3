//! Transactions of both protocols: through random faults, and in scripts.

mod books;
mod client;
mod consumer;
mod producer;
mod random;
mod scripts;

use std::cell::RefCell;

use futures_util::future::join_all;
use quoll_io::runtime::sim::World;

use self::books::Books;
use self::consumer::Consumer;
use crate::nodes::Roles::Both;
use crate::scenario::{Scenario, TOPIC};
use crate::{admin, groups};

const PARTITIONS: i32 = 2;

/// A cluster whose nodes all have every partition, and what its clients know.
struct Stage {
    scenario: Scenario,
    books: RefCell<Books>,
    compacts: bool,
}

impl Stage {
    fn new(world: World, nodes: usize, settings: &[(&'static str, &str)]) -> Self {
        let mut hosts = groups::cluster(&world, &vec![Both; nodes]);
        let usual = [
            ("transaction.state.log.num.partitions", "2"),
            ("transactional.id.expiration.ms", "2000000000"),
            ("log.retention.ms", "-1"),
            ("log.retention.check.interval.ms", "200"),
            ("log.cleaner.backoff.ms", "200"),
            ("log.cleaner.delete.retention.ms", "500"),
            ("log.cleaner.min.cleanable.ratio", "0"),
        ];
        for (name, value) in usual.iter().chain(settings) {
            hosts.iter_mut().for_each(|host| host.set(name, value));
        }
        let compacts = settings.iter().any(|(name, value)| *name == "log.cleanup.policy" && value.contains("compact"));
        let scenario = Scenario::new(world, hosts, nodes).with_partitions(PARTITIONS as usize);
        Self { scenario, books: RefCell::default(), compacts }
    }

    async fn create(&self, topic: &str) {
        admin::create_topic(&self.scenario.client(), topic, PARTITIONS as usize, self.scenario.factor).await;
    }

    /// On every node that is up.
    async fn read_all(&self) {
        let replicas = Vec::from_iter(self.scenario.hosts.iter().filter(|host| host.machine.is_up()));
        join_all((0..PARTITIONS).map(async |index| Consumer::new(self, TOPIC, index).read_all(&replicas).await)).await;
    }
}
