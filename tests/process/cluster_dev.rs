//! `quoll cluster dev`.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::process::{Child, ExitStatus};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

use crate::client::{Partition, create_replicated_topic, record};
use crate::cluster::{LOOPBACK, PARTITIONS, assert_works, await_brokers, await_settled, partitions};
use crate::node::{Port, quoll, wait_for};

struct Dev {
    home: TempDir,
    /// In a row.
    ports: Vec<Port>,
    process: Option<Child>,
}

impl Dev {
    fn new() -> Self {
        let ports = wait_for("six free ports in a row", || {
            let first = Port::reserve().address().port();
            (0..6).map(|step| Port::at((LOOPBACK, first.checked_add(step)?).into())).collect()
        });
        Self { home: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), ports, process: None }
    }

    fn address(&self, id: usize) -> SocketAddr {
        self.ports[id - 1].address()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home.path().join(name)).unwrap()
    }

    fn spawn(&mut self, options: &str) -> Pid {
        let file = |name| File::create(self.home.path().join(name)).unwrap();
        let mut command = quoll();
        command.args(["cluster", "dev"]).args(options.split_whitespace());
        if !options.contains("--port") {
            command.arg(format!("--port={}", self.address(1).port()));
        }
        command.current_dir(&self.home).stdout(file("out")).stderr(file("log")).process_group(0);
        Pid::from_child(self.process.insert(command.spawn().unwrap()))
    }

    /// Returns its own process, and then each node's.
    fn start(&mut self, options: &str) -> Vec<Pid> {
        let own = self.spawn(options);
        wait_for("the cluster to be ready", || self.read("out").contains("is ready").then_some(()));
        let node = |line: &str| Pid::from_raw(line.split_once("process id ")?.1.parse().unwrap());
        [own].into_iter().chain(self.read("out").lines().filter_map(node)).collect()
    }

    fn wait(&mut self) -> ExitStatus {
        wait_for("the cluster to end", || self.process.as_mut().unwrap().try_wait().unwrap())
    }

    /// Each process that it starts has its working folder.
    fn has_processes(&self) -> bool {
        let home = self.home.path().canonicalize().unwrap();
        let mut processes = fs::read_dir("/proc").unwrap().flatten();
        processes.any(|process| fs::read_link(process.path().join("cwd")).is_ok_and(|folder| folder == home))
    }

    fn assert_fails(&mut self, options: &str, status: i32, complaint: &str) {
        self.spawn(options);
        assert_eq!(self.wait().code(), Some(status), "{options}");
        let log = self.read("log");
        let own: Vec<_> = log.lines().filter(|line| !line.starts_with("node ")).collect();
        assert!(matches!(own[..], [line] if line.starts_with("error: ") && line.contains(complaint)), "{options}");
        assert!(self.read("out").is_empty() && !self.has_processes(), "{options}");
    }
}

impl Drop for Dev {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).ok();
        }
        if std::thread::panicking() {
            eprintln!("The cluster's log:\n{}", self.read("log"));
        }
    }
}

#[tokio::test]
async fn it_outlasts_a_node_stops_on_ctrl_c_and_keeps_its_data() {
    let mut dev = Dev::new();
    let options = "--data kept --override num.partitions=6";
    let processes = dev.start(options);
    let [first, second, third] = [1, 2, 3].map(|id| dev.address(id));
    assert!(dev.read("out").starts_with(&format!("bootstrap.servers={first},{second},{third}\n")));
    assert!((1..=3).all(|id| dev.read("log").contains(&format!("node {id} | "))));
    create_replicated_topic(first, -1, -1).await;
    assert_works(first, &[1, 2, 3]).await;
    assert_eq!(partitions(first).len(), PARTITIONS as usize);

    kill_process(processes[1], Signal::KILL).unwrap();
    wait_for("the news", || dev.read("log").contains("node 1 has ended (signal: 9").then_some(()));
    assert_works(second, &[2, 3]).await;
    kill_process(processes[2], Signal::STOP).unwrap();
    kill_process_group(processes[0], Signal::INT).unwrap();
    assert!(dev.wait().success() && !dev.has_processes());

    let processes = dev.start(options);
    await_settled(first, &[1, 2, 3]);
    assert_eq!(Partition::open(first, 0).await.read_all().await, [record(100, 100), record(100, 100)]);
    kill_process(processes[0], Signal::TERM).unwrap();
    assert!(dev.wait().success() && !dev.has_processes());
    assert_eq!(dev.read("log").matches(" stopped\n").count(), 3);
    assert!(dev.home.path().join("kept/node-3").is_dir());
    dev.assert_fails("--data kept -n 2", 1, "is of a larger cluster");
}

#[tokio::test]
async fn fewer_nodes_keep_fewer_replicas_and_none_outlives_kill_9() {
    let mut dev = Dev::new();
    let processes = dev.start("-n 2");
    await_brokers(dev.address(1), &[1, 2]);
    create_replicated_topic(dev.address(1), 1, -1).await;
    assert_eq!(partitions(dev.address(1))[0].replica_nodes.len(), 2);
    kill_process(processes[0], Signal::KILL).unwrap();
    wait_for("the nodes to end", || (!dev.has_processes()).then_some(()));
}

#[test]
fn it_ends_with_its_last_node() {
    let mut dev = Dev::new();
    kill_process(dev.start("-n 1")[1], Signal::KILL).unwrap();
    assert_eq!(dev.wait().code(), Some(1));
    assert!(dev.read("log").contains("error: all nodes have ended"));
}

#[test]
fn a_node_that_cannot_start_ends_it() {
    let mut dev = Dev::new();
    let _other = TcpListener::bind(dev.address(2)).unwrap();
    dev.assert_fails("", 1, &format!("node 2 did not start: cannot listen on {}", dev.address(2)));
}

#[test]
fn each_mistake_gets_one_line_that_names_it() {
    let mut dev = Dev::new();
    for (options, status, complaint) in [
        ("-n 0", 2, "0 is not in 1..=15"),
        ("-n -1", 2, "-1 is not in 1..=15"),
        ("-n three", 2, "'three' for '--nodes <N>'"),
        ("--port 0", 2, "'0' for '--port <PORT>'"),
        ("--port 65531", 1, "no room for 6 ports"),
        ("--data a,b", 1, "--data \"a,b\""),
        ("--data /dev/null/data", 1, "/dev/null/data"),
        ("--override num.partitions", 1, "--override 1 has no `=`"),
        ("--override Node.ID=7", 1, "cannot set node.id"),
        ("--override num.partitions=many", 1, "num.partitions"),
    ] {
        dev.assert_fails(options, status, complaint);
        assert_eq!(dev.read("log").lines().count(), 1, "{options}");
    }
}

#[test]
fn it_sees_that_nodes_are_ready_whatever_form_their_logs_have() {
    let mut dev = Dev::new();
    dev.start("-n 1 --override quoll.log.format=json --override quoll.log.level=error");
    assert!(dev.read("log").contains("is ready\"}\n"));
}
