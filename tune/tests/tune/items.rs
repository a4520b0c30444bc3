//! What each item wants, on machines of several kinds.

use std::fs;
use std::path::Path;

use quoll_tune::{Item, survey};

use crate::machine::{BANS, CPUS, LOGIN_LIMITS, Machine, SWAPPINESS};

const CLOCK: &str = "sys/devices/system/clocksource/clocksource0";
const SERVICE_LIMITS: &str = "run/systemd/system/quoll.service.d/50-quoll-tune.conf";

#[test]
fn a_server_gets_every_item() {
    let machine = Machine::server();
    assert!(survey(&machine.root).iter().all(Item::is_untuned));
    machine.apply();
    for (path, value) in [
        (&*format!("{CPUS}/cpufreq/policy7/scaling_governor"), "performance"),
        (&format!("{CPUS}/cpu7/cpuidle/state1/disable"), "0"),
        (&format!("{CPUS}/cpu7/cpuidle/state2/disable"), "1"),
        (&format!("{CLOCK}/current_clocksource"), "tsc"),
        ("sys/block/nvme0n1/queue/scheduler", "none"),
        ("sys/block/nvme0n1/queue/nomerges", "2"),
        ("sys/block/sda/queue/scheduler", "none [bfq]"),
        ("proc/irq/30/smp_affinity_list", "0-7"),
        ("proc/irq/31/smp_affinity_list", "0"),
        ("proc/irq/32/smp_affinity_list", "2"),
        // The card's own node comes first, and there each core before its second thread.
        ("proc/irq/98/smp_affinity_list", "4"),
        ("proc/irq/99/smp_affinity_list", "6"),
        ("proc/irq/100/smp_affinity_list", "5"),
        ("sys/class/net/eth0/queues/rx-0/rps_cpus", "00000092"),
        ("sys/class/net/eth0/queues/tx-1/xps_cpus", "00000049"),
        ("sys/class/net/eth0/queues/tx-2/xps_cpus", "00000024"),
        ("sys/class/net/lo/queues/rx-0/rps_cpus", "00"),
        ("proc/sys/net/core/somaxconn", "16384"),
        ("proc/sys/net/core/netdev_max_backlog", "16384"),
        ("proc/sys/net/ipv4/tcp_max_syn_backlog", "16384"),
        ("proc/sys/net/ipv4/tcp_rmem", "4096 131072 16777216"),
        ("proc/sys/net/ipv4/tcp_wmem", "4096 16384 16777216"),
        (SWAPPINESS, "1"),
        ("sys/kernel/mm/transparent_hugepage/enabled", "madvise"),
        ("sys/kernel/mm/transparent_hugepage/defrag", "defer"),
        ("proc/sys/fs/file-max", "2097152"),
        ("proc/sys/fs/nr_open", "1048576"),
    ] {
        assert_eq!(machine.read(path), value, "{path}");
    }
    for (path, end) in [
        (
            BANS,
            "\nExecStart=/usr/sbin/irqbalance -f $ARGS --banirq=31 --banirq=32 --banirq=98 --banirq=99 --banirq=100",
        ),
        ("run/systemd/system/timers.target.d/50-quoll-tune.conf", "\n[Unit]\nWants=fstrim.timer"),
        (SERVICE_LIMITS, "\n[Service]\nLimitNOFILE=1048576\nLimitMEMLOCK=infinity"),
        (LOGIN_LIMITS, "\nquoll - nofile 1048576\nquoll - memlock unlimited"),
    ] {
        assert!(machine.read(path).ends_with(end), "{}", machine.read(path));
    }
    assert!(survey(&machine.root).iter().all(|item| !item.is_untuned() && !item.steps.is_empty()));
}

#[test]
fn what_a_machine_lacks_is_passed_over() {
    let machine = Machine::bare();
    assert!(survey(&machine.root).iter().all(|item| item.steps.is_empty()));
    assert_eq!(machine.item("nvme-scheduler").why, "there is no NVMe drive");
    machine.write(SWAPPINESS, "60");
    machine.write("proc/sys/fs/nr_open", "plenty");
    assert_eq!((machine.apply(), machine.undo()), (1, 1));
}

#[test]
fn values_that_are_good_enough_stay() {
    let machine = Machine::server();
    machine.write(&format!("{CLOCK}/available_clocksource"), "kvm-clock tsc");
    machine.link("etc/systemd/system/timers.target.wants/fstrim.timer", Path::new("/lib/systemd/system/fstrim.timer"));
    for (item, path, value) in [
        ("swappiness", SWAPPINESS, "0"),
        ("system-files", "proc/sys/fs/file-max", "9223372036854775807"),
        ("receive-buffers", "proc/sys/net/ipv4/tcp_rmem", "4096\t131072\t33554432"),
        ("huge-pages", "sys/kernel/mm/transparent_hugepage/enabled", "[always] madvise never"),
        ("nvme-scheduler", "sys/block/nvme0n1/queue/scheduler", "none"),
        ("clock-source", &format!("{CLOCK}/current_clocksource"), "kvm-clock"),
        ("trim", "usr/lib/systemd/system/fstrim.timer", "[Timer]"),
    ] {
        machine.write(path, value);
        assert!(matches!(&machine.item(item).steps[..], [step] if !step.is_change()), "{item}");
    }
}

#[test]
fn a_clock_that_the_kernel_does_not_offer_is_not_chosen() {
    let machine = Machine::server();
    machine.write(&format!("{CLOCK}/available_clocksource"), "hpet acpi_pm tsc-early");
    assert!(machine.item("clock-source").steps.is_empty());
}

#[test]
fn interrupts_that_the_kernel_manages_stay() {
    let machine = Machine::server();
    machine.write("proc/irq/31/smp_affinity_list", "4-7");
    machine.write("proc/irq/32/smp_affinity_list", "0-3");
    assert_eq!(machine.wanted("nvme-interrupts"), ["CPU 4-7", "CPU 0-3"]);
    machine.chmod("proc/irq/99/smp_affinity_list", 0o444);
    assert_eq!(machine.wanted("nic-interrupts"), ["CPU 4", "CPU 6"]);
}

#[test]
fn a_virtio_card_receives_and_sends_each_queue_on_one_cpu_that_is_not_isolated() {
    let machine = Machine::bare();
    machine.add_cpus();
    machine.write(&format!("{CPUS}/isolated"), "0-5");
    let handlers = ["virtio2-input.0", "virtio2-output.0", "virtio2-input.1", "virtio2-output.1"];
    machine.add_device("sys/class/net/ens3", "card/virtio2", "0-7", 40, &handlers);
    machine.add_queues("ens3", 2);
    assert_eq!(machine.wanted("nic-interrupts"), ["CPU 6", "CPU 6", "CPU 7", "CPU 7"]);
    assert_eq!(machine.wanted("xps"), ["CPU 6", "CPU 7"]);
    assert!(machine.item("rps").steps.is_empty());

    machine.write("sys/class/net/ens3/operstate", "down");
    assert!(machine.item("nic-interrupts").steps.is_empty());
}

#[test]
fn the_operators_units_are_respected() {
    let machine = Machine::server();
    machine.write("etc/systemd/system/quoll.service.d/override.conf", "[Service]\r\n LimitNOFILE = 100000\r");
    machine.write("etc/systemd/system/irqbalance.service.d/10.conf", "ExecStart=\nExecStart=/bin/irqbalance \\\n-j");
    machine.link("etc/systemd/system/fstrim.timer", Path::new("/dev/null"));
    assert_eq!(machine.wanted("service-limits"), ["files 100000, memlock infinity"]);
    assert!(machine.item("trim").steps.is_empty());
    machine.apply();
    assert!(machine.read(SERVICE_LIMITS).ends_with("[Service]\nLimitMEMLOCK=infinity"));
    assert!(machine.read(BANS).contains("\nExecStart=/bin/irqbalance  -j --banirq=31"));
}

#[test]
fn bans_follow_the_interrupts() {
    let machine = Machine::server();
    machine.apply();
    fs::remove_dir_all(machine.path("sys/class/net/eth0")).unwrap();
    assert_eq!(machine.apply(), 1);
    assert!(machine.read(BANS).ends_with("$ARGS --banirq=31 --banirq=32"));
}
