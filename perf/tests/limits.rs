//! `quoll-limits` on this machine, and what it says when it cannot run.

use std::collections::BTreeMap;
use std::fs;
use std::process::{self, Command, Output};

fn limits(folder: &str, cpus: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_quoll-limits")).args(["--folder", folder, "--cpus", cpus]).output().unwrap()
}

fn allowed_cpus() -> String {
    let allowed = quoll_io::host::allowed_cpus().unwrap();
    format!("{},{}", allowed[0], allowed[allowed.len() - 1])
}

#[test]
fn it_prints_four_figures_and_leaves_no_file() {
    let folder = format!("{}/limits-{}", env!("CARGO_TARGET_TMPDIR"), process::id());
    fs::create_dir_all(&folder).unwrap();
    let output = limits(&folder, &allowed_cpus());
    fs::remove_dir(&folder).expect("the folder is empty");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let figures: BTreeMap<String, f64> = serde_json::from_slice(&output.stdout).unwrap();
    let names = [
        "direct_read_mib_per_second",
        "direct_write_mib_per_second",
        "flush_p99_us",
        "flush_us",
        "loopback_mib_per_second",
    ];
    assert!(figures.keys().eq(names) && figures.values().all(|&figure| figure > 0.0), "{figures:?}");
}

#[test]
fn each_mistake_is_named() {
    for (folder, cpus, status, complaint) in [
        (".", "0", 2, "expected two CPU numbers"),
        (".", "0,1,2", 2, "expected two CPU numbers"),
        (".", "99999,99999", 1, "may not run on CPU 99999"),
        ("/dev/null/a", &allowed_cpus(), 1, "cannot measure the disk in /dev/null/a: cannot make a file"),
    ] {
        let output = limits(folder, cpus);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(error.starts_with("error: ") && error.contains(complaint), "{error}");
        assert_eq!((output.status.code(), output.stdout.len()), (Some(status), 0), "{error}");
    }
}
