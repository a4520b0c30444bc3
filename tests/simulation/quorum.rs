//! What clients get when too few replicas or controllers are left.

use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;
use quoll_net::client::Connection;
use quoll_wire::ResponseError::{NotEnoughReplicas, NotEnoughReplicasAfterAppend, NotLeaderOrFollower};
use quoll_wire::messages::{FindCoordinatorRequest, MetadataRequest};
use quoll_wire::protocol::Request;

use crate::groups;
use crate::nodes::Roles::{Both, Broker, Controller};
use crate::nodes::{Host, REQUEST_TIMEOUT};
use crate::scenario::patiently;
use crate::seeds::for_each_seed;
use crate::trio::{ALL, Trio, wait};

#[test]
fn a_minority_acknowledges_nothing_and_says_to_try_elsewhere() {
    for_each_seed(10, async |world| {
        let trio = Trio::start(Host::cluster(&world, &[Both; 3])).await;
        trio.fill(1, 0..3).await;
        for other in [2, 3].map(|id| &trio.host(id).machine) {
            world.cut(&trio.host(1).machine, other);
            world.cut(other, &trio.host(1).machine);
        }
        // The first is in flight when the leader finds out.
        for acks in [1, ALL, 1] {
            assert_eq!(trio.produce(1, acks, 3).await, Err(NotLeaderOrFollower.code()));
            wait(5).await;
        }
        world.heal_all();
        trio.until_led_by(1, 3).await;
        trio.until_serves(1, 0..3).await;
    });
}

#[test]
fn produce_fetch_and_failover_work_while_the_controller_has_no_majority() {
    for_each_seed(10, async |world| {
        let roles = [Broker, Broker, Broker, Controller, Controller, Controller];
        let trio = Trio::start(Host::cluster(&world, &roles)).await;
        trio.hosts[3..5].iter().for_each(|controller| controller.machine.cut_power());
        wait(10).await;
        trio.fill(1, 0..5).await;
        wait(1).await;
        trio.host(1).machine.kill();
        trio.until_led_by(2, 2).await;
        trio.fill(2, 5..10).await;
        trio.host(1).boot();
        trio.until_led_by(1, 3).await;
        trio.until_serves(1, 0..10).await;
    });
}

#[test]
fn min_insync_replicas_may_ask_for_more_than_a_majority() {
    for_each_seed(10, async |world| {
        let mut hosts = Host::cluster(&world, &[Both; 3]);
        hosts.iter_mut().for_each(|host| host.set("min.insync.replicas", "3"));
        let trio = Trio::start(hosts).await;
        trio.fill(1, 0..1).await;
        trio.host(3).machine.freeze(true);
        assert_eq!(trio.produce(1, ALL, 1).await, Err(NotEnoughReplicasAfterAppend.code()));
        assert_eq!(trio.produce(1, ALL, 2).await, Err(NotEnoughReplicas.code()));
        assert_eq!(trio.produce(1, 1, 2).await, Ok(2));
        trio.host(3).machine.freeze(false);
        trio.until_led_by(1, 3).await;
        trio.fill(1, 1..4).await;
        trio.until_serves(3, 0..4).await;
    });
}

/// The answers to ten requests, a second apart, for as long as their connection lasts.
async fn answers_in_a_row<T: Request>(host: &Host, request: &T) -> Vec<T::Response> {
    let (connection, mut answers) = (Connection::<Sim>::open(&host.address(), patiently()).await.unwrap(), Vec::new());
    while answers.len() < 10
        && let Ok(answer) = connection.send(request, Sim::now() + 5 * REQUEST_TIMEOUT).await
    {
        answers.push(answer);
        wait(1).await;
    }
    answers
}

#[test]
fn a_node_that_is_cut_off_sends_clients_that_keep_asking_it_elsewhere() {
    for_each_seed(3, async |world| {
        let trio = Trio::start(groups::cluster(&world, &[Both; 3])).await;
        let find = FindCoordinatorRequest::default().with_coordinator_keys(vec!["a".into()]);
        answers_in_a_row(trio.host(1), &find).await;
        for other in [2, 3].map(|id| &trio.host(id).machine) {
            world.cut(&trio.host(1).machine, other);
            world.cut(other, &trio.host(1).machine);
        }
        wait(5).await;

        let found = answers_in_a_row(trio.host(1), &find).await;
        let nodes = Vec::from_iter(found.iter().map(|found| found.coordinators[0].node_id.0));
        assert!(nodes[..3] == [-1; 3] && nodes[4..10].iter().all(|node| [2, 3].contains(node)), "{nodes:?}");
        let describe = MetadataRequest::default().with_topics(None);
        assert!((4..=5).contains(&answers_in_a_row(trio.host(1), &describe).await.len()));
        assert_eq!(answers_in_a_row(trio.host(2), &describe).await.len(), 10);
    });
}
