//! The values on `/metrics`, and that the manual lists them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use rustix::process::Signal;

use crate::client::{Partition, create_topic, record};
use crate::cluster::{BOTH, Cluster, LOOPBACK, PARTITIONS, await_brokers, await_settled, first_use, partitions};
use crate::http::{ANY_PORT, LISTENER, address_of, get};
use crate::node::{Node, wait_for};
use crate::shell::Shell;

const LAG: &str = "quoll_consumer_lag_records";

struct Page {
    text: String,
    /// By name and labels, as they are written.
    samples: BTreeMap<String, f64>,
}

impl Page {
    fn of(node: &Node) -> Self {
        let ((status, text), mut samples) = (get(address_of(node), "/metrics"), BTreeMap::new());
        assert_eq!(status, 200, "{text}");
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').unwrap();
            assert_eq!(samples.insert(series.to_owned(), value.parse().unwrap()), None, "{series} is there twice");
        }
        Self { text, samples }
    }

    fn value(&self, series: &str) -> u64 {
        *self.samples.get(series).unwrap_or_else(|| panic!("{series} is not in\n{}", self.text)) as u64
    }

    fn of_orders(&self, name: &str) -> u64 {
        self.value(&format!("quoll_topic_{name}_total{{topic=\"orders\"}}"))
    }

    /// By their labels.
    fn lags(&self) -> Vec<(String, u64)> {
        self.samples.iter().filter_map(|(series, lag)| Some((series.strip_prefix(LAG)?.into(), *lag as u64))).collect()
    }
}

fn lag(group: &str, topic: &str, records: u64) -> (String, u64) {
    (format!("{{group=\"{group}\",topic=\"{topic}\"}}"), records)
}

fn monitored() -> (Node, Shell) {
    let mut node = Node::new();
    node.set(LISTENER, ANY_PORT).set("offsets.topic.num.partitions", 2).set("quoll.memory.bytes", 1 << 28).start();
    let shell = Shell::new(node.address());
    (node, shell)
}

#[test]
fn the_manual_lists_just_the_metrics_that_a_node_has_with_their_types_and_labels() {
    let (node, shell) = monitored();
    shell.text("topic create orders");
    shell.text("group reset billing -t orders --to earliest");
    let page = Page::of(&node);
    let describe = |line: &str| {
        let (name, kind) = line.strip_prefix("# TYPE ")?.split_once(' ')?;
        let counted = if kind == "histogram" { format!("{name}_count") } else { name.to_owned() };
        let mut all = page.samples.keys().filter_map(|series| series.strip_prefix(&counted));
        let labels = all.find(|rest| rest.is_empty() || rest.starts_with('{')).expect(name);
        let labels = labels.split(['{', ',']).filter_map(|pair| Some(format!("`{}`", pair.split_once('=')?.0)));
        Some([format!("`{name}`"), kind.to_owned(), Vec::from_iter(labels).join(", ")])
    };
    let live = BTreeSet::from_iter(page.text.lines().filter_map(describe));

    let manual = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/monitoring.md")).unwrap();
    let rows = manual.lines().filter(|line| line.starts_with("| `quoll_") || line.starts_with("| `process_"));
    let cells = |row: &str| [1, 2, 3].map(|column| row.split('|').nth(column).unwrap().trim().to_owned());
    assert_eq!(BTreeSet::from_iter(rows.map(cells)), live);
}

#[tokio::test]
async fn what_every_shard_writes_and_reads_is_counted_once() {
    let (node, _) = monitored();
    create_topic(node.address(), 4).await;
    let idle = Page::of(&node);
    assert_eq!([idle.of_orders("produced_records"), idle.of_orders("fetched_bytes")], [0, 0]);
    for index in 0..4 {
        let partition = Partition::open(node.address(), index).await;
        for number in 0..5 {
            partition.write(&record(number, 1000)).await.unwrap();
        }
        assert!(partition.write(&record(0, 2 << 20)).await.is_err());
        assert_eq!([partition.read_all().await.len(), partition.read_all().await.len()], [5, 5]);
        // This one reads, waits for more in vain, and reads again.
        assert_eq!(partition.0.fetch_records(0, 1 << 20..2 << 20, 1).await.unwrap().0.len(), 5);
    }

    let page = Page::of(&node);
    assert_eq!([page.of_orders("produced_records"), page.of_orders("fetched_records")], [20, 60]);
    assert!((20 * 1061..20 * 1100).contains(&page.of_orders("produced_bytes")), "{}", page.text);
    assert_eq!(page.of_orders("fetched_bytes"), 3 * page.of_orders("produced_bytes"));
    for (series, value) in [
        (r#"quoll_request_duration_seconds_count{api="Produce"}"#, 24),
        (r#"quoll_request_duration_seconds_bucket{api="Fetch",le="+Inf"}"#, 12),
        (concat!("quoll_build_info{version=\"", env!("CARGO_PKG_VERSION"), "\"}"), 1),
        ("quoll_ready", 1),
        ("quoll_replicas", 4),
        ("quoll_partitions_led", 4),
        ("quoll_cache_hits_total", 16),
        ("quoll_cache_misses_total", 0),
        ("quoll_memory_budget_bytes", 1 << 28),
    ] {
        assert_eq!(page.value(series), value, "{series}");
    }
    assert!(page.samples[r#"quoll_request_duration_seconds_sum{api="Produce"}"#] > 0.0);
    let flushes = "quoll_journal_flush_duration_seconds_count";
    assert!(page.value(flushes) >= idle.value(flushes) + 20);
    assert!((1 << 20..1 << 30).contains(&page.value("process_resident_memory_bytes")));
    let disk = rustix::fs::statvfs(node.data()).unwrap();
    let [size, free] =
        ["size", "free"].map(|it| page.value(&format!("quoll_disk_{it}_bytes{{dir={:?}}}", node.data())));
    assert!(size == disk.f_blocks * disk.f_frsize && (1..size).contains(&free), "{free} of {size}");
}

#[tokio::test]
async fn a_read_from_disk_is_a_miss_and_the_same_read_again_a_hit() {
    let mut node = Node::new();
    node.set(LISTENER, ANY_PORT).set("quoll.memory.bytes", 64 << 20).start();
    create_topic(node.address(), 1).await;
    let partition = Partition::open(node.address(), 0).await;
    // Far more than stays in memory.
    for number in 0..20 {
        partition.write(&record(number, 300_000)).await.unwrap();
    }
    for expected in [[0, 1], [1, 1]] {
        assert_eq!(partition.0.fetch_records(0, 0..2, 0).await.unwrap().0.len(), 1);
        let page = Page::of(&node);
        assert_eq!([page.value("quoll_cache_hits_total"), page.value("quoll_cache_misses_total")], expected);
    }
}

#[test]
fn lag_follows_writes_and_commits_and_leaves_with_its_group_or_topic() {
    let (node, shell) = monitored();
    for topic in ["orders", "refunds"] {
        shell.text(&format!("topic create {topic} -p 2"));
        shell.feed(&format!("topic produce {topic} -p 0"), b"1\n2\n3\n");
        shell.feed(&format!("topic produce {topic} -p 1"), b"4\n5\n");
    }
    shell.text("group reset a -t orders -t refunds:1 --to earliest");
    shell.text("group reset c -t orders --to latest");
    assert_eq!(Page::of(&node).lags(), [lag("a", "orders", 5), lag("a", "refunds", 2), lag("c", "orders", 0)]);
    shell.feed("topic produce orders", b"6\n");
    shell.text("group reset a -t orders --shift 2");
    assert_eq!(Page::of(&node).lags(), [lag("a", "orders", 2), lag("a", "refunds", 2), lag("c", "orders", 1)]);

    shell.text("group delete c --yes");
    shell.text("topic delete refunds --yes");
    let page = Page::of(&node);
    assert!(page.lags() == [lag("a", "orders", 2)] && !page.text.contains("refunds"), "{}", page.text);
    assert_eq!(page.of_orders("produced_records"), 6);
    shell.text("topic delete orders --yes");
    shell.text("topic create orders");
    let page = Page::of(&node);
    assert_eq!((page.lags(), page.of_orders("produced_records")), (Vec::new(), 0));
}

#[test]
fn names_of_groups_neither_break_the_page_nor_steer_a_terminal() {
    let (node, shell) = monitored();
    shell.text("topic create orders");
    for group in ["a\"}\\\nquoll_ready", "b\x1b[2J\r", "b\u{fffd}001b[2J\r", "注文"] {
        shell.text(&format!("group reset {group} -t orders --to earliest"));
    }
    let shown = [r#"a\"}\\\nquoll_ready"#, "b\u{fffd}001b[2J\u{fffd}000d", "b\u{fffd}fffd001b[2J\u{fffd}000d", "注文"];
    assert_eq!(Page::of(&node).lags(), shown.map(|group| lag(group, "orders", 0)));
}

fn await_totals(nodes: &[Node], totals: &[(&str, u64)], lags: &[(String, u64)]) {
    wait_for(&format!("the nodes to report {totals:?} and {lags:?}"), || {
        let pages = Vec::from_iter(nodes.iter().map(Page::of));
        let mut found = Vec::from_iter(pages.iter().flat_map(Page::lags));
        found.sort();
        let adds_up = |(name, total): &(&str, u64)| pages.iter().map(|page| page.value(name)).sum::<u64>() == *total;
        (totals.iter().all(adds_up) && found == lags).then_some(())
    });
}

#[tokio::test]
async fn three_nodes_report_each_lag_once_and_tell_when_one_is_down() {
    let mut cluster = Cluster::new(LOOPBACK, &[BOTH; 3]);
    cluster.nodes.iter_mut().for_each(|node| _ = node.set(LISTENER, ANY_PORT).set("offsets.topic.num.partitions", 3));
    cluster.start();
    let (address, orders) = (cluster.nodes[0].address(), PARTITIONS as u64);
    let shell = Shell::new(address);
    first_use(address, &[1, 2, 3]).await;
    // One for each coordinator.
    let groups = ["a", "b", "c"];
    groups.iter().for_each(|group| _ = shell.text(&format!("group reset {group} -t orders --to earliest")));
    await_settled(address, &[1, 2, 3]);
    shell.text("topic create single -p 3 -r 1");
    let (replicated, all) = (orders + 3, orders + 6);
    assert_eq!(partitions(address).len() as u64, all);
    let healthy = [
        ("quoll_replicas", 3 * replicated + 3),
        ("quoll_partitions_led", all),
        ("quoll_partitions_under_replicated", 0),
        ("quoll_partitions_leaderless", 0),
        ("quoll_nodes", 3 * 3),
        ("quoll_nodes_live", 3 * 3),
        ("quoll_controller_has_leader", 3),
    ];
    await_totals(&cluster.nodes, &healthy, &groups.map(|group| lag(group, "orders", orders)));
    let produced = cluster.nodes.iter().map(|node| Page::of(node).of_orders("produced_records"));
    assert_eq!(produced.sum::<u64>(), orders);

    cluster.nodes[2].stop(Signal::KILL);
    await_brokers(address, &[1, 2]);
    shell.feed("topic produce orders", b"more\n");
    let lags = groups.map(|group| lag(group, "orders", orders + 1));
    let one_down = [
        ("quoll_partitions_led", all - 1),
        ("quoll_partitions_under_replicated", replicated),
        ("quoll_partitions_leaderless", 2),
        ("quoll_nodes", 2 * 3),
        ("quoll_nodes_live", 2 * 2),
        ("quoll_controller_has_leader", 2),
    ];
    await_totals(&cluster.nodes[..2], &one_down, &lags);

    cluster.nodes[1].stop(Signal::KILL);
    let alone = [("quoll_partitions_leaderless", all - 1), ("quoll_nodes_live", 1), ("quoll_controller_has_leader", 0)];
    await_totals(&cluster.nodes[..1], &alone, &[]);
    cluster.nodes[1..].iter_mut().for_each(Node::start);
    await_totals(&cluster.nodes, &healthy, &lags);
}
