//! Members of a KIP-848 group that come and go while faults strike, and while the group's records are compacted.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::{join, join_all};
use quoll_core::groups::OFFSETS_TOPIC;
use quoll_core::ids::TopicId;
use quoll_io::runtime::sim::Sim;
use quoll_io::runtime::{Instant, Runtime};
use quoll_net::client::Error;
use quoll_wire::ResponseError::{StaleMemberEpoch, UnknownMemberId};
use quoll_wire::messages::consumer_group_heartbeat_request::TopicPartitions;
use quoll_wire::messages::{ConsumerGroupHeartbeatRequest, GroupId};
use quoll_wire::protocol::StrBytes;

use crate::groups::{Member, SESSION_MS, TOPIC, cluster};
use crate::nodes::Roles::Both;
use crate::scenario::{Lane, Scenario};
use crate::seeds::for_each_seed;
use crate::trio::wait;
use crate::{admin, cleaning, dice, faults};

const GROUP: &str = "a";
const SEATS: usize = 3;
const PARTITIONS: usize = 6;
const SESSION: Duration = Duration::from_millis(SESSION_MS as u64);

/// One member after another sits here.
struct Seat {
    member: Member,
    topic: TopicId,
    owned: RefCell<BTreeSet<i32>>,
    /// No coordinator may drop the member before this.
    safe_until: Cell<Instant>,
    /// It has had the answer to its last heartbeat.
    is_informed: Cell<bool>,
}

impl Seat {
    fn start_afresh(&self) {
        self.member.id.replace(Sim::random().to_string().into());
        self.member.generation.set(0);
        self.owned.take();
        self.is_informed.set(false);
    }

    fn request(&self) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest::default()
            .with_group_id(GroupId(GROUP.into()))
            .with_member_id(self.member.id.borrow().clone())
            .with_member_epoch(self.member.generation.get())
    }

    async fn beat(&self, seats: &[Self]) -> Result<(), Error> {
        let (mut request, sent) = (self.request(), Sim::now());
        if !self.is_informed.replace(false) || dice::one_in(2) {
            let owned = TopicPartitions::default().with_topic_id(self.topic);
            let owned = owned.with_partitions(self.owned.borrow().iter().copied().collect());
            request = request
                .with_rebalance_timeout_ms(3 * SESSION_MS)
                .with_subscribed_topic_names(Some(vec![StrBytes::from(TOPIC).into()]))
                .with_topic_partitions(Some(Vec::from_iter((!owned.partitions.is_empty()).then_some(owned))));
        }
        let answer = self.member.ask(&request).await?;
        Error::check(answer.error_code, None)?;
        self.member.generation.set(answer.member_epoch);
        self.is_informed.set(true);
        if let Some(assignment) = answer.assignment {
            self.owned.replace(assignment.topic_partitions.into_iter().flat_map(|topic| topic.partitions).collect());
            self.safe_until.set(sent + SESSION);
            count_owned(seats);
        }
        Ok(())
    }

    /// All stop once one has seen the group in balance, since its going upsets that.
    async fn work(&self, scenario: &Scenario, seats: &[Self], is_over: &Cell<bool>) {
        self.start_afresh();
        let is_settled =
            || count_owned(seats) == PARTITIONS && seats.iter().all(|it| it.owned.borrow().len() == PARTITIONS / SEATS);
        loop {
            is_over.update(|is_over| is_over || (scenario.is_ending.get() && is_settled()));
            if is_over.get() {
                return;
            }
            let outcome = match self.member.persist(async || self.beat(seats).await).await {
                Ok(()) => self.member.commit_and_check().await,
                refused => refused,
            };
            match outcome.map_err(|error| error.code()) {
                // A heartbeat that was given up on may still arrive, and move the epoch on.
                Ok(()) | Err(Some(StaleMemberEpoch)) => dice::pause(1000).await,
                Err(Some(UnknownMemberId)) => {
                    assert!(Sim::now() >= self.safe_until.get(), "a member was dropped within its session");
                    self.start_afresh();
                }
                Err(other) => panic!("a member was refused: {other:?}"),
            }
            if !scenario.is_ending.get() && dice::one_in(15) {
                let leaving = self.request().with_member_epoch(-1);
                self.start_afresh();
                // The others crash.
                if !dice::one_in(4) {
                    self.member.ask(&leaving).await.ok();
                }
            }
        }
    }
}

fn count_owned(seats: &[Seat]) -> usize {
    let mut owned = BTreeSet::new();
    for seat in seats.iter().filter(|seat| Sim::now() < seat.safe_until.get()) {
        seat.owned.borrow().iter().for_each(|it| assert!(owned.insert(*it), "partition {it} has two owners"));
    }
    owned.len()
}

async fn until_compacted(scenario: &Scenario) {
    while !scenario.is_ending.get() {
        wait(1).await;
    }
    let client = scenario.client();
    loop {
        if let Ok(topic) = client.refresh(OFFSETS_TOPIC).await {
            let lane = Lane { scenario, client: scenario.client(), topic, partition: 0 };
            let read = lane.ask(scenario.any_broker(), async |it| cleaning::read_all(&lane, it).await).await;
            if read.is_ok_and(|(records, _)| records.keys().last().is_some_and(|last| records.len() as i64 <= *last)) {
                return;
            }
        }
        // A clock that has jumped back puts the end of a segment off.
        scenario.any_broker().machine.jump_clock(100_000_000);
        wait(1).await;
    }
}

#[test]
fn no_partition_has_two_owners_through_random_faults() {
    for_each_seed(30, async |world| {
        let count = *dice::one_of(&[1, 3, 3, 3]);
        let mut hosts = cluster(&world, &vec![Both; count]);
        let session_ms = SESSION_MS.to_string();
        for (name, value) in [
            ("offsets.topic.num.partitions", "1"),
            ("group.consumer.session.timeout.ms", &session_ms),
            ("group.consumer.min.session.timeout.ms", &session_ms),
            ("log.retention.check.interval.ms", "200"),
            ("log.roll.ms", "300"),
            ("log.cleaner.backoff.ms", "200"),
            ("log.cleaner.delete.retention.ms", "500"),
            ("log.cleaner.min.cleanable.ratio", "0"),
        ] {
            hosts.iter_mut().for_each(|host| host.set(name, value));
        }
        let scenario = Scenario::new(world.clone(), hosts, count);
        let members = async {
            let client = scenario.client();
            admin::create_topic(&client, TOPIC, PARTITIONS, count).await;
            let topic = scenario.persist(async |_| client.refresh(TOPIC).await).await.id;
            let seats: [_; SEATS] = std::array::from_fn(|partition| Seat {
                member: Member::new(scenario.client(), GROUP, partition as i32),
                topic,
                owned: RefCell::default(),
                safe_until: Cell::default(),
                is_informed: Cell::new(false),
            });
            let is_over = Cell::new(false);
            join(join_all(seats.iter().map(|seat| seat.work(&scenario, &seats, &is_over))), until_compacted(&scenario))
                .await;
        };
        scenario.run_beside(faults::strike_at_random(&scenario), members).await;
    });
}
