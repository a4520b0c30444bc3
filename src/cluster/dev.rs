//! `quoll cluster dev`: runs a cluster on loopback, with a process for each node, until it is told to stop.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, ChildStderr, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{env, process, thread};

use anyhow::{Context, Result, bail, ensure};
use clap::value_parser;
use quoll_io::host;
use rustix::process::{Pid, Signal, getpid, getppid, kill_process, set_parent_process_death_signal};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::start::READY;

const LEAST_MEMORY_BYTES: u64 = 16 << 20;
/// For the nodes' last lines, which a reader that is stuck never takes.
const LAST_LINES_TIMEOUT: Duration = Duration::from_secs(1);
/// These differ from node to node, or hold the cluster together.
const OWN_SETTINGS: &[&str] = &[
    "node.id",
    "broker.id",
    "process.roles",
    "listeners",
    "advertised.listeners",
    "controller.listener.names",
    "controller.quorum.voters",
    "controller.quorum.bootstrap.servers",
    "log.dir",
    "log.dirs",
];

#[derive(clap::Args)]
pub(crate) struct Dev {
    /// How many nodes to run
    #[arg(short, long, value_name = "N", default_value_t = 3, allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(u16).range(1..=15))]
    nodes: u16,
    /// The first node's port. The other nodes take the next ports, and their controllers the N after those
    #[arg(short, long, default_value_t = 9092, allow_negative_numbers = true)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    port: u16,
    /// Where the nodes keep their data, also between runs
    #[arg(long, value_name = "FOLDER", default_value = "quoll-cluster-data")]
    data: PathBuf,
    /// A setting for every node
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

/// A node sends at most two.
enum Event {
    Ready,
    Ended { id: u16, reason: Option<String> },
    Stop,
}

pub(super) fn run(dev: &Dev) -> Result<()> {
    dev.check()?;
    let (sender, events) = mpsc::channel();
    let mut signals = Signals::new([SIGINT, SIGTERM]).context("cannot handle signals")?;
    let stop = sender.clone();
    thread::Builder::new().spawn(move || signals.forever().next().map(|_| stop.send(Event::Stop)))?;

    let mut nodes = Vec::new();
    let started = (1..=dev.nodes).try_for_each(|id| dev.start(id, sender.clone()).map(|node| nodes.push(node)));
    let outcome = started.context("cannot start a node").and_then(|()| watch(dev, &mut nodes, &events));
    let running = stop_all(&mut nodes);
    let deadline = Instant::now() + LAST_LINES_TIMEOUT;
    let last_events =
        std::iter::from_fn(|| events.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok());
    last_events.filter(|event| matches!(event, Event::Ended { .. })).take(running).for_each(drop);
    outcome
}

impl Dev {
    fn check(&self) -> Result<()> {
        let (first, count) = (self.port, 2 * self.nodes);
        ensure!(first.checked_add(count - 1).is_some(), "--port {first} leaves no room for {count} ports; lower it");
        let is_plain = |folder: &str| !folder.contains(',') && !folder.contains("${");
        ensure!(
            self.data.to_str().is_some_and(is_plain),
            "--data {:?} cannot be part of log.dirs; choose a UTF-8 name without `,` and `${{`",
            self.data
        );
        let one_more = self.data.join(format!("node-{}", self.nodes + 1));
        ensure!(!one_more.exists(), "{one_more:?} is of a larger cluster; raise --nodes, or choose another --data");
        for (position, setting) in (1..).zip(&self.overrides) {
            let name =
                name_of(setting).with_context(|| format!("--override {position} has no `=`; write KEY=VALUE"))?;
            ensure!(
                !OWN_SETTINGS.contains(&name.as_str()),
                "--override cannot set {name} for every node; use --nodes, --port and --data, or `quoll start`"
            );
        }
        Ok(())
    }

    fn address(&self, id: u16) -> String {
        format!("127.0.0.1:{}", self.port + (id - 1))
    }

    /// The user's come first, so that an error counts them as the user does.
    fn settings(&self, id: u16) -> Vec<String> {
        let controller = |id| self.address(self.nodes + id);
        let voters: Vec<_> = (1..=self.nodes).map(|id| format!("{id}@{}", controller(id))).collect();
        let listeners = format!("PLAINTEXT://{},CONTROLLER://{}", self.address(id), controller(id));
        let memory_bytes = (host::memory_bytes() / 4 / u64::from(self.nodes)).max(LEAST_MEMORY_BYTES);
        let ours = [
            format!("node.id={id}"),
            "process.roles=broker,controller".into(),
            format!("listeners={listeners}"),
            format!("advertised.listeners={listeners}"),
            "controller.listener.names=CONTROLLER".into(),
            format!("controller.quorum.voters={}", voters.join(",")),
            // With `./`, a space at the start of the folder's name is not trimmed.
            format!("log.dirs={}", PathBuf::from(".").join(&self.data).join(format!("node-{id}")).display()),
            format!("default.replication.factor={}", self.nodes.min(3)),
            "quoll.cpus=any".into(),
            format!("quoll.shards={}", (host::usable_cores() / usize::from(self.nodes)).max(1)),
            format!("quoll.memory.bytes={memory_bytes}"),
        ];
        let is_unset = |ours: &String| self.overrides.iter().all(|theirs| name_of(theirs) != name_of(ours));
        self.overrides.iter().cloned().chain(ours.into_iter().filter(is_unset)).collect()
    }

    /// Must run on the main thread, since the node is killed when the thread that started it ends.
    fn start(&self, id: u16, events: Sender<Event>) -> io::Result<Child> {
        let parent = getpid();
        let die_with_parent = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            if getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
        };
        let mut command = process::Command::new(env::current_exe()?);
        command.arg("start").args(self.settings(id).iter().map(|setting| format!("--override={setting}")));
        // In a group of its own, a node cannot end by Ctrl-C before this process has heard of it.
        command.stdin(Stdio::null()).stderr(Stdio::piped()).process_group(0);
        // SAFETY: the closure makes two system calls, and neither allocates nor locks.
        let mut node = unsafe { command.pre_exec(die_with_parent) }.spawn()?;
        let log = node.stderr.take().expect("it is piped");
        thread::Builder::new().spawn(move || relay(id, log, &events))?;
        Ok(node)
    }
}

fn name_of(setting: &str) -> Option<String> {
    Some(setting.split_once('=')?.0.trim().to_ascii_lowercase())
}

fn relay(id: u16, log: ChildStderr, events: &Sender<Event>) {
    let mut reason = None;
    for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        if let Some(error) = line.strip_prefix("error: ") {
            reason = Some(error.to_owned());
            continue;
        }
        say(&format!("node {id} | {line}"));
        // A line of JSON ends with its message too.
        if line.trim_end_matches(['"', '}']).ends_with(READY) {
            events.send(Event::Ready).ok();
        }
    }
    events.send(Event::Ended { id, reason }).ok();
}

/// The cluster goes on when nobody reads its log any more.
fn say(line: &str) {
    io::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}

/// Returns when the cluster is to stop.
fn watch(dev: &Dev, nodes: &mut [Child], events: &Receiver<Event>) -> Result<()> {
    let (mut starting, mut running) = (nodes.len(), nodes.len());
    loop {
        match events.recv()? {
            Event::Stop => return Ok(()),
            Event::Ready if starting == 1 => {
                starting = 0;
                introduce(dev, nodes).context("cannot print the cluster's addresses")?;
            }
            Event::Ready => starting = starting.saturating_sub(1),
            Event::Ended { id, reason } => {
                let status = nodes[usize::from(id) - 1].wait()?;
                let reason = reason.unwrap_or_else(|| status.to_string());
                ensure!(starting == 0, "node {id} did not start: {reason}");
                running -= 1;
                if running == 0 {
                    bail!("all nodes have ended, and node {id} last: {reason}");
                }
                say(&format!("node {id} has ended ({reason}); {running} still running"));
            }
        }
    }
}

fn introduce(dev: &Dev, nodes: &[Child]) -> io::Result<()> {
    let addresses: Vec<_> = (1..=dev.nodes).map(|id| dev.address(id)).collect();
    let mut text = format!("bootstrap.servers={}\n", addresses.join(","));
    for (id, node) in (1..).zip(nodes) {
        text += &format!("node {id} is on {} with process id {}\n", dev.address(id), node.id());
    }
    text += "The cluster is ready. Kill a node to watch the others take over, or press Ctrl-C to stop all.\n";
    io::stdout().write_all(text.as_bytes())
}

/// Returns how many were still running. A node that cannot stop in good order ends itself.
fn stop_all(nodes: &mut [Child]) -> usize {
    let mut running: Vec<_> =
        nodes.iter_mut().filter_map(|node| matches!(node.try_wait(), Ok(None)).then_some(node)).collect();
    for node in &running {
        // The user may have frozen it.
        for signal in [Signal::TERM, Signal::CONT] {
            kill_process(Pid::from_child(node), signal).ok();
        }
    }
    running.iter_mut().filter_map(|node| node.wait().ok()).count()
}
