//! Findings that need other names, addresses or folders than a real node's tests have.

use std::net::IpAddr;
use std::{fs, io};

use quoll_tune::doctor::{Finding, Level, Listener, Node, Owner, examine_node};

/// Set aside for documentation, so no machine has it. It is only ever bound.
const ELSEWHERE: &str = "203.0.113.77";

fn look_up(host: &str) -> io::Result<Vec<IpAddr>> {
    match host {
        "here" => Ok(vec!["::1".parse().unwrap(), "127.0.0.1".parse().unwrap()]),
        _ => host.parse().map(|ip| vec![ip]).map_err(|_| io::Error::other("no such name")),
    }
}

fn node() -> Node<'static> {
    Node {
        owner: Owner { node: 1, cluster: None },
        folders: &[],
        reserve_bytes: Some(0),
        audit_file: None,
        listeners: Vec::new(),
        seeds: Vec::new(),
        read_owner: |_| None,
        look_up,
    }
}

#[test]
fn addresses_that_others_could_not_use() {
    for (host, advertised, seed, level, phrase) in [
        ("here", "here", "here", Level::Ok, "A is here (127.0.0.1)"),
        ("here", "here", "unknown", Level::Warning, "unknown does not resolve"),
        ("here", "unknown", "here", Level::Warning, "A is unknown, which does not resolve"),
        ("here", "here", ELSEWHERE, Level::Warning, "only this machine can reach"),
        ("", "here", "here", Level::Warning, "only this machine can reach"),
        ("here", ELSEWHERE, "here", Level::Warning, "no address of this machine"),
        ("here", "127.0.0.2", "here", Level::Warning, "listens only on 127.0.0.1"),
        ("unknown", "here", "here", Level::Failure, "A is on unknown, which does not resolve"),
        (ELSEWHERE, ELSEWHERE, "here", Level::Failure, "A cannot listen on"),
    ] {
        let listeners = vec![Listener { name: "A", host, port: 0, advertised_host: Some(advertised) }];
        let findings = examine_node(&Node { listeners, seeds: vec![seed], ..node() });
        let is_it = |finding: &Finding| finding.level == level && finding.text.contains(phrase);
        assert!(findings.iter().any(is_it), "{phrase}: {findings:#?}");
        assert_eq!(findings.iter().any(|it| it.level == Level::Failure), level == Level::Failure, "{findings:#?}");
    }
}

#[test]
fn each_of_several_folders_is_examined_and_left_as_it_was() {
    let home = tempfile::tempdir().unwrap();
    let folders = ["empty", "not/yet", "file/below"].map(|name| home.path().join(name));
    fs::create_dir(&folders[0]).unwrap();
    fs::write(home.path().join("file"), "").unwrap();
    let findings = examine_node(&Node { folders: &folders, ..node() });
    let of = |check| findings.iter().filter(move |finding| finding.check == check);

    assert!(of("folder").map(|it| it.level).eq([Level::Ok, Level::Ok, Level::Warning, Level::Failure]));
    assert!(of("folder").nth(2).unwrap().text.contains("shares its file system"));
    assert_eq!(of("disk").filter(|it| it.text.contains("MB/s")).count(), 2, "{findings:#?}");
    assert_eq!([&folders[0], home.path()].map(|folder| fs::read_dir(folder).unwrap().count()), [0, 2]);
}
