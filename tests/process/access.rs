//! The commands through TLS and SASL, and `quoll acl` and `quoll user`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::node::{Node, quoll, wait_for};
use crate::shell::Shell;
use crate::terminal::Terminal;

const PASSWORD: &str = "hunter2";

struct Secured {
    node: Node,
    shell: Shell,
}

impl Secured {
    fn start(protocol: &str) -> Self {
        let mut node = Node::new();
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=node \
            -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out trust.pem";
        let made = Command::new("openssl").args(request.split(' ')).current_dir(node.path("")).output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        let store = ["key.pem", "trust.pem"].map(|name| fs::read(node.path(name)).unwrap());
        fs::write(node.path("store.pem"), store.concat()).unwrap();
        node.set("listeners", format!("{protocol}://{}", node.address()))
            .set("inter.broker.listener.name", protocol)
            .set("ssl.keystore.location", "store.pem")
            .set("sasl.enabled.mechanisms", "SCRAM-SHA-256,SCRAM-SHA-512")
            .set("quoll.add.scram", format!("SCRAM-SHA-256=[name=admin,password={PASSWORD}]"))
            .set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
            .set("super.users", "User:admin")
            .set("offsets.topic.num.partitions", 2)
            .start();
        Self { shell: Shell::new(node.address()), node }
    }

    /// Later lines beat those that would work for the admin.
    fn properties(&self, lines: &str) -> PathBuf {
        let trust = format!("ssl.truststore.location={}", self.node.path("trust.pem").display());
        let mut file = tempfile::NamedTempFile::new_in(self.node.path("")).unwrap();
        file.disable_cleanup(true);
        let usual = format!("security.protocol=SASL_SSL\n{trust}\nsasl.mechanism=SCRAM-SHA-256");
        fs::write(&file, format!("{usual}\n{}\n{lines}", login("admin", PASSWORD))).unwrap();
        file.path().to_owned()
    }

    fn client(&self, lines: &str) -> Shell {
        self.shell.with_config(self.properties(lines))
    }
}

fn login(user: &str, password: &str) -> String {
    format!("sasl.jaas.config={}", jaas_module(user, password))
}

fn jaas_module(user: &str, password: &str) -> String {
    format!(
        "org.apache.kafka.common.security.scram.ScramLoginModule required username=\"{user}\" password=\"{password}\";"
    )
}

/// Each ACL's words, with single spaces between them.
fn acls(shell: &Shell, options: &str) -> Vec<String> {
    let text = shell.text(format!("acl list {options}").trim_end());
    text.lines().skip(1).map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

#[test]
fn a_new_user_may_do_what_its_acls_allow_until_they_go() {
    let secured = Secured::start("SASL_SSL");
    let (admin, alice) = (secured.client(""), secured.client(&login("alice", " päss word")));
    admin.text("topic create orders");
    admin.feed("user add alice", "\u{feff} päss word\r\n".as_bytes());
    assert_eq!(alice.json("topic list"), json!([]));
    alice.assert_refused("acl list", b"", 1, "ClusterAuthorizationFailed");
    alice.assert_refused("user list", b"", 1, "ClusterAuthorizationFailed");

    admin.text("acl add --allow alice --producer --consumer --prefixed -t ord -g ord");
    alice.feed("topic produce orders", b"1\n2\n");
    assert_eq!(alice.text("topic consume orders"), "1\n2\n");
    admin.text("acl create --deny User:* -o WRITE -t orders");
    alice.assert_refused("topic produce orders", b"3\n", 1, "TopicAuthorizationFailed");
    admin.text("acl remove --principal alice");
    alice.assert_refused("topic consume orders", b"", 1, "TopicAuthorizationFailed");

    admin.feed("user alter alice -i 8192", b"second");
    alice.assert_refused("topic list", b"", 1, "check the user, the password");
    let alice = secured.client(&(login("alice", "second") + "\nsasl.mechanism=SCRAM-SHA-512"));
    assert_eq!(alice.json("topic list"), json!([]));
    admin.text("user delete alice -m scram-sha-256");
    assert_eq!(
        admin.json("user list")[1],
        json!({ "user": "alice", "mechanism": "SCRAM-SHA-512", "iterations": 8192 })
    );
    assert_eq!(admin.json("user remove alice bob --if-exists"), json!({ "deleted": ["alice"] }));
    alice.assert_refused("topic list", b"", 1, "check the user, the password");
}

#[test]
fn options_select_the_same_acls_to_list_and_to_delete() {
    let secured = Secured::start("SASL_SSL");
    let admin = secured.client("");
    admin.text("acl create --allow user:alice --deny CN=bob,O=x --host 10.0.0.1 -o Describe_Configs -t orders");
    admin.text("acl create --allow alice -o read -t * -g billing");
    admin.text("acl create --allow carol -o describe --prefixed -t ord --transactional-id tx --cluster");
    let all = [
        "topic literal * User:alice * read allow",
        "topic literal orders User:CN=bob,O=x 10.0.0.1 describe-configs deny",
        "topic literal orders User:alice 10.0.0.1 describe-configs allow",
        "topic prefixed ord User:carol * describe allow",
        "group literal billing User:alice * read allow",
        "cluster literal kafka-cluster User:carol * describe allow",
        "transactional-id prefixed tx User:carol * describe allow",
    ];
    for (options, expected) in [
        ("", &[0, 1, 2, 3, 4, 5, 6][..]),
        ("-t orders", &[1, 2]),
        ("-t orders --match", &[0, 1, 2, 3]),
        ("-t ord", &[]),
        ("--prefixed", &[3, 6]),
        ("--cluster -g billing", &[4, 5]),
        ("--allow alice --consumer", &[0, 4]),
        ("--deny alice", &[]),
        ("--principal CN=bob,O=x", &[1]),
        ("--host 10.0.0.1 -o describeconfigs", &[1, 2]),
    ] {
        assert_eq!(acls(&admin, options), Vec::from_iter(expected.iter().map(|&index| all[index])), "{options}");
    }
    let listed = admin.json("acl list -t orders");
    assert_eq!(admin.json("acl delete -t orders"), json!({ "deleted": listed }));
    assert_eq!(admin.json("acl delete -t orders --if-exists"), json!({ "deleted": [] }));
    assert_eq!(acls(&admin, ""), [&all[..1], &all[3..]].concat());

    for words in ["user create ?", "user list", "user delete ?", "acl create --allow ? -g ? -o all", "acl list --json"]
    {
        let text = String::from_utf8(admin.feed(&words.replace('?', "a\x1b[2J\u{202e}"), b"secret")).unwrap();
        assert!(text.contains("[2J") && text.is_ascii() && !text.contains('\x1b'), "{words}: {text:?}");
    }
}

#[test]
fn each_mistake_gets_one_line_that_names_it_and_changes_nothing() {
    let secured = Secured::start("SASL_SSL");
    let admin = secured.client("");
    for (words, input, status, complaint) in [
        ("acl create -t a -o read", &b""[..], 2, "--allow"),
        ("acl create --allow a -t a", b"", 2, "--operation"),
        ("acl create --allow a -o read", b"", 2, "--topic"),
        ("acl create --allow User: -t a -o read", b"", 2, "expected a user's name"),
        ("acl create --allow a -t a -o reed", b"", 2, "expected one of all, read"),
        ("acl create --allow a -t a -g a -o write", b"", 1, "--group takes all, read"),
        ("acl create --allow a -t a --consumer", b"", 1, "needs a --group"),
        ("acl create --allow a -t a -g a --producer", b"", 1, "no use for --group"),
        ("acl create --allow a -t * --prefixed -o read", b"", 1, "without --prefixed"),
        ("acl create --allow a -t a -o read --host 10.0.0.1,10.0.0.0/99", b"", 1, "not a valid network"),
        ("acl list --match", b"", 1, "--match needs a --topic"),
        ("acl delete", b"", 2, "--principal"),
        ("acl delete -t a", b"", 1, "there is no such ACL"),
        ("user create admin", b"new", 1, "exists already"),
        ("user create a", b"\r\n", 1, "its first line is empty"),
        ("user create a", b"\xff\xfea\0", 1, "not UTF-8"),
        ("user create a", &[b'x'; 70_000], 1, "longer than"),
        ("user create a -i 100", b"new", 2, "4096..=16384"),
        ("user create a -m PLAIN", b"new", 2, "expected SCRAM-SHA-256"),
        ("user alter a", b"new", 1, "there is no user \"a\""),
        ("user delete admin a", b"", 1, "there is no user \"a\""),
        ("user delete admin -m SCRAM-SHA-512", b"", 1, "there is no SCRAM-SHA-512 credential"),
    ] {
        admin.assert_refused(words, input, status, complaint);
    }
    assert_eq!(admin.json("acl list"), json!([]));
    assert_eq!(admin.text("user list"), "USER   MECHANISM      ITERATIONS\nadmin  SCRAM-SHA-256  4096\n");
}

#[test]
fn a_client_that_does_not_fit_the_listener_is_told_why_at_once() {
    let [both, sasl, tls] = ["SASL_SSL", "SASL_PLAINTEXT", "SSL"].map(Secured::start);
    let foreign_trust = format!("ssl.truststore.location={}", tls.node.path("trust.pem").display());
    for (secured, lines, complaint) in [
        (&both, &*login("admin", "hunter3"), "check the user, the password"),
        (&both, &login("admin", PASSWORD).replace(';', ""), "sasl.jaas.config"),
        (
            &both,
            "sasl.mechanism=PLAIN\nsasl.jaas.config=\nsasl.username=a\nsasl.password=hunter2",
            "the listener offers",
        ),
        (&both, &foreign_trust, "set ssl.truststore.location"),
        (&both, "security.protocol=PLAINTEXT", "probably uses TLS"),
        (&both, "security.protocol=SASL_PLAINTEXT", "probably uses TLS"),
        (&both, "security.protocol=SSL", "wants a login: set security.protocol=SASL_SSL"),
        (&sasl, "security.protocol=PLAINTEXT", "wants a login: set security.protocol=SASL_PLAINTEXT"),
        (&sasl, "", "probably has no TLS"),
        (&tls, "", "probably has no SASL"),
    ] {
        for words in ["topic list", "bench"] {
            let (began, output) = (Instant::now(), secured.client(lines).run(words, b""));
            let said = String::from_utf8(output.stderr).unwrap();
            let errors = Vec::from_iter(said.lines().filter(|line| !line.starts_with("warning: ")));
            assert!(matches!(errors[..], [line] if line.contains(complaint)), "{words} with {lines}: {said}");
            assert!(output.status.code() == Some(1) && !said.contains("hunter"), "{said}");
            assert!(began.elapsed() < Duration::from_secs(10), "{words} with {lines} was retried");
        }
    }
}

#[test]
fn bench_logs_in_on_every_connection_as_the_jaas_file_says() {
    let Secured { node, .. } = &Secured::start("SASL_SSL");
    fs::write(node.path("jaas"), format!("KafkaClient {{ {} }};", jaas_module("admin", PASSWORD))).unwrap();
    let lines = "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-256\nssl.truststore.location=trust.pem";
    fs::write(node.path("client"), format!("{lines}\nbootstrap.servers={}", node.address())).unwrap();
    let mut bench = quoll();
    bench.args("bench --command-config client --json -q --producers 3 --groups 2 --threads 2".split(' '));
    bench.args("--rate 500 --warm-up 0 --duration 0.5".split(' ')).current_dir(node.path(""));
    let output = bench.env("KAFKA_OPTS", "-Xmx1G -Djava.security.auth.login.config=jaas").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(report["checked_records"].as_u64() > Some(0), "{report}");
}

#[test]
fn a_terminal_hides_passwords_and_is_asked_before_acls_go() {
    let secured = Secured::start("SASL_SSL");
    let admin = secured.client("");
    for (again, is_created) in [("sesam", false), ("sesame", true)] {
        let mut terminal = Terminal::run(admin.command("user create alice"));
        for (prompt, typed) in [("New password for \"alice\": ", "sesame"), ("again: ", again)] {
            terminal.await_text(prompt);
            wait_for("the echo to stop", || (!terminal.echoes()).then_some(()));
            terminal.type_line(typed);
        }
        let (has_succeeded, shown) = terminal.finish();
        assert!(has_succeeded == is_created && !shown.contains("sesam"), "{shown}");
    }
    assert_eq!(secured.client(&login("alice", "sesame")).json("topic list"), json!([]));

    admin.text("acl create --allow alice -t orders -o read");
    let ask = || {
        let mut terminal = Terminal::run(admin.command("acl delete -t orders"));
        terminal.await_text("User:alice");
        terminal.await_text("Delete 1 ACL(s) for good? [y/N] ");
        terminal
    };
    let (mut declining, mut agreeing) = (ask(), ask());
    declining.type_line("");
    assert!(!declining.finish().0);
    assert_eq!(acls(&admin, "").len(), 1);
    // It comes too late to be shown, and so has to stay.
    admin.text("acl create --allow bob -t orders -o read");
    agreeing.type_line("y");
    assert!(agreeing.finish().0);
    assert_eq!(acls(&admin, ""), ["topic literal orders User:bob * read allow"]);
}
