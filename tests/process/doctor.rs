//! `quoll doctor` fails for what would stop a node, and only warns of the rest.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use rustix::process::{Resource, Signal};
use serde_json::Value;

use crate::client::first_use;
use crate::node::{Node, limit, quoll};

/// For the node's address and folder, with its home as the machine to tune.
fn doctor(node: &Node, overrides: &[&str]) -> Command {
    let settings = format!("listeners=PLAINTEXT://{}\r\nlog.dirs=data\r\n", node.address());
    fs::write(node.path("server.properties"), settings).unwrap();
    let mut command = quoll();
    command.args(["doctor", "server.properties", "--root", "."]).current_dir(node.path(""));
    command.args(overrides.iter().flat_map(|setting| ["--override", setting]));
    command
}

#[derive(Debug)]
struct Findings(Vec<Value>);

impl Findings {
    fn of(mut command: Command) -> Self {
        let output = command.arg("--json").output().unwrap();
        let findings: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        assert!(findings.iter().all(|it| (it["level"] == "ok") == it["remedy"].is_null()), "{findings:#?}");
        let has_failed = findings.iter().any(|it| it["level"] == "failure");
        assert_eq!(output.status.code(), Some(has_failed.into()), "{findings:#?}");
        Self(findings)
    }

    fn has(&self, level: &str, check: &str, phrase: &str) -> &Self {
        let is_it = |it: &Value| it["level"] == level && it["check"] == check;
        assert!(self.0.iter().any(|it| is_it(it) && it["text"].as_str().unwrap().contains(phrase)), "{self:#?}");
        self
    }

    fn count(&self, field: &str, value: &str) -> usize {
        self.0.iter().filter(|it| it[field] == value).count()
    }

    fn passes(&self) -> &Self {
        assert_eq!(self.count("level", "failure"), 0, "{self:#?}");
        self
    }
}

#[test]
fn a_node_before_its_first_start_while_it_is_down_and_with_another_identity() {
    let mut node = Node::new();
    let findings = Findings::of(doctor(&node, &[]));
    findings.passes().has("ok", "folder", "can be created").has("ok", "listener", &node.address().to_string());
    for check in ["advertised", "O_DIRECT", "file system", "space", "disk", "io_uring", "open files", "tuning"] {
        assert_eq!(findings.count("check", check), 1, "{check}");
    }
    assert_eq!(fs::read_dir(node.path("")).unwrap().count(), 1);

    node.start();
    assert!(node.stop(Signal::TERM).success());
    Findings::of(doctor(&node, &[])).passes().has("ok", "folder", "the data of node 1");
    Findings::of(doctor(&node, &["node.id=7"])).has("failure", "folder", "belongs to node 1, not 7");
    Findings::of(doctor(&node, &["cluster.id=cXVvbGwta2Fma2EtdGVzdA"])).has("failure", "folder", "belongs to cluster");
    fs::write(node.data().join("identity"), "torn").unwrap();
    Findings::of(doctor(&node, &[])).has("failure", "folder", "damaged");
}

#[tokio::test]
async fn a_running_node_is_left_alone() {
    let node = Node::started();
    let findings = Findings::of(doctor(&node, &[]));
    findings.passes().has("warning", "folder", "a node is running").has("ok", "listener", "taken");
    assert_eq!(findings.count("check", "disk"), 0);
    first_use(node.address()).await;
}

#[test]
fn settings_that_would_stop_a_node() {
    let node = Node::new();
    let tls = format!("listeners=SSL://{}", node.address());
    let cases: [(&[&str], _, _); 6] = [
        (&["num.partitions=many"], "settings", "num.partitions"),
        (&["quoll.cpus=1023"], "cpus", "names CPU 1023"),
        (&["log.dirs=server.properties/data"], "folder", "is no folder"),
        (&["quoll.disk.reserve.bytes=1000000000000000000"], "space", "producers are refused"),
        (&["quoll.audit.file=missing/audit.log"], "audit", "missing/audit.log"),
        (&[&tls, "inter.broker.listener.name=SSL", "ssl.keystore.location=gone.pem"], "security", "gone.pem"),
    ];
    for (overrides, check, phrase) in cases {
        Findings::of(doctor(&node, overrides)).has("failure", check, phrase);
    }
}

#[test]
fn a_port_in_use_and_a_folder_of_kafka() {
    let node = Node::new();
    let _other = TcpListener::bind(node.address()).unwrap();
    fs::create_dir(node.data()).unwrap();
    fs::write(node.data().join("meta.properties"), "version=1\n").unwrap();
    Findings::of(doctor(&node, &[])).has("failure", "listener", "in use").has("failure", "folder", "Apache Kafka");
    assert_eq!(fs::read_dir(node.data()).unwrap().count(), 1);
}

#[test]
fn low_limits_stop_only_a_node_that_insists_on_io_uring() {
    let (node, cause) = (Node::new(), "locked-memory limit is too low");
    let with = |runtime| {
        let mut command = doctor(&node, &[runtime, "quoll.cpus=any", "quoll.shards=2"]);
        limit(&mut command, Resource::Memlock, 64 << 10);
        limit(&mut command, Resource::Nofile, 1024);
        Findings::of(command)
    };
    with("quoll.runtime=io_uring").has("failure", "io_uring", cause);
    with("quoll.runtime=auto").passes().has("warning", "io_uring", cause).has("warning", "memlock", "64 KiB");
    with("quoll.runtime=epoll").passes().has("ok", "io_uring", "not needed").has("warning", "open files", "1024");
}

#[test]
fn too_few_files_for_the_shards() {
    let node = Node::new();
    let mut command = doctor(&node, &["quoll.cpus=any", "quoll.shards=8"]);
    limit(&mut command, Resource::Nofile, 64);
    Findings::of(command).has("failure", "open files", "too few for 8 shard(s)");
}

#[test]
fn what_is_only_unwise_gets_a_warning() {
    let node = Node::under(Path::new("/dev/shm"));
    fs::create_dir_all(node.path("proc/sys/vm")).unwrap();
    fs::write(node.path("proc/sys/vm/swappiness"), "60\n").unwrap();
    Findings::of(doctor(&node, &["num.partitons=2", "quoll.memory.bytes=1000000000000000"]))
        .passes()
        .has("warning", "settings", "num.partitons")
        .has("warning", "file system", "in memory")
        .has("warning", "O_DIRECT", "has none")
        .has("warning", "memory", "quoll.memory.bytes")
        .has("warning", "tuning", "untuned: swappiness");
}

#[test]
fn the_text_puts_a_remedy_under_its_finding_and_spells_control_characters_out() {
    let node = Node::new();
    fs::create_dir(node.data()).unwrap();
    fs::write(node.data().join("a\u{1b}[2J\nb"), "").unwrap();
    let output = doctor(&node, &[]).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let lines: Vec<_> = text.lines().skip_while(|line| !line.starts_with("failure  folder")).collect();
    assert!(lines[0].contains(r#"holds "a\u{1b}[2J\nb""#), "{text}");
    assert!(lines[1].contains("remedy:") && lines[1].ends_with("set log.dirs to an empty folder"), "{text}");
    assert_eq!(output.stderr, b"error: 1 finding(s) would stop a node\n");
}
