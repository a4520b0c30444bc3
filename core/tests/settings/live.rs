//! What clients set on running nodes, and how a node describes itself.

use quoll_core::settings::{Described, Live, Overrides, Source};

use crate::file;
use crate::topics::overrides;

fn find(described: Vec<Described>, name: &str) -> Described {
    described.into_iter().find(|setting| setting.name == name).unwrap()
}

#[test]
fn the_topic_beats_the_node_then_the_cluster_then_the_start() {
    let started = file("message.max.bytes=4").settings();
    let live = |node, cluster| {
        let of = |value| overrides(&[("message.max.bytes", value)]);
        started.with_live(Live { node: of(node), cluster: of(cluster) })
    };
    let (both, none) = (live(" 2", "3"), Overrides::new());
    assert_eq!(both.topic(&none).max_message_bytes, 2);
    assert_eq!(live("from a newer release", "3").topic(&none).max_message_bytes, 3);
    assert_eq!(both.with_live(Live::default()), started);

    let own = find(both.describe_topic(&overrides(&[("max.message.bytes", "+1")])), "max.message.bytes");
    let synonyms: Vec<_> = own.synonyms.iter().map(|synonym| (synonym.value.trim(), synonym.source as i8)).collect();
    assert_eq!(synonyms, [("1", 1), ("2", 2), ("3", 3), ("4", 4), ("1048588", 5)]);
    assert_eq!(find(both.describe_node(), "message.max.bytes").source, Source::Node);
    assert_eq!(Vec::from_iter(both.describe_cluster().into_iter().map(|setting| setting.value.unwrap())), ["3"]);
}

#[test]
fn a_node_shows_what_is_in_effect_and_no_secret() {
    let settings = file("broker.id=7 \n log.retention.minutes=3 \n log.dir= \n ssl.key.password=hunter2").settings();
    for (name, value, source, is_read_only) in [
        ("node.id", Some("7"), Source::Start, true),
        ("log.dir", Some("./quoll-data"), Source::Default, true),
        ("log.retention.ms", None, Source::Default, false),
        ("log.retention.minutes", Some("3"), Source::Start, true),
        ("log.retention.hours", Some("168"), Source::Default, true),
    ] {
        let found = find(settings.describe_node(), name);
        assert_eq!((found.value.as_deref(), found.source, found.is_read_only), (value, source, is_read_only), "{name}");
    }
    assert!(!format!("{:?}", settings.describe_node()).contains("hunter2"));
}
