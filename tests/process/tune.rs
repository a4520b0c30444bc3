//! `quoll tune`, always with a folder that stands in for the machine.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::node::quoll;

const SWAPPINESS: &str = "proc/sys/vm/swappiness";
const UNITS: &str = "run/systemd/system";

struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        machine.write(SWAPPINESS, "60\n");
        machine.write("proc/sys/net/core/somaxconn", "65535\n");
        machine
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    fn swappiness(&self) -> String {
        fs::read_to_string(self.path(SWAPPINESS)).unwrap()
    }

    fn search_path(&self) -> String {
        format!("{}:/usr/bin:/bin", self.path("bin").display())
    }

    fn run(&self, options: &[&str]) -> Output {
        quoll()
            .args(["tune", "--root"])
            .arg(self.0.path())
            .args(options)
            .env("PATH", self.search_path())
            .output()
            .unwrap()
    }

    fn text(&self, options: &[&str]) -> String {
        let output = self.run(options);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn row(&self, item: &str) -> String {
        let table = self.text(&[]);
        table.lines().find(|line| line.starts_with(item)).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn it_shows_applies_and_undoes() {
    let machine = Machine::new();
    assert_eq!(machine.row("ITEM"), "ITEM STATE CURRENT WANTED WHY");
    assert_eq!(machine.row("swappiness"), "swappiness untuned 60 1 a swapped page stalls a whole shard");
    assert!(machine.row("listen-backlog").starts_with("listen-backlog tuned 65535 65535 "));
    assert_eq!(machine.row("nvme-merges"), "nvme-merges absent - - there is no NVMe drive");
    let items: Vec<Value> = serde_json::from_str(&machine.text(&["--json"])).unwrap();
    let files = &items.iter().find(|item| item["state"] == "untuned").unwrap()["files"];
    assert_eq!(*files, json!([{ "path": "/proc/sys/vm/swappiness", "current": "60", "wanted": "1" }]));
    assert!(!machine.path("var").exists());

    assert_eq!(machine.text(&["--apply"]), "changed /proc/sys/vm/swappiness\n1 changed, 0 refused.\n");
    assert_eq!(machine.swappiness(), "1\n");
    assert!(machine.text(&[]).ends_with("\nNothing is left to tune.\n"));
    assert_eq!(machine.text(&["--undo"]), "restored /proc/sys/vm/swappiness\n1 restored, 0 refused.\n");
    assert_eq!(machine.swappiness(), "60\n");
}

#[test]
fn neither_it_nor_its_script_calls_systemctl_for_a_folder() {
    let machine = Machine::new();
    machine.write(&format!("{UNITS}/quoll.service"), "[Service]\n");
    machine.write("bin/systemctl", "#!/bin/sh\ntouch \"$0.called\"\n");
    fs::set_permissions(machine.path("bin/systemctl"), fs::Permissions::from_mode(0o755)).unwrap();

    let script = machine.text(&["--script"]);
    assert!(script.contains(&format!("\nroot='{}'\n", machine.0.path().canonicalize().unwrap().display())));
    assert!(Command::new("sh").args(["-c", &script]).env("PATH", machine.search_path()).status().unwrap().success());
    assert_eq!(machine.swappiness(), "1\n");
    assert!(machine.text(&["--undo"]).ends_with("2 restored, 0 refused.\n"));
    assert!(machine.text(&["--apply"]).ends_with("2 changed, 0 refused.\n"));
    assert!(!machine.path("bin/systemctl.called").exists());
}

#[test]
fn a_refused_change_is_a_warning() {
    let machine = Machine::new();
    machine.write(&format!("{UNITS}/quoll.service"), "[Service]\n");
    machine.write(&format!("{UNITS}/quoll.service.d"), "a file, where a folder must go");
    let output = machine.run(&["--apply"]);
    assert!(output.status.success() && output.stdout.ends_with(b"1 changed, 1 refused.\n"));
    assert!(output.stderr.starts_with(b"warning: passed over /run/systemd/system/quoll.service.d/"));
}

#[test]
fn mistakes_change_nothing() {
    let machine = Machine::new();
    assert_eq!(machine.run(&["--apply", "--script"]).status.code(), Some(2));
    machine.write("var/lib", "a file, where the record must go");
    let output = machine.run(&["--apply"]);
    assert!(output.status.code() == Some(1) && output.stderr.starts_with(b"error: cannot use the old values in "));
    assert_eq!(machine.swappiness(), "60\n");

    let output = quoll().args(["tune", "--root"]).arg(machine.path("missing")).output().unwrap();
    assert!(output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("as --root"));
}
