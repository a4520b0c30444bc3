//! Nodes that belong together, and what they say of each other.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream};

use quoll_wire::client::{decode_response, encode_request};
use quoll_wire::messages::metadata_response::MetadataResponsePartition;
use quoll_wire::messages::{MetadataRequest, MetadataResponse};

use crate::client::{Partition, create_replicated_topic};
use crate::node::{Node, PATIENCE, Port, wait_for};

pub(crate) const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
pub(crate) const BOTH: &str = "broker,controller";
pub(crate) const VOTERS: &str = "controller.quorum.voters";
pub(crate) const PARTITIONS: i32 = 6;

pub(crate) struct Cluster {
    /// Node 1 is first. It has one shard, the next two, and the third three.
    pub(crate) nodes: Vec<Node>,
    pub(crate) controller_ports: Vec<Port>,
}

impl Cluster {
    /// Not started yet, with a node for each of `roles`.
    pub(crate) fn new(host: IpAddr, roles: &[&str]) -> Self {
        let controller_ports = roles.iter().map(|_| Port::reserve_on(host)).collect();
        let mut cluster = Self { nodes: Vec::new(), controller_ports };
        let controllers: Vec<_> = (1..).zip(roles).filter(|(_, roles)| roles.contains("controller")).collect();
        let voters = cluster.voters(controllers.iter().map(|(id, _)| *id));
        for (index, roles) in roles.iter().enumerate() {
            let mut node = Node::on(host);
            let listener = |role| match role {
                "broker" => format!("PLAINTEXT://{}", node.address()),
                _ => format!("CONTROLLER://{}", cluster.controller_ports[index].address()),
            };
            let listeners: Vec<_> = roles.split(',').map(listener).collect();
            node.set("node.id", index + 1).set("process.roles", roles).set("quoll.shards", index % 3 + 1);
            node.set("listeners", listeners.join(",")).set("controller.listener.names", "CONTROLLER");
            node.set(VOTERS, &voters);
            cluster.nodes.push(node);
        }
        cluster
    }

    /// Three nodes with both roles, and a topic that works.
    pub(crate) async fn in_use() -> Self {
        let mut cluster = Self::new(LOOPBACK, &[BOTH; 3]);
        cluster.start();
        first_use(cluster.nodes[0].address(), &[1, 2, 3]).await;
        cluster
    }

    pub(crate) fn voters(&self, ids: impl IntoIterator<Item = usize>) -> String {
        let voter = |id: usize| format!("{id}@{}", self.controller_ports[id - 1].address());
        ids.into_iter().map(voter).collect::<Vec<_>>().join(",")
    }

    pub(crate) fn start(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.spawn(|_| {}));
        self.nodes.iter_mut().for_each(Node::await_ready);
    }
}

/// Without its length.
pub(crate) fn read_frame(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame).map(|()| frame)
}

/// rskafka shows neither leaders nor replicas.
pub(crate) fn metadata(address: SocketAddr) -> MetadataResponse {
    const VERSION: i16 = 12;
    let mut stream = TcpStream::connect(address).unwrap();
    stream
        .write_all(&encode_request(1, "test", VERSION, &MetadataRequest::default().with_topics(None)).unwrap())
        .unwrap();
    decode_response::<MetadataRequest>(VERSION, read_frame(&stream).unwrap().into()).unwrap().1
}

pub(crate) fn partitions(address: SocketAddr) -> Vec<MetadataResponsePartition> {
    metadata(address).topics.into_iter().flat_map(|topic| topic.partitions).collect()
}

pub(crate) fn await_brokers(address: SocketAddr, ids: &[i32]) {
    let listed = || metadata(address).brokers.iter().map(|broker| broker.node_id.0).collect::<Vec<_>>();
    wait_for(&format!("{address} to list brokers {ids:?}"), || (listed() == ids).then_some(()));
}

/// Waits until each partition has just these nodes in sync, and each of them leads some.
pub(crate) fn await_shared_by(address: SocketAddr, ids: &[i32]) {
    let ids: BTreeSet<_> = ids.iter().copied().collect();
    wait_for(&format!("nodes {ids:?} to share the partitions"), || {
        let partitions = partitions(address);
        let leaders: BTreeSet<_> = partitions.iter().map(|partition| partition.leader_id.0).collect();
        let mut in_sync = partitions.iter().map(|partition| partition.isr_nodes.iter().map(|node| node.0).collect());
        (leaders == ids && in_sync.all(|nodes: BTreeSet<_>| nodes == ids)).then_some(())
    });
}

/// Creates the topic with a replica on each of these brokers, and sees that it works.
pub(crate) async fn first_use(address: SocketAddr, ids: &[i32]) {
    await_brokers(address, ids);
    create_replicated_topic(address, PARTITIONS, ids.len() as i16).await;
    assert_works(address, ids).await;
}

pub(crate) async fn assert_works(address: SocketAddr, ids: &[i32]) {
    await_settled(address, ids);
    for index in 0..PARTITIONS {
        Partition::open(address, index).await.assert_round_trip(100).await;
    }
}

/// Waits until no leader is going to move, and all brokers know it, since the client tries nothing twice.
pub(crate) fn await_settled(address: SocketAddr, ids: &[i32]) {
    await_brokers(address, ids);
    for broker in metadata(address).brokers {
        let address = (broker.host.parse::<IpAddr>().unwrap(), broker.port as u16).into();
        await_shared_by(address, ids);
        let is_home = |partition: &MetadataResponsePartition| {
            partition.leader_id == partition.replica_nodes[0] || !ids.contains(&partition.replica_nodes[0].0)
        };
        wait_for("the preferred leaders", || partitions(address).iter().all(is_home).then_some(()));
    }
}
