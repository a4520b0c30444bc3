//! The machines that run Quoll.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_channel::oneshot;
use futures_util::future::{Either, select};
use quoll_core::settings::Settings;
use quoll_io::runtime::sim::{Machine, Sim, World};
use quoll_io::store::Limits;
use quoll_net::client::{Address, Cluster};
use quoll_net::{Node, Resources};

use crate::{dice, rot};

const PORT: u16 = 9092;
pub(crate) const CONTROLLER_PORT: u16 = 9093;
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
pub(crate) const LOGIN: &str =
    "org.apache.kafka.common.security.plain.PlainLoginModule required username=n password=p user_n=p;";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Roles {
    Broker,
    Controller,
    Both,
}

pub(crate) struct Host {
    pub(crate) machine: Machine,
    pub(crate) roles: Roles,
    settings: Vec<(&'static str, String)>,
    /// For its next start.
    pub(crate) log_dirs: Cell<&'static str>,
    stop: Cell<Option<oneshot::Sender<()>>>,
    /// Its disk was made to fail, so the node may stop.
    has_bad_disk: Rc<Cell<bool>>,
    /// It is expected to stop for this reason.
    pub(crate) refusal: Cell<Option<&'static str>>,
    pub(crate) max_producers: Option<usize>,
    pub(crate) limits: Limits,
    /// One is drawn for each start.
    pub(crate) shard_counts: &'static [usize],
}

impl Host {
    /// Their ids count from 1.
    pub(crate) fn cluster(world: &World, roles: &[Roles]) -> Vec<Self> {
        let has_ids = dice::one_in(2);
        let seed = |id| {
            if has_ids { format!("{id}@node-{id}:{CONTROLLER_PORT}") } else { format!("node-{id}:{CONTROLLER_PORT}") }
        };
        let seeds: Vec<_> =
            (1..).zip(roles).filter(|(_, roles)| **roles != Roles::Broker).map(|(id, _)| seed(id)).collect();
        let name = if has_ids { "controller.quorum.voters" } else { "controller.quorum.bootstrap.servers" };
        (1..).zip(roles).map(|(id, roles)| Self::new(world, id, *roles, (name, seeds.join(",")))).collect()
    }

    fn new(world: &World, id: usize, roles: Roles, seeds: (&'static str, String)) -> Self {
        let name = format!("node-{id}");
        let (role_names, listeners): (_, &[_]) = match roles {
            Roles::Broker => ("broker", &[("PLAINTEXT", PORT)]),
            Roles::Controller => ("controller", &[("CONTROLLER", CONTROLLER_PORT)]),
            Roles::Both => ("broker,controller", &[("PLAINTEXT", PORT), ("CONTROLLER", CONTROLLER_PORT)]),
        };
        let at = |host: &str| {
            Vec::from_iter(listeners.iter().map(|(name, port)| format!("{name}://{host}:{port}"))).join(",")
        };
        let settings = vec![
            seeds,
            ("node.id", id.to_string()),
            ("process.roles", role_names.into()),
            ("listeners", at("")),
            ("advertised.listeners", at(&name)),
            ("controller.listener.names", "CONTROLLER".into()),
            ("broker.rack", format!("rack-{}", id % 3)),
            ("auto.create.topics.enable", "false".into()),
            // Clocks jump, and the workload wants neither to be refused nor forgotten for it.
            ("log.message.timestamp.after.max.ms", i64::MAX.to_string()),
            ("producer.id.expiration.ms", i32::MAX.to_string()),
        ];
        let machine = world.machine(&name);
        Self {
            machine,
            roles,
            settings,
            log_dirs: Cell::new("/data"),
            stop: Cell::new(None),
            has_bad_disk: Rc::default(),
            refusal: Cell::new(None),
            max_producers: None,
            limits: Limits::tiny(),
            shard_counts: &[1, 1, 2, 3],
        }
    }

    /// From the next start on.
    pub(crate) fn set(&mut self, name: &'static str, value: &str) {
        self.settings.retain(|(other, _)| *other != name);
        self.settings.push((name, value.into()));
    }

    /// Nodes log in to the controllers as a super user. On the brokers' listener they are anonymous, and have
    /// ClusterAction only by the ACLs, so one that has no metadata lets nobody in there.
    pub(crate) fn secure(&mut self) {
        self.set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT");
        self.set("listener.name.controller.plain.sasl.jaas.config", LOGIN);
        self.set("sasl.enabled.mechanisms", "PLAIN");
        self.set("sasl.mechanism.controller.protocol", "PLAIN");
        self.set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer");
        self.set("super.users", "User:n");
        self.set("allow.everyone.if.no.acl.found", "true");
    }

    pub(crate) fn set_seeds(&mut self, voters: &str) {
        self.settings.retain(|(name, _)| !name.starts_with("controller.quorum"));
        self.set("controller.quorum.voters", voters);
    }

    pub(crate) fn address(&self) -> Address {
        Address { host: self.machine.name(), port: PORT }
    }

    /// Starts the node if it is down, with any number of shards.
    pub(crate) fn boot(&self) {
        if self.machine.is_up() {
            return;
        }
        let folder = ("log.dirs", self.log_dirs.get());
        let pairs: Vec<_> = self.settings.iter().map(|(name, value)| (*name, value.as_str())).chain([folder]).collect();
        let settings = Settings::from_pairs(&pairs).unwrap();
        let shards = *dice::one_of(self.shard_counts);
        let mut resources = Resources::new(vec![None; shards], shards * dice::one_of(&[32 << 10, 256 << 10, 16 << 20]));
        (resources.store, resources.controller_log_entries) = (self.limits.clone(), 8);
        resources.producers = self.max_producers.unwrap_or(resources.producers);
        let refusal = self.refusal.take();
        let (has_bad_disk, (stop, stopped)) = (self.has_bad_disk.clone(), oneshot::channel());
        self.stop.set(Some(stop));
        self.machine.boot(async move || {
            let reason = match Node::<Sim>::start(settings, &resources).await {
                Ok(node) => {
                    let failure = match select(pin!(node.failure()), stopped).await {
                        Either::Left((reason, _)) => Some(reason.to_owned()),
                        Either::Right(_) => None,
                    };
                    let Some(reason) = failure else { return node.stop().await };
                    reason
                }
                Err(error) => error.to_string(),
            };
            let expected = refusal.or(has_bad_disk.get().then_some("os error"));
            assert!(expected.is_some_and(|expected| reason.contains(expected)), "the node stopped: {reason}");
        });
    }

    /// As SIGTERM does.
    pub(crate) fn stop(&self) {
        self.stop.take();
    }

    pub(crate) fn swap_folder(&self) {
        self.log_dirs.update(|folder| if folder == "/data" { "/other" } else { "/data" });
    }

    pub(crate) fn damage_files(&self) {
        let strikes = [rot::strike, rot::strike, rot::strike_journal, rot::strike_journal, rot::strike_identity];
        (0..dice::within(1..5)).for_each(|_| dice::one_of(&strikes)(&self.machine));
    }

    pub(crate) fn fail_io_after(&self, count: u64) {
        self.has_bad_disk.set(true);
        self.machine.fail_io_after(count);
    }
}

/// A client with connections of its own.
pub(crate) fn client(brokers: &[&Host]) -> Cluster<Sim> {
    Cluster::new(brokers.iter().map(|broker| broker.address()).collect(), REQUEST_TIMEOUT)
}
