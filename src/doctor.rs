//! `quoll doctor`: checks a node's settings and this machine, and says what to do about each finding.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use quoll_core::settings::{Address, Cpus, Notice, RuntimeChoice, Settings};
use quoll_io::host;
use quoll_io::store::folder_owner;
use quoll_tune::doctor::{self, Check, Finding, IoUring, Level, Listener, Node, Owner, Process};
use serde_json::json;

use crate::output::{escape, json_line, show};
use crate::start;
use crate::tune::open_root;

const SETTINGS: Check = Check("settings");

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Arguments {
    #[command(flatten)]
    settings: start::Arguments,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// A folder that stands in for /, for the items of `quoll tune` only
    #[arg(long, value_name = "FOLDER", default_value = "/")]
    root: PathBuf,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let (root, mut findings) = (open_root(&arguments.root)?, Vec::new());
    let settings = match start::load(&arguments.settings) {
        Ok((settings, notices)) => {
            findings.push(SETTINGS.ok(format!("valid, for node {}", settings.node_id)));
            findings.extend(notices.iter().map(notice).chain(security(&settings)));
            findings.extend(doctor::examine_node(&node(&settings, &settings.folders())));
            settings
        }
        Err(error) => {
            findings.push(SETTINGS.failure(error, "correct that, and then folders and addresses can be checked too"));
            Settings::from_pairs(&[])?
        }
    };
    findings.extend(doctor::examine_process(&process(&settings)?));
    findings.push(doctor::examine_tuning(&root));

    show(&if arguments.json { as_json(&findings) } else { findings.iter().map(as_text).collect() })?;
    let failures = findings.iter().filter(|finding| finding.level == Level::Failure).count();
    ensure!(failures == 0, "{failures} finding(s) would stop a node");
    Ok(())
}

fn notice(Notice { is_warning, text }: &Notice) -> Finding {
    if *is_warning { SETTINGS.warning(text, "correct that setting, unless it is meant") } else { SETTINGS.ok(text) }
}

fn security(settings: &Settings) -> Option<Finding> {
    let check = Check("security");
    match quoll_net::check_security(settings) {
        Ok(()) => settings.security.is_any_on().then(|| check.ok("stores, logins and keys can be loaded")),
        Err(reason) => Some(check.failure(reason, "correct that setting, and let the node's user read its files")),
    }
}

fn node<'a>(settings: &'a Settings, folders: &'a [PathBuf]) -> Node<'a> {
    fn listener<'a>(name: &'a str, bind: &'a Address, advertised_host: Option<&'a str>) -> Listener<'a> {
        Listener { name, host: &bind.host, port: bind.port, advertised_host }
    }
    let kafka = settings.listeners.iter().map(|it| listener(&it.name, &it.bind, Some(&it.advertised.host)));
    let http = settings.process.http_listener.iter().map(|bind| listener("quoll.http.listener", bind, None));
    Node {
        owner: Owner { node: settings.node_id.0, cluster: settings.cluster_id.clone() },
        folders,
        reserve_bytes: settings.disk_reserve_bytes,
        audit_file: settings.security.audit_file.as_deref(),
        listeners: kafka.chain(http).collect(),
        seeds: settings.seeds.iter().map(|seed| &*seed.address.host).collect(),
        read_owner: |bytes| folder_owner(bytes).map(|(node, cluster)| Owner { node: node.0, cluster }),
        look_up: doctor::look_up,
    }
}

fn process(settings: &Settings) -> Result<Process> {
    let allowed_cpus = host::allowed_cpus().context("cannot tell which CPUs this process may use")?;
    let (wanted_cpus, usual_shards) = match &settings.cpus {
        Cpus::Any => (None, host::usable_cores()),
        Cpus::Allowed => (Some(allowed_cpus.clone()), host::usable_cores()),
        Cpus::List(cpus) => (Some(cpus.clone()), cpus.len()),
    };
    Ok(Process {
        io_uring: match settings.process.runtime {
            RuntimeChoice::IoUring => IoUring::Required,
            RuntimeChoice::Auto => IoUring::Preferred,
            RuntimeChoice::Epoll => IoUring::Unused,
        },
        shards: settings.shards.unwrap_or(usual_shards),
        wanted_cpus,
        allowed_cpus,
        wanted_memory_bytes: settings.memory_bytes.map(|bytes| bytes as u64),
        memory_bytes: host::memory_bytes(),
    })
}

fn as_text(Finding { check, level, text, remedy }: &Finding) -> String {
    let line = |level: &str, check: &str, text: &str| format!("{level:9}{check:13}{}\n", escape(text.as_bytes()));
    line(name(*level), check, text) + &remedy.as_ref().map_or_else(String::new, |remedy| line("", "  remedy:", remedy))
}

fn as_json(findings: &[Finding]) -> String {
    let object =
        |it: &Finding| json!({ "check": it.check, "level": name(it.level), "text": it.text, "remedy": it.remedy });
    json_line(findings.iter().map(object).collect())
}

fn name(level: Level) -> &'static str {
    match level {
        Level::Ok => "ok",
        Level::Warning => "warning",
        Level::Failure => "failure",
    }
}
