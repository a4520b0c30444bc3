//! The queues of NVMe drives, and trimming.

use crate::plan::{OwnFile, Step, Steps, any};
use crate::root::Root;
use crate::systemd::{self, Unit};

const DRIVES: &str = "sys/block";

pub(super) const TRIM_TIMER: OwnFile = OwnFile {
    path: "run/systemd/system/timers.target.d/50-quoll-tune.conf",
    after_adding: &["daemon-reload", "--no-block start fstrim.timer"],
    after_removing: &["daemon-reload", "--no-block stop fstrim.timer"],
};

pub(super) fn queues(root: &Root, setting: &str, wanted: &str) -> Steps {
    let step = |drive: String| Step::one_of(root, format!("{DRIVES}/{drive}/queue/{setting}"), &[wanted]);
    any(root.list(DRIVES, "nvme").into_iter().filter_map(step), "there is no NVMe drive")
}

pub(super) fn trim(root: &Root) -> Steps {
    let can_trim = |drive: &String| {
        let most = root.value(&format!("{DRIVES}/{drive}/queue/discard_max_bytes"));
        root.has(&format!("{DRIVES}/{drive}/device")) && most.is_some_and(|bytes| bytes != "0")
    };
    if !root.list(DRIVES, "").iter().any(can_trim) {
        return Err("no drive can be trimmed");
    }
    if !systemd::is_running(root) || Unit::read(root, "fstrim.timer").is_none() {
        return Err("there is no fstrim.timer; run `fstrim --all` weekly");
    }
    let on = "fstrim.timer on";
    match systemd::locate(root, "timers.target.wants/fstrim.timer") {
        Some(link) => Ok(vec![Step::keep(link, on.to_owned())]),
        None => TRIM_TIMER.step(root, "[Unit]\nWants=fstrim.timer\n", "fstrim.timer off", on),
    }
}
