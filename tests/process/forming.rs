//! Nodes find each other with no format step.

use std::net::{IpAddr, Ipv6Addr};

use rustix::process::Signal;

use crate::cluster::{BOTH, Cluster, LOOPBACK, VOTERS, assert_works, first_use, metadata};
use crate::node::Node;

/// Each node is listening before the next one starts.
async fn form(mut cluster: Cluster, order: &[usize], brokers: &[i32]) -> Cluster {
    for id in order {
        cluster.nodes[id - 1].spawn(|_| {});
        cluster.nodes[id - 1].await_log("listening on");
    }
    cluster.nodes.iter_mut().for_each(Node::await_ready);
    let address = |id: &i32| cluster.nodes[*id as usize - 1].address();
    first_use(address(brokers.last().unwrap()), brokers).await;
    let cluster_ids: Vec<_> = brokers.iter().map(|id| metadata(address(id)).cluster_id.unwrap()).collect();
    assert!(cluster_ids.iter().all(|id| !id.is_empty() && *id == cluster_ids[0]), "{cluster_ids:?}");
    cluster
}

#[tokio::test]
async fn three_nodes_with_different_shard_counts_start_in_any_order() {
    for order in [[1, 2, 3], [1, 3, 2], [2, 1, 3], [2, 3, 1], [3, 1, 2], [3, 2, 1]] {
        form(Cluster::new(LOOPBACK, &[BOTH; 3]), &order, &[1, 2, 3]).await;
    }
}

#[tokio::test]
async fn over_ipv6() {
    form(Cluster::new(IpAddr::V6(Ipv6Addr::LOCALHOST), &[BOTH; 3]), &[3, 1, 2], &[1, 2, 3]).await;
}

#[tokio::test]
async fn from_bootstrap_servers() {
    let mut cluster = Cluster::new(LOOPBACK, &[BOTH, BOTH, BOTH, "broker"]);
    let mut seeds: Vec<_> = cluster.controller_ports[..3].iter().map(|port| port.address().to_string()).collect();
    for node in &mut cluster.nodes {
        seeds.rotate_left(1);
        node.unset(VOTERS).set("controller.quorum.bootstrap.servers", seeds.join(","));
    }
    form(cluster, &[4, 2, 3, 1], &[1, 2, 3, 4]).await;
}

#[tokio::test]
async fn with_one_role_each_and_brokers_serve_without_the_controllers() {
    let roles = ["controller", "controller", "controller", "broker", "broker", "broker"];
    let mut cluster = form(Cluster::new(LOOPBACK, &roles), &[4, 1, 5, 2, 3, 6], &[4, 5, 6]).await;
    for controller in &mut cluster.nodes[..3] {
        assert!(controller.stop(Signal::TERM).success());
    }
    assert_works(cluster.nodes[3].address(), &[4, 5, 6]).await;
}
