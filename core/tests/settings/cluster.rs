//! Roles, seeds and listeners, and how they must agree.

use quoll_core::ids::NodeId;
use quoll_core::settings::{Address, Seed};

use crate::{assert_refused, file, listeners};

#[test]
fn addresses_mean_what_they_do_in_kafka() {
    let cases = [
        ("listeners=PLAINTEXT://:0", "PLAINTEXT :0 as box:0"),
        ("listeners=PLAINTEXT://[::1]:1", "PLAINTEXT [::1]:1 as [::1]:1"),
        ("listeners=PLAINTEXT://[fe80::1%eth0]:1", "PLAINTEXT [fe80::1%eth0]:1 as [fe80::1%eth0]:1"),
        ("listeners=PLAINTEXT://[::]:1", "PLAINTEXT [::]:1 as box:1"),
        ("listeners=PLAINTEXT://0.0.0.0:1,\nadvertised.listeners=plaintext://a_b:0", "PLAINTEXT 0.0.0.0:1 as a_b:0"),
    ];
    for (text, expected) in cases {
        assert_eq!(listeners(&file(text).settings()), [expected]);
    }
}

#[test]
fn listeners_share_a_port_only_if_it_is_0_or_across_ip_versions() {
    for (first, second) in [(":0", ":0"), ("127.0.0.1:1", "[::1]:1")] {
        let text = format!("listeners=PLAINTEXT://{first},C://{second}\ncontroller.listener.names=C");
        assert_eq!(file(&text).settings().listeners.len(), 2);
    }
    assert_refused(&[(
        "listeners=PLAINTEXT://127.0.0.1:1,C://127.0.0.2:1\ncontroller.listener.names=C",
        "server.properties:1: listeners gives port 1 to both PLAINTEXT and C",
    )]);
}

#[test]
fn a_node_may_have_one_role() {
    let shared = "controller.listener.names=C\ncontroller.quorum.voters=1@a:1, 2@[::1]:2\n";
    let broker = file(&format!("{shared}process.roles=broker\nnode.id=3\nlisteners=PLAINTEXT://:1")).settings();
    assert!(broker.is_broker && !broker.is_controller);
    assert_eq!(broker.seeds[1], Seed { node: Some(NodeId(2)), address: Address { host: "::1".into(), port: 2 } });

    let controller = file(&format!("{shared}process.roles=controller\nlisteners=C://0.0.0.0:1")).settings();
    assert!(!controller.is_broker && controller.is_controller);
    assert_eq!(listeners(&controller), ["C 0.0.0.0:1 as box:1 for controllers"]);
}

#[test]
fn advertising_without_listening_warns() {
    let notices = file("advertised.listeners=PLAINTEXT://broker:9092").notices();
    assert!(notices[0].starts_with("warning: advertised.listeners is set but listeners is not"), "{notices:?}");
}

#[test]
fn listeners_that_cannot_work_are_refused() {
    assert_refused(&[
        ("listeners=localhost:9092", "must be a list of `NAME://host:port`"),
        ("listeners=PLAINTEXT://:65536", "must be a list of `NAME://host:port`"),
        ("listeners=PLAINTEXT://a:1;B://b:2", "must be a list of `NAME://host:port`"),
        ("listeners=PLAINTEXT://:1,plaintext://:2", "names PLAINTEXT twice"),
        ("listeners=INSIDE://:1", "add INSIDE:PLAINTEXT to listener.security.protocol.map"),
        ("listener.security.protocol.map=PLAINTEXT:TLS", "must be a list of `NAME:PROTOCOL`"),
        ("listener.security.protocol.map=PLAINTEXT:SSL,PLAINTEXT:PLAINTEXT", "names PLAINTEXT twice"),
        ("listeners=PLAINTEXT://0.0.0.0:1", "would advertise PLAINTEXT as 0.0.0.0:1"),
        ("advertised.listeners=PLAINTEXT://0.0.0.0:1", "nobody can connect to"),
        ("advertised.listeners=PLAINTEXT://[::]:1", "nobody can connect to"),
        ("advertised.listeners=OUTSIDE://a:1", "names OUTSIDE, which is not in listeners"),
        ("listeners=A://:1\nlistener.security.protocol.map=A:PLAINTEXT", "set inter.broker.listener.name to A"),
        ("security.inter.broker.protocol=SSL", "is \"SSL\", which is no advertised broker listener"),
        ("security.inter.broker.protocol=PLAINTEXT\ninter.broker.listener.name=PLAINTEXT", "keep one"),
        (
            "listeners=PLAINTEXT://:1,C://:2\ncontroller.listener.names=C\ninter.broker.listener.name=C",
            "set inter.broker.listener.name to PLAINTEXT",
        ),
        (
            "listeners=PLAINTEXT://:1,C://:2\ncontroller.listener.names=C\nadvertised.listeners=C://a:2",
            "advertised.listeners has none for clients",
        ),
    ]);
}

#[test]
fn roles_that_disagree_are_refused() {
    assert_refused(&[
        ("node.id=1\nbroker.id=2", "broker.id is 2, but node.id is 1"),
        ("controller.quorum.voters=a:1", "must be a list of `id@host:port`"),
        ("controller.quorum.bootstrap.servers=1@a:1", "must be a list of `host:port`"),
        ("controller.quorum.voters=1@a:1,1@b:1", "lists node 1 twice"),
        ("controller.quorum.bootstrap.servers=a:1,a:1", "lists a:1 twice"),
        ("controller.quorum.voters=2@a:1", "lacks this controller, node 1"),
        ("controller.quorum.voters=1@a:1", "listeners (not set) has none for the controller quorum"),
        ("process.roles=broker", "no other controller is named"),
        ("process.roles=broker\ncontroller.quorum.voters=1@a:1", "lists this node, 1, which is no controller"),
        ("process.roles=controller", "has PLAINTEXT, but this node is no broker"),
        ("controller.listener.names=C", "lacks C, which is in controller.listener.names"),
        ("controller.listener.names=C\nlisteners=C://:1", "has none for clients"),
        (
            "process.roles=broker\ncontroller.quorum.voters=2@a:1\ncontroller.listener.names=C\n\
             listeners=PLAINTEXT://:1,C://:2",
            "has the controller listener C, but this node is no controller",
        ),
    ]);
}
