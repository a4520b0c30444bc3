//! Files, variables, overrides and config providers.

use std::path::Path;
use std::time::Duration;

use quoll_core::ids::NodeId;
use quoll_core::settings::{Cpus, Settings};

use crate::{SERVER_PROPERTIES, Start, assert_refused, env, file, listeners};

#[test]
fn no_settings_give_one_node_on_loopback() {
    let settings = Settings::from_pairs(&[]).unwrap();
    assert_eq!((settings.node_id, settings.is_broker, settings.is_controller), (NodeId(1), true, true));
    assert_eq!(listeners(&settings), ["PLAINTEXT 127.0.0.1:9092 as 127.0.0.1:9092"]);
    assert_eq!(settings.data_dirs, [Path::new("./quoll-data")]);
    assert_eq!((settings.seeds.len(), settings.cluster_id, settings.rack), (0, None, None));
    assert_eq!((settings.num_partitions, settings.default_replication_factor), (1, 1));
    assert!(settings.auto_create_topics && settings.delete_topic_enable);
    assert_eq!((settings.socket_request_max_bytes, settings.fetch_max_bytes), (100 << 20, 55 << 20));
    assert_eq!((settings.connections_max_idle, settings.fetch_session_slots), (Duration::from_secs(600), 1000));
    assert_eq!((settings.shards, settings.cpus, settings.memory_bytes), (None, Cpus::Allowed, None));
    assert!(file("").notices().is_empty());
}

#[test]
fn each_setting_reaches_its_field() {
    let settings = file(
        "broker.id=7 \n broker.rack=zürich-1 \n log.dir=/data \n num.partitions=12 \n default.replication.factor=3
         delete.topic.enable=false \n socket.request.max.bytes=4096
         connections.max.idle.ms=1500 \n max.connections=9 \n fetch.max.bytes=2048 \n producer.id.expiration.ms=77
         max.incremental.fetch.session.cache.slots=5 \n quoll.shards=2 \n quoll.cpus=8, 0-2
         quoll.memory.bytes=8589934592",
    )
    .settings();
    assert_eq!((settings.node_id, settings.rack.as_deref()), (NodeId(7), Some("zürich-1")));
    assert_eq!(settings.data_dirs, [Path::new("/data")]);
    assert_eq!((settings.num_partitions, settings.default_replication_factor), (12, 3));
    assert!(settings.auto_create_topics && !settings.delete_topic_enable);
    assert_eq!((settings.socket_request_max_bytes, settings.fetch_max_bytes), (4096, 2048));
    assert_eq!((settings.connections_max_idle, settings.max_connections), (Duration::from_millis(1500), 9));
    assert_eq!((settings.producer_id_expiration_ms, settings.fetch_session_slots), (77, 5));
    assert_eq!((settings.shards, settings.memory_bytes), (Some(2), Some(8 << 30)));
    assert_eq!(settings.cpus, Cpus::List(vec![8, 0, 1, 2]));
    assert_eq!(file("quoll.cpus=Any").settings().cpus, Cpus::Any);
}

#[test]
fn no_idle_limit_is_a_century() {
    for text in ["connections.max.idle.ms=-1", "connections.max.idle.ms=9223372036854775807"] {
        assert_eq!(file(text).settings().connections_max_idle, Duration::from_secs(3_153_600_000));
    }
}

#[test]
fn kafkas_sample_file_loads() {
    let start = file(SERVER_PROPERTIES);
    let settings = start.settings();
    assert_eq!(
        listeners(&settings),
        ["PLAINTEXT :9092 as localhost:9092", "CONTROLLER :9093 as localhost:9093 for controllers"]
    );
    assert_eq!(settings.data_dirs, [Path::new("/tmp/kraft-combined-logs")]);
    assert_eq!((settings.seeds[0].node, settings.seeds[0].address.to_string()), (None, "localhost:9093".into()));
    assert_eq!(
        start.notices(),
        [
            "warning: accepted, but not acted on by this release: share.coordinator.state.topic.min.isr, \
             share.coordinator.state.topic.replication.factor, socket.receive.buffer.bytes, socket.send.buffer.bytes",
            "info: ignored, with no meaning in Quoll: num.io.threads, num.network.threads, \
             num.recovery.threads.per.data.dir, transaction.state.log.min.isr",
        ]
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean =
        format!("auto.create.topics.enable=false\nlog.message.timestamp.type=LogAppendTime\n{SERVER_PROPERTIES}");
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\u{feff}{clean}"),
        clean.replace('\n', " \t\u{a0}\n\n  "),
        clean.replace('=', " = ").replace(',', " , "),
        clean.replace(",CONTROLLER", ",\\\r\n    CONTROLLER"),
        clean.replace("PLAINTEXT", "Plaintext").replace("CONTROLLER", "controller").replace("broker,", "BROKER,"),
        clean.replace("false", "FALSE").replace("LogAppendTime", "logappendtime").replace("log.dirs", "Log.Dirs"),
        format!("# Copied from C:\\users\\me\n{clean}"),
    ];
    let expected = file(&clean).load().unwrap();
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let loaded = Start { file: &bytes, ..Start::default() }.load();
        assert_eq!(loaded.as_ref(), Ok(&expected), "{}", String::from_utf8_lossy(&bytes));
    }
    assert_eq!(file("num.partitions=4\\").settings().num_partitions, 4);
}

#[test]
fn a_file_that_cannot_be_read_names_the_cause() {
    let error = |file| Start { file, ..Start::default() }.error();
    assert_eq!(
        error(b"# caf\xe9\nlog.dirs=/caf\xe9"),
        "server.properties:2: log.dirs is not valid UTF-8; save it as UTF-8"
    );
    assert_eq!(error(b"n\0o\0d\0e\0"), "server.properties holds NUL bytes; save it as UTF-8 text");
    assert_eq!(error(b"\nlog.dirs=C:\\users"), r"server.properties:2: has a bad \u escape; write a backslash as \\");
}

#[test]
fn compose_variables_load() {
    let load = |text| {
        let start = env(text);
        assert!(start.notices().iter().all(|notice| !notice.contains("unknown")), "{:?}", start.notices());
        start.settings()
    };
    let apache = load(include_str!("fixtures/apache.env"));
    assert_eq!((apache.node_id, apache.num_partitions), (NodeId(2), 3));
    assert_eq!(apache.cluster_id.as_deref(), Some("cXVvbGwta2Fma2EtdGVzdA"));
    assert_eq!(
        listeners(&apache),
        [
            "CONTROLLER :29093 as box:29093 for controllers",
            "PLAINTEXT_HOST :9092 as localhost:9092",
            "PLAINTEXT :19092 as broker:19092"
        ]
    );

    let confluent = load(include_str!("fixtures/confluent.env"));
    assert_eq!((confluent.node_id, &*confluent.inter_broker_listener), (NodeId(3), "INTERNAL"));
    assert_eq!(listeners(&confluent)[2], "EXTERNAL 0.0.0.0:9092 as localhost:9092");

    let bitnami = load(include_str!("fixtures/bitnami.env"));
    assert_eq!((bitnami.node_id, bitnami.seeds.len(), bitnami.auto_create_topics), (NodeId(0), 3, false));
    assert_eq!(bitnami.cluster_id.as_deref(), Some("abcdefghijklmnopqrstuv"));
    assert_eq!(listeners(&bitnami)[0], "PLAINTEXT :9092 as box:9092");
}

#[test]
fn overrides_beat_variables_which_beat_the_file() {
    let partitions = |env, overrides| {
        Start { env, overrides, ..file("num.partitions=x\nnum.partitions=2") }.settings().num_partitions
    };
    assert_eq!(partitions("", &[]), 2);
    assert_eq!(partitions("KAFKA_NUM_PARTITIONS=3", &[]), 3);
    assert_eq!(partitions("KAFKA_CFG_NUM_PARTITIONS=4\nKAFKA_NUM_PARTITIONS=3", &[]), 4);
    assert_eq!(partitions("KAFKA_CFG_NUM_PARTITIONS=4", &["num.partitions=5", "num.partitions=6"]), 6);
}

#[test]
fn variables_for_others_are_passed_over() {
    let start = env("KAFKA_PORT=tcp://10.0.0.1:9092
        KAFKA_PORT_9092_TCP_ADDR=10.0.0.1
        KAFKA_SERVICE_HOST=10.0.0.1
        KAFKA_UI_SERVICE_PORT_HTTP=80
        KAFKA_OPTS=-Dx=y
        KAFKA_LISTENERS=tcp://:9092
        KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=tcp:PLAINTEXT
        KAFKA_INTER_BROKER_LISTENER_NAME=tcp");
    assert_eq!(start.notices(), [""; 0]);
    assert_eq!(listeners(&start.settings()), ["TCP :9092 as box:9092"]);
}

#[test]
fn repeated_underscores_spell_an_underscore_and_a_hyphen() {
    let notices = env("KAFKA_LISTENER_NAME_A__B___C_MAX_CONNECTIONS=1").notices();
    assert!(notices[0].ends_with(": listener.name.a_b-c.max.connections"), "{notices:?}");
}

#[test]
fn config_providers_fill_in_values() {
    let text = "config.providers=pod,dir
        config.providers.pod.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
        config.providers.pod.param.allowlist.pattern=POD_.*
        config.providers.dir.param.allowed.paths=/etc/node
        broker.rack=${pod:POD_REGION}-${env:Zone}
        node.id=${dir:/etc/node:id}
        num.partitions=${file:/etc/site.properties:Partitions}";
    let other_files = &[("/etc/node/id", "5\n"), ("/etc/site.properties", "Partitions=8")];
    let start = Start { env: "POD_REGION=north\nZone=${env:b}", other_files, ..file(text) };
    let settings = start.settings();
    assert_eq!(settings.rack.as_deref(), Some("north-${env:b}"));
    assert_eq!((settings.node_id, settings.num_partitions), (NodeId(5), 8));
    assert_eq!(start.notices(), [""; 0]);
}

#[test]
fn a_reference_that_cannot_be_filled_in_stops_the_start() {
    assert_refused(&[
        (
            "broker.rack=${env:ZONE}",
            "server.properties:1: broker.rack refers to ${env:ZONE}, but that variable is not set",
        ),
        ("broker.rack=${ZONE}", "names no provider; write ${env:NAME}"),
        ("broker.rack=${vault:a:b}", "no provider of that form"),
        ("broker.rack=${dir:/etc:zone}", "cannot read /etc/zone"),
        ("broker.rack=${file:server.properties:zone}", "that file has no zone"),
        ("broker.rack=${env:MY_POD}\nconfig.providers.env.param.allowlist.pattern=POD", "does not allow that variable"),
        ("broker.rack=${dir:/ab:c}\nconfig.providers.dir.param.allowed.paths=/a", "does not allow that file"),
        ("broker.rack=${dir:/a:../c}\nconfig.providers.dir.param.allowed.paths=/a", "does not allow that file"),
    ]);
}
