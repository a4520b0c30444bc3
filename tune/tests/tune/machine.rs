//! Fake /sys and /proc trees, laid out as Linux lays them out.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use quoll_tune::{Item, Outcome, Root, apply, script, survey, undo};
use tempfile::TempDir;

pub(crate) const CPUS: &str = "sys/devices/system/cpu";
pub(crate) const SWAPPINESS: &str = "proc/sys/vm/swappiness";
pub(crate) const BOOT_ID: &str = "proc/sys/kernel/random/boot_id";
pub(crate) const RECORD: &str = "var/lib/quoll-tune/originals";
pub(crate) const BANS: &str = "run/systemd/system/irqbalance.service.d/50-quoll-tune.conf";
pub(crate) const LOGIN_LIMITS: &str = "etc/security/limits.d/50-quoll-tune.conf";

pub(crate) struct Machine {
    home: TempDir,
    pub(crate) root: Root,
}

impl Machine {
    const FOLDER: &str = "it's a \"$(root)\" `x`\n\\";

    pub(crate) fn bare() -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join(Self::FOLDER)).unwrap();
        Self { root: Root::open(&home.path().join(Self::FOLDER)).unwrap(), home }
    }

    /// Untuned, with 2 NUMA nodes of 2 cores of 2 threads, an NVMe drive, a disk and a network card on the second node.
    pub(crate) fn server() -> Self {
        let machine = Self::bare();
        machine.add_cpus();
        for (path, text) in [
            (BOOT_ID, "first"),
            (SWAPPINESS, "60"),
            ("proc/sys/net/core/somaxconn", "4096"),
            ("proc/sys/net/core/netdev_max_backlog", "1000"),
            ("proc/sys/net/ipv4/tcp_max_syn_backlog", "2048"),
            ("proc/sys/net/ipv4/tcp_rmem", "4096\t131072\t6291456"),
            ("proc/sys/net/ipv4/tcp_wmem", "4096\t16384\t4194304"),
            ("proc/sys/fs/file-max", "100000"),
            ("proc/sys/fs/nr_open", "65536"),
            ("sys/kernel/mm/transparent_hugepage/enabled", "always madvise [never]"),
            ("sys/kernel/mm/transparent_hugepage/defrag", "always defer defer+madvise [madvise] never"),
            ("sys/devices/system/clocksource/clocksource0/available_clocksource", "tsc hpet acpi_pm "),
            ("sys/devices/system/clocksource/clocksource0/current_clocksource", "hpet"),
            ("sys/block/nvme0n1/queue/scheduler", "none [mq-deadline] kyber "),
            ("sys/block/nvme0n1/queue/nomerges", "0"),
            ("sys/block/nvme0n1/queue/discard_max_bytes", "2199023255040"),
            ("sys/block/nvme0n1/device/model", "fast"),
            ("sys/block/sda/queue/scheduler", "none [bfq]"),
            ("sys/class/net/lo/queues/rx-0/rps_cpus", "00"),
            ("etc/passwd", "root:x:0:0::/root:/bin/sh\nquoll:x:999:999::/var/lib/quoll:/usr/sbin/nologin"),
            ("etc/security/limits.d/other.conf", "* - core 0"),
            ("run/systemd/system/other.service", "[Service]"),
            ("usr/lib/systemd/system/fstrim.timer", "[Timer]\nOnCalendar=weekly"),
            ("usr/lib/systemd/system/quoll.service", "[Service]\nUser=quoll"),
            ("usr/lib/systemd/system/irqbalance.service", "[Service]\nExecStart=/usr/sbin/irqbalance -f $ARGS"),
        ] {
            machine.write(path, text);
        }
        machine.add_device("sys/class/nvme/nvme0", "drive", "0-3", 30, &["nvme0q0", "nvme0q1", "nvme0q2"]);
        machine.add_device("sys/class/net/eth0", "card", "4-7", 98, &["eth0-TxRx-0", "eth0-TxRx-1", "eth0-TxRx-2"]);
        machine.add_queues("eth0", 3);
        machine
    }

    pub(crate) fn add_cpus(&self) {
        self.write(&format!("{CPUS}/online"), "0-7");
        self.write(&format!("{CPUS}/nohz_full"), "  (null)");
        for cpu in 0..8 {
            let (policy, folder) = (format!("{CPUS}/cpufreq/policy{cpu}"), format!("{CPUS}/cpu{cpu}"));
            self.write(&format!("{policy}/scaling_available_governors"), "performance powersave");
            self.write(&format!("{policy}/scaling_governor"), "powersave");
            self.write(&format!("{folder}/topology/thread_siblings_list"), &format!("{}-{}", cpu & !1, cpu | 1));
            for (state, (name, latency)) in [("POLL", "0"), ("C1E", "10"), ("C6", "133")].into_iter().enumerate() {
                for (file, text) in [("name", name), ("latency", latency), ("disable", "0")] {
                    self.write(&format!("{folder}/cpuidle/state{state}/{file}"), text);
                }
            }
        }
    }

    /// `device` is below its PCI device if it has a slash.
    pub(crate) fn add_device(&self, class: &str, device: &str, near: &str, first_interrupt: usize, handlers: &[&str]) {
        let pci = format!("sys/devices/pci/{}", device.split('/').next().unwrap());
        self.write(&format!("sys/devices/pci/{device}/vendor"), "0x1234");
        self.write(&format!("{pci}/local_cpulist"), near);
        self.link(&format!("{class}/device"), Path::new(&format!("../../../devices/pci/{device}")));
        for (number, handler) in (first_interrupt..).zip(handlers) {
            self.write(&format!("{pci}/msi_irqs/{number}"), "msix");
            self.write(&format!("proc/irq/{number}/smp_affinity_list"), "0-7");
            fs::create_dir(self.path(&format!("proc/irq/{number}/{handler}"))).unwrap();
        }
    }

    pub(crate) fn add_queues(&self, interface: &str, count: usize) {
        for queue in 0..count {
            self.write(&format!("sys/class/net/{interface}/queues/rx-{queue}/rps_cpus"), "00");
            self.write(&format!("sys/class/net/{interface}/queues/tx-{queue}/xps_cpus"), "00");
        }
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.home.path().join(Self::FOLDER).join(path)
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), format!("{text}\n")).unwrap();
    }

    pub(crate) fn link(&self, path: &str, target: &Path) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        symlink(target, self.path(path)).unwrap();
    }

    pub(crate) fn chmod(&self, path: &str, mode: u32) {
        fs::set_permissions(self.path(path), Permissions::from_mode(mode)).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap().trim_end().to_owned()
    }

    /// The mode and the text of every file.
    pub(crate) fn files(&self) -> BTreeMap<PathBuf, (u32, String)> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![self.path("")]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let (path, metadata) = (entry.path(), entry.metadata().unwrap());
                if metadata.is_dir() {
                    folders.push(path);
                } else if metadata.is_file() {
                    let name = path.strip_prefix(self.path("")).unwrap().to_owned();
                    files.insert(name, (metadata.permissions().mode(), fs::read_to_string(path).unwrap()));
                }
            }
        }
        files
    }

    pub(crate) fn item(&self, name: &str) -> Item {
        survey(&self.root).into_iter().find(|item| item.name == name).unwrap()
    }

    pub(crate) fn wanted(&self, name: &str) -> Vec<String> {
        self.item(name).steps.into_iter().map(|step| step.wanted).collect()
    }

    /// Returns how many changes it made, all of which must succeed.
    pub(crate) fn apply(&self) -> usize {
        count(apply(&self.root, &survey(&self.root)).unwrap())
    }

    pub(crate) fn undo(&self) -> usize {
        count(undo(&self.root).unwrap())
    }

    pub(crate) fn script(&self) -> String {
        script(&self.root, &survey(&self.root)).unwrap()
    }

    pub(crate) fn run(&self, script: &str) -> Output {
        let home = self.home.path().canonicalize().unwrap();
        assert!(script.contains(&format!("\nroot='{}/", home.display())), "the script would tune this machine");
        fs::write(home.join("script"), script).unwrap();
        Command::new("sh").arg("script").current_dir(home).output().unwrap()
    }
}

fn count(outcomes: Vec<Outcome>) -> usize {
    for Outcome { path, result } in &outcomes {
        assert!(result.is_ok(), "{path}: {result:?}");
    }
    outcomes.len()
}
