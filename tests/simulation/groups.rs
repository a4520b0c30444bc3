//! Members of groups that commit offsets while faults strike.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use quoll_core::groups::OFFSETS_TOPIC;
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Sim, World};
use quoll_net::client::{Address, Cluster, Connection, Error, RETRY_PAUSE, Target};
use quoll_wire::ResponseError::{IllegalGeneration, MemberIdRequired, RebalanceInProgress, UnknownMemberId};
use quoll_wire::messages::join_group_request::JoinGroupRequestProtocol;
use quoll_wire::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use quoll_wire::messages::offset_fetch_request::OffsetFetchRequestGroup;
use quoll_wire::messages::sync_group_request::SyncGroupRequestAssignment;
use quoll_wire::messages::{
    FindCoordinatorRequest, GroupId, JoinGroupRequest, OffsetCommitRequest, OffsetFetchRequest, SyncGroupRequest,
};
use quoll_wire::protocol::{Request, StrBytes};

use crate::nodes::Roles::{Both, Broker};
use crate::nodes::{self, Host, REQUEST_TIMEOUT, Roles};
use crate::scenario::Scenario;
use crate::seeds::for_each_seed;
use crate::trio::{eventually, wait};
use crate::{admin, dice, faults};

pub(crate) const TOPIC: &str = "work";
const MEMBERS: i32 = 2;
pub(crate) const SESSION_MS: i32 = 10_000;
const REBALANCE_MS: i32 = 1500;

pub(crate) fn cluster(world: &World, roles: &[Roles]) -> Vec<Host> {
    let mut hosts = Host::cluster(world, roles);
    for host in &mut hosts {
        host.set("offsets.topic.num.partitions", "2");
        host.set("group.initial.rebalance.delay.ms", "100");
        // Clocks jump.
        host.set("offsets.retention.minutes", &i32::MAX.to_string());
    }
    hosts
}

/// Commits ever higher offsets to a partition of its own, whatever it is assigned.
pub(crate) struct Member {
    client: Cluster<Sim>,
    group: GroupId,
    partition: i32,
    coordinator: RefCell<Option<Address>>,
    pub(crate) id: RefCell<StrBytes>,
    pub(crate) generation: Cell<i32>,
    /// Such a commit may still be on its way, and overtake later ones.
    unacknowledged: RefCell<BTreeSet<i64>>,
    sent: Cell<i64>,
    acknowledged: Cell<i64>,
}

impl Member {
    pub(crate) fn new(client: Cluster<Sim>, group: &'static str, partition: i32) -> Self {
        Self {
            client,
            group: GroupId(group.into()),
            partition,
            coordinator: RefCell::default(),
            id: RefCell::default(),
            generation: Cell::new(-1),
            unacknowledged: RefCell::default(),
            sent: Cell::new(-1),
            acknowledged: Cell::new(-1),
        }
    }

    async fn connect(&self) -> Result<Rc<Connection<Sim>>, Error> {
        let address = match self.coordinator.take() {
            Some(address) => address,
            None => {
                self.client.refresh_brokers().await?;
                let request = FindCoordinatorRequest::default().with_coordinator_keys(vec![self.group.0.clone()]);
                let code = |found: &<FindCoordinatorRequest as Request>::Response| found.coordinators[0].error_code;
                let found =
                    self.client.ask(Target::AnyBroker, &request, Sim::now(), code).await?.coordinators.remove(0);
                Address { host: found.host.to_string(), port: found.port as u16 }
            }
        };
        let connection = self.client.connection(&address).await?;
        self.coordinator.replace(Some(address));
        Ok(connection)
    }

    pub(crate) async fn ask<T: Request>(&self, request: &T) -> Result<T::Response, Error> {
        self.connect().await?.send(request, Sim::now() + 2 * REQUEST_TIMEOUT).await
    }

    async fn join(&self) -> Result<(), Error> {
        let request = JoinGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.borrow().clone())
            .with_session_timeout_ms(SESSION_MS)
            .with_rebalance_timeout_ms(REBALANCE_MS)
            .with_protocol_type("test".into())
            .with_protocols(vec![JoinGroupRequestProtocol::default().with_name("only".into())]);
        let joined = self.ask(&request).await?;
        if !joined.member_id.is_empty() {
            self.id.replace(joined.member_id.clone());
        }
        Error::check(joined.error_code, None)?;
        let part = |id: &StrBytes| Bytes::from(format!("{id} in {}", joined.generation_id));
        let assignments = joined.members.iter().map(|member| {
            let assignment = SyncGroupRequestAssignment::default().with_member_id(member.member_id.clone());
            assignment.with_assignment(part(&member.member_id))
        });
        let request = SyncGroupRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(joined.member_id.clone())
            .with_generation_id(joined.generation_id)
            .with_assignments(assignments.collect());
        let synced = self.ask(&request).await?;
        Error::check(synced.error_code, None)?;
        assert_eq!(synced.assignment, part(&joined.member_id));
        self.generation.set(joined.generation_id);
        Ok(())
    }

    async fn commit(&self) -> Result<(), Error> {
        let offset = self.sent.get() + 1;
        self.sent.set(offset);
        self.unacknowledged.borrow_mut().insert(offset);
        let partition =
            OffsetCommitRequestPartition::default().with_partition_index(self.partition).with_committed_offset(offset);
        let topic = OffsetCommitRequestTopic::default().with_name(StrBytes::from(TOPIC).into());
        let request = OffsetCommitRequest::default()
            .with_group_id(self.group.clone())
            .with_member_id(self.id.borrow().clone())
            .with_generation_id_or_member_epoch(self.generation.get())
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        let outcome = Error::check(self.ask(&request).await?.topics[0].partitions[0].error_code, None);
        if !outcome.as_ref().is_err_and(Error::is_retriable) {
            self.unacknowledged.borrow_mut().remove(&offset);
        }
        outcome.inspect(|()| self.acknowledged.set(offset))
    }

    /// The offset is the last one that was acknowledged, or one whose fate the member was never told.
    async fn check(&self, connection: &Connection<Sim>) -> Result<(), Error> {
        let group = OffsetFetchRequestGroup::default().with_group_id(self.group.clone()).with_topics(None);
        let request = OffsetFetchRequest::default().with_groups(vec![group]);
        let group = connection.send(&request, Sim::now() + REQUEST_TIMEOUT).await?.groups.remove(0);
        Error::check(group.error_code, None)?;
        let mut partitions = group.topics.iter().flat_map(|topic| &topic.partitions);
        let found = partitions.find(|it| it.partition_index == self.partition).map_or(-1, |it| it.committed_offset);
        let acknowledged = self.acknowledged.get();
        assert!(
            found == acknowledged || self.unacknowledged.borrow().contains(&found),
            "the committed offset is {found}, and {acknowledged} was acknowledged"
        );
        Ok(())
    }

    /// Repeats `attempt` while its error only says that the coordinator is elsewhere, or not ready.
    pub(crate) async fn persist(&self, attempt: impl AsyncFn() -> Result<(), Error>) -> Result<(), Error> {
        loop {
            match attempt().await {
                Err(error) if error.is_retriable() => self.coordinator.take(),
                outcome => return outcome,
            };
            Sim::sleep(5 * RETRY_PAUSE).await;
        }
    }

    async fn join_until_in(&self) {
        while let Err(error) = self.persist(async || self.join().await).await {
            match error.code() {
                Some(UnknownMemberId) => drop(self.id.take()),
                Some(MemberIdRequired | RebalanceInProgress | IllegalGeneration) => {}
                _ => panic!("cannot join: {error}"),
            }
        }
    }

    pub(crate) async fn commit_and_check(&self) -> Result<(), Error> {
        let committed = self.persist(async || self.commit().await).await;
        self.persist(async || self.check(&*self.connect().await?).await).await.unwrap();
        committed
    }

    async fn work(&self, scenario: &Scenario) {
        self.join_until_in().await;
        loop {
            match self.commit_and_check().await.map_err(|error| error.code()) {
                Ok(()) if scenario.is_ending.get() => return,
                Ok(()) if dice::one_in(30) => self.join_until_in().await,
                Ok(()) => dice::pause(500).await,
                Err(Some(UnknownMemberId | RebalanceInProgress | IllegalGeneration)) => self.join_until_in().await,
                Err(other) => panic!("cannot commit: {other:?}"),
            }
            // A node that wrongly thinks that it coordinates is seldom met by asking where to go.
            if let Ok(connection) = self.client.connection(&scenario.any_broker().address()).await {
                assert!(self.check(&connection).await.err().is_none_or(|error| error.is_retriable()));
            }
        }
    }
}

#[test]
fn no_acknowledged_commit_is_lost_through_random_faults() {
    for_each_seed(40, async |world| {
        let count = *dice::one_of(&[1, 3, 3, 3]);
        let scenario = Scenario::new(world.clone(), cluster(&world, &vec![Both; count]), count);
        let members = async {
            admin::create_topic(&scenario.client(), TOPIC, MEMBERS as usize, count).await;
            let seats = ["a", "b"].into_iter().flat_map(|group| (0..MEMBERS).map(move |partition| (group, partition)));
            let work =
                async |(group, partition)| Member::new(scenario.client(), group, partition).work(&scenario).await;
            join_all(seats.map(work)).await;
        };
        scenario.run_beside(faults::strike_at_random(&scenario), members).await;
    });
}

#[test]
fn a_failover_causes_no_rebalance() {
    for_each_seed(5, async |world| {
        let hosts = cluster(&world, &[Both; 3]);
        hosts.iter().for_each(Host::boot);
        let client = || nodes::client(&Vec::from_iter(&hosts));
        admin::create_topic(&client(), TOPIC, MEMBERS as usize, 3).await;
        let members = [0, 1].map(|partition| Member::new(client(), "a", partition));
        // The first may get in alone, and is then dropped for missing the second's rebalance.
        while members[0].generation.get() < 0 || members[0].generation != members[1].generation {
            join(members[0].join_until_in(), members[1].join_until_in()).await;
        }
        for _ in 0..3 {
            let address = members[0].coordinator.borrow().clone();
            let coordinator = hosts.iter().find(|host| Some(host.address()) == address).unwrap();
            coordinator.machine.cut_power();
            // It lasts for several sessions, and ends with the lead back where it was.
            let keep_committing = async |member: &Member| {
                for _ in 0..30 {
                    member.commit_and_check().await.unwrap();
                    wait(1).await;
                }
            };
            join(join_all(members.iter().map(keep_committing)), wait(15).map(|()| coordinator.boot())).await;
        }
    });
}

#[test]
fn the_offsets_topic_gains_replicas_as_brokers_join() {
    for_each_seed(3, async |world| {
        let hosts = cluster(&world, &[Both, Broker, Broker, Broker]);
        hosts[0].boot();
        let member = Member::new(nodes::client(&[&hosts[0]]), "a", 0);
        admin::create_topic(&member.client, TOPIC, 1, 1).await;
        for (host, factor) in hosts.iter().zip([1, 2, 3, 3]) {
            host.boot();
            member.commit_and_check().await.unwrap();
            wait(5).await;
            eventually(&format!("the topic has {factor} replica(s) in sync"), async || {
                let told = crate::leaders::describe_topic(&member.client, &hosts[0], OFFSETS_TOPIC).await;
                let counts =
                    told.unwrap_or_default().into_iter().map(|it| (it.replica_nodes.len(), it.isr_nodes.len()));
                counts.eq([(factor, factor); 2])
            })
            .await;
        }
        member.client.refresh_brokers().await.unwrap();
        // The controller and the first replicas go with it.
        hosts[0].machine.cut_power();
        member.commit_and_check().await.unwrap();
    });
}
