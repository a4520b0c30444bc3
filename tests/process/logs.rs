//! The log's forms and levels.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::Value;

use crate::node::Node;
use crate::shell::Shell;

/// Logged as `DEBUG` and as `INFO`.
const SIGNS: [&str; 2] = ["elected", "closed the connection from"];

/// Has a node log at each level but `ERROR`, and returns its log and its audit.
fn logs_with(settings: &[(&str, &str)]) -> [String; 2] {
    let mut node = Node::new();
    settings.iter().for_each(|(key, value)| _ = node.set(key, value));
    node.set("quoll.audit.file", "audit").set("log.dirs", "a \"b\"").set("num.partition", 1).spawn(|_| {});
    node.await_log("is ready");
    Shell::new(node.address()).text("topic create orders");
    let mut stream = TcpStream::connect(node.address()).unwrap();
    stream.write_all(&[0xff; 4]).unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    assert!(node.stop(Signal::TERM).success());
    [node.log(), fs::read_to_string(node.path("audit")).unwrap()]
}

#[test]
fn a_level_hides_lesser_lines_but_neither_the_audit_nor_the_start() {
    for (level, shown) in
        [(Some("DEBUG "), [true; 2]), (None, [false, true]), (Some("Warn"), [false; 2]), (Some("error"), [false; 2])]
    {
        let [log, audit] = logs_with(level.map(|level| ("quoll.log.level", level)).as_slice());
        assert_eq!(SIGNS.map(|sign| log.contains(sign)), shown, "{level:?}: {log}");
        assert!(log.contains("is ready\n") && log.ends_with("INFO stopped\n"), "{level:?}: {log}");
        assert!(audit.contains("INFO audit: ") && !log.contains("audit: "), "{level:?}: {audit}");
    }
}

#[test]
fn each_line_of_json_has_its_time_level_and_message() {
    let [log, audit] = logs_with(&[("quoll.log.format", "JSON"), ("quoll.log.level", "debug")]);
    let lines = Vec::from_iter(log.lines().chain(audit.lines()).map(|it| serde_json::from_str::<Value>(it).unwrap()));
    assert!(lines.iter().all(|line| line["timestamp"].as_str().unwrap().ends_with('Z')), "{log}");
    let find = |text| lines.iter().find(|line| line["message"].as_str().unwrap().contains(text)).expect(text);
    let levels = ["elected", r#"a \"b\"""#, "audit: ", "unknown setting"].map(|text| &find(text)["level"]);
    assert_eq!(levels, ["DEBUG", "INFO", "INFO", "WARN"]);
    assert!(find("elected")["term"].is_u64());
}
