//! Applying, undoing, the script, and the record of old values that they share.

use std::fs;

use quoll_tune::{apply, script, survey, undo};

use crate::machine::{BANS, BOOT_ID, LOGIN_LIMITS, Machine, RECORD, SWAPPINESS};

/// The two ways to tune.
const WAYS: [fn(&Machine); 2] = [|machine| _ = machine.apply(), run_script];

fn run_script(machine: &Machine) {
    let output = machine.run(&machine.script());
    assert!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn currents(machine: &Machine) -> Vec<(String, String)> {
    survey(&machine.root).into_iter().flat_map(|item| item.steps).map(|step| (step.path, step.current)).collect()
}

#[test]
fn looking_and_printing_a_script_change_nothing() {
    let machine = Machine::server();
    let before = machine.files();
    machine.script();
    assert_eq!(machine.files(), before);
}

#[test]
fn undo_takes_everything_back() {
    for tune in WAYS {
        let machine = Machine::server();
        let (values, files) = (currents(&machine), machine.files());
        tune(&machine);
        assert_eq!(machine.apply(), 0);
        assert_eq!(machine.undo(), values.len());
        assert_eq!(currents(&machine), values);
        assert!(machine.files().keys().eq(files.keys()));
        assert_eq!(machine.undo(), 0);
    }
}

#[test]
fn the_script_has_the_effect_of_apply_whatever_the_names() {
    let [applied, scripted] = WAYS.map(|tune| {
        let (machine, name) = (Machine::server(), "-e'$(x)\"`y`;*\\");
        machine.add_device(&format!("sys/class/net/{name}"), "odd", "0-3", 200, &["odd-0", "odd-1"]);
        machine.add_queues(name, 2);
        machine.write("etc/systemd/system/irqbalance.service", "ExecStart=/bin/irqbalance -l 'a b' \"$(x)\" %n \\x41");
        tune(&machine);
        assert_eq!(machine.read(&format!("sys/class/net/{name}/queues/rx-0/rps_cpus")), "00000033");
        machine.files()
    });
    assert!(applied.keys().eq(scripted.keys()));
    applied.iter().for_each(|(path, file)| assert_eq!(*file, scripted[path], "{path:?}"));
}

#[test]
fn irqbalance_is_restarted_before_interrupts_are_placed() {
    let script = Machine::server().script();
    let at = |text| script.find(text).unwrap();
    assert!(at("--banirq") < at("try-restart irqbalance") && at("try-restart irqbalance") < at("proc/irq/"));
}

#[test]
fn tuning_again_keeps_the_first_originals() {
    for (first, second) in WAYS.into_iter().flat_map(|first| WAYS.map(|second| (first, second))) {
        let machine = Machine::server();
        first(&machine);
        machine.write(SWAPPINESS, "30");
        second(&machine);
        assert_eq!(machine.read(SWAPPINESS), "1");
        assert_eq!(machine.read(RECORD).matches(SWAPPINESS).count(), 1);
        machine.undo();
        assert_eq!(machine.read(SWAPPINESS), "60");
    }
}

#[test]
fn a_record_from_before_a_reboot_counts_for_nothing() {
    let rebooted = || {
        let machine = Machine::server();
        machine.apply();
        machine.write(BOOT_ID, "second");
        machine.write(SWAPPINESS, "10");
        machine
    };
    let machine = rebooted();
    machine.undo();
    assert_eq!(machine.read(SWAPPINESS), "10");
    assert!(!machine.path(LOGIN_LIMITS).exists());

    for tune in WAYS {
        let machine = rebooted();
        tune(&machine);
        assert_eq!(machine.read(RECORD), format!("boot second\n{SWAPPINESS}\t10"));
    }
}

#[test]
fn a_refused_change_holds_no_other_up() {
    let (interrupt, drop_ins) = ("proc/irq/98/smp_affinity_list", BANS.rsplit_once('/').unwrap().0);
    // Even root cannot write to a folder, or below a file.
    let refuse = |machine: &Machine| {
        fs::remove_file(machine.path(interrupt)).and_then(|()| fs::create_dir(machine.path(interrupt))).unwrap();
        machine.write(drop_ins, "");
    };
    let (applied, scripted) = (Machine::server(), Machine::server());
    let (items, script) = (survey(&applied.root), scripted.script());
    refuse(&applied);
    refuse(&scripted);

    let outcomes = apply(&applied.root, &items).unwrap();
    assert!(outcomes.iter().filter(|it| it.result.is_err()).map(|it| &it.path).eq([BANS, interrupt]));
    let output = scripted.run(&script);
    let complaints = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && complaints.matches("warning: passed over").count() == 2, "{complaints}");
    assert_eq!(applied.read(SWAPPINESS), "1");
    assert_eq!(applied.files(), scripted.files());
    assert_eq!(applied.undo(), outcomes.len() - 2);
}

#[test]
fn undo_passes_over_a_device_that_is_gone() {
    let machine = Machine::server();
    let changes = machine.apply();
    fs::remove_dir_all(machine.path("sys/block/nvme0n1")).unwrap();
    assert_eq!(machine.undo(), changes - 2);
}

#[test]
fn a_file_that_is_not_ours_is_neither_replaced_nor_removed() {
    let machine = Machine::server();
    machine.write(LOGIN_LIMITS, "quoll - nofile 5");
    machine.apply();
    machine.undo();
    assert_eq!(machine.read(LOGIN_LIMITS), "quoll - nofile 5");
}

#[test]
fn a_record_that_others_can_write_is_not_believed() {
    for (path, mode) in [("var/lib/quoll-tune", 0o775), (RECORD, 0o646)] {
        let machine = Machine::server();
        machine.apply();
        machine.write(SWAPPINESS, "30");
        machine.chmod(path, mode);
        let before = machine.files();
        assert!(undo(&machine.root).err().unwrap().to_string().contains("another user may have written"));
        assert!(apply(&machine.root, &survey(&machine.root)).is_err());
        assert!(!machine.run(&machine.script()).status.success());
        assert_eq!(machine.files(), before);
    }
}

#[test]
fn a_record_can_name_only_kernel_settings() {
    for line in ["etc/passwd\tx", "sys/../etc/passwd\tx", "proc/sys/vm/swappiness 60"] {
        let machine = Machine::server();
        machine.apply();
        machine.write(RECORD, &format!("boot first\n{line}"));
        let before = machine.files();
        assert!(undo(&machine.root).err().unwrap().to_string().contains("is no kernel setting"));
        assert_eq!(machine.files(), before);
    }
}

#[test]
fn no_link_leads_out_of_the_root() {
    let outside = Machine::server();
    let before = outside.files();
    for tune in WAYS {
        let machine = Machine::server();
        for folder in ["proc/sys/vm", "etc/security/limits.d"] {
            fs::remove_dir_all(machine.path(folder)).unwrap();
            machine.link(folder, &outside.path(folder));
        }
        machine.link(BANS, &outside.path("new"));
        tune(&machine);
        assert_eq!(machine.read("proc/sys/fs/nr_open"), "1048576");
    }
    let machine = Machine::server();
    machine.link("var", &outside.path(""));
    let items = survey(&machine.root);
    assert!(apply(&machine.root, &items).is_err() && script(&machine.root, &items).is_err());
    assert_eq!(outside.files(), before);
    assert!(!outside.path("lib").exists());
}
