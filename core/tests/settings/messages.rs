//! What stops the start, what only warns, and what is never shown.

use crate::{Start, assert_refused, env, file};

#[test]
fn a_bad_value_names_its_place_and_what_is_expected() {
    assert_eq!(
        file("# Topics\n\nnum.partitions=0").error(),
        r#"server.properties:3: num.partitions is "0", but must be a 32-bit integer, at least 1"#
    );
    assert_eq!(
        env("KAFKA_DELETE_TOPIC_ENABLE=yes").error(),
        r#"variable KAFKA_DELETE_TOPIC_ENABLE: delete.topic.enable is "yes", but must be `true` or `false`"#
    );
    let start = Start { overrides: &["node.id=1", "num.partitions"], ..Start::default() };
    assert_eq!(start.error(), "--override #2: has no `=`; write name=value");
    assert_refused(&[
        ("node.id=", "node.id is \"\""),
        ("log.dirs=\"/data\"", "log.dirs is in quotes"),
        ("node.id=2147483648", "32-bit integer"),
        ("node.id=1 # first", "node.id is \"1 # first\""),
        ("log.retention.hours=7d", "log.retention.hours is \"7d\""),
        ("quoll.memory.bytes=512", "at least 16777216"),
        ("quoll.cpus=3-1", "such as `0-3,8`"),
        ("quoll.cpus=0-2,2", "distinct CPU numbers"),
        ("quoll.cpus=0-99999999999", "below 1024"),
        ("quoll.cpus=0\nquoll.shards=2", "quoll.shards is 2, but quoll.cpus lists only 1"),
        ("log.cleaner.min.compaction.lag.ms=2\nlog.cleaner.max.compaction.lag.ms=1", "is above"),
        ("group.consumer.session.timeout.ms=10000", "must be from group.consumer.min.session.timeout.ms (45000) to"),
        ("group.consumer.heartbeat.interval.ms=45000\ngroup.consumer.max.heartbeat.interval.ms=45000", "be below"),
        ("group.consumer.assignors=range,com.example.Mine", "must list uniform, range or both"),
    ]);
}

#[test]
fn what_is_unsafe_to_ignore_stops_the_start() {
    assert_refused(&[
        ("create.topic.policy.class.name=com.example.Policy", "cannot run Java plug-ins"),
        ("log.dirs=/a,/b,/a/", "log.dirs lists \"/a/\" twice"),
        ("log.dirs=/a/b,/a", "log.dirs puts \"/a/b\" inside \"/a\""),
        ("log.dirs=/a\nmetadata.log.dir=/a/b", "metadata.log.dir puts \"/a/b\" inside \"/a\""),
        ("zookeeper.connect=zk:2181", "set process.roles and controller.quorum.voters"),
    ]);
}

#[test]
fn an_unknown_setting_warns_with_the_nearest_name() {
    assert_eq!(
        file("num.partitons=3\nretention.ms=1").notices(),
        [
            r#"warning: server.properties:1: ignored unknown setting "num.partitons"; did you mean num.partitions?"#,
            "warning: server.properties:2: ignored retention.ms, a topic's setting; did you mean log.retention.ms?",
        ]
    );
    assert_eq!(
        env("KAFKA_CREATE_TOPICS=a:1:1").notices(),
        ["warning: variable KAFKA_CREATE_TOPICS: ignored an unknown setting"]
    );
}

#[test]
fn secrets_are_never_shown() {
    let starts = [
        file("ssl.key.password=hunter2\nssl.pasword=hunter2\nsasl.jaas.config=Module password=\"hunter2\";"),
        file("ssl.keystore.key=-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANhunter2BgkqhkiG9w0"),
        file("num.partitions=3\\\nssl.key.password=hunter2"),
        file("listener.name.plaintext.plain.sasl.jaas.config=hunter2\nquoll.add.scram=${hunter2}"),
        file("zookeeper.connect=me:hunter2@zk:2181"),
        env("KAFKA_CLIENT_PASSWORDS=hunter2\nKAFKA_SSL_KEYSTORE_PASSWORD=hunter2"),
        Start { env: "TOKEN=hunter2", ..file("node.id=${env:TOKEN}") },
        Start { overrides: &["ssl.key.password:hunter2"], ..Start::default() },
    ];
    for start in starts {
        let shown = format!("{:?}", start.load());
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn a_message_is_one_line_of_plain_text() {
    assert_refused(&[(r"node.id=1\n\u001b[2J", r#""1\n\u{1b}[2J""#)]);
    assert!(file(r"share.a\n\u001bb=1").notices()[0].ends_with(r"share.a\n\u{1b}b"));
    assert!(file(&format!("node.id={}", "9".repeat(10_000))).error().len() < 300);
}

#[test]
fn limits_for_addresses_are_read_as_kafka_writes_them() {
    let given = "max.connections.per.ip=0\nmax.connections.per.ip.overrides=box:100, 10.0.0.1 : 2,[::1]:3,fe80::2:4";
    let limits = file(given).settings().connections_per_address;
    let expected = [("box", 100), ("10.0.0.1", 2), ("::1", 3), ("fe80::2", 4)];
    assert_eq!((limits.usual, limits.overrides), (0, expected.map(|(host, count)| (host.to_owned(), count)).into()));
    assert_refused(&[
        ("max.connections.per.ip=0", "lets nobody in"),
        ("max.connections.per.ip.overrides=box", "must be a list of `host:count`"),
        ("max.connections.per.ip.overrides=box:-1", "must be a list of `host:count`"),
    ]);
}
