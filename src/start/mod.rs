//! `quoll start`: runs a node until it is told to stop.

mod logs;

use std::io;
use std::path::{self, Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use futures_channel::oneshot;
use futures_util::future::{Either, select};
use quoll_core::settings::{Cpus, Notice, Settings, Sources};
use quoll_io::host;
use quoll_io::runtime::{Native, Runtime};
use quoll_net::{Node, Resources};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};
use tracing::{info, warn};

/// Ends the line that a node logs once it answers clients.
pub(crate) const READY: &str = "is ready";
/// After this the process ends, even if its disk or the reader of its log is stuck.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// For a shard's segments, journal, rings and links to other nodes.
const FILES_PER_SHARD: usize = 512;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Settings in the form of Kafka's server.properties
    file: Option<PathBuf>,
    /// A setting that beats the file and the environment
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let is_starting = Arc::new(AtomicBool::new(true));
    let stop = on_stop_signal(&is_starting).context("cannot handle signals")?;
    let (mut settings, notices) = load(arguments)?;
    let memory_bytes = settings.memory_bytes.unwrap_or_else(|| (host::memory_bytes() / 4) as usize);
    let mut resources = Resources::new(shard_cpus(&settings)?, memory_bytes);
    share_open_files(&mut settings, &mut resources);
    let (_logs, lost_audit_lines) = logs::start(&settings)?;
    keep_freed_memory();

    let serve = async || {
        let node = Node::<Native>::start(settings.clone(), &resources).await?;
        Native::spawn(logs::report_losses::<Native>(lost_audit_lines.clone()));
        is_starting.store(false, Ordering::SeqCst);
        // Only now, so that a start which fails prints nothing but its reason.
        notices
            .iter()
            .for_each(|Notice { is_warning, text }| if *is_warning { warn!("{text}") } else { info!("{text}") });
        introduce(&node, &settings, &resources);
        let failure = async {
            if let Either::Left((cluster, _)) = select(pin!(node.ready()), pin!(node.failure())).await {
                info!("node {} of cluster {cluster:?} {READY}", settings.node_id);
            }
            node.failure().await.to_owned()
        };
        if let Either::Left((reason, _)) = select(pin!(failure), stop).await {
            bail!(reason);
        }
        node.stop().await;
        info!("stopped");
        Ok(())
    };
    Native::run_with(settings.process.runtime, resources.cpus[0], serve)?
}

pub(crate) fn load(arguments: &Arguments) -> Result<(Settings, Vec<Notice>)> {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let env: Vec<_> = env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
    Ok(Settings::load(&Sources {
        file: arguments.file.as_deref(),
        env: &env,
        overrides: &arguments.overrides,
        host_name: &host::host_name(),
        read: &|path: &Path| fs::read(path),
    })?)
}

/// The CPU of each shard, if it is pinned.
fn shard_cpus(settings: &Settings) -> Result<Vec<Option<usize>>> {
    let allowed = host::allowed_cpus().context("cannot tell which CPUs this process may use")?;
    let (cpus, usual_count) = match &settings.cpus {
        Cpus::Any => return Ok(vec![None; settings.shards.unwrap_or_else(host::usable_cores)]),
        Cpus::Allowed => (&allowed, host::usable_cores()),
        Cpus::List(cpus) => (cpus, cpus.len()),
    };
    if let Some(cpu) = cpus.iter().find(|cpu| !allowed.contains(cpu)) {
        bail!("quoll.cpus names CPU {cpu}, and this process may use only {allowed:?}");
    }
    let count = settings.shards.unwrap_or(usual_count);
    let have = cpus.len();
    ensure!(
        count <= have,
        "quoll.shards is {count}, and there are {have} CPUs to pin to; lower it, or set quoll.cpus=any"
    );
    Ok(cpus[..count].iter().copied().map(Some).collect())
}

/// Clients may not use up the open files, since a node that cannot open a segment has to wait.
fn share_open_files(settings: &mut Settings, resources: &mut Resources) {
    let files = host::raise_open_file_limit().map_or(usize::MAX, |files| files as usize);
    let per_shard = FILES_PER_SHARD.min(files / 2 / resources.cpus.len());
    settings.max_connections = settings.max_connections.min(files - per_shard * resources.cpus.len());
    // Where files are few, rings and journals need most of a shard's.
    resources.store.open_files = (per_shard * per_shard / (2 * FILES_PER_SHARD)).max(1);
}

/// A node that `is_starting` owes clients nothing and its recovery survives a crash, so it ends at once.
fn on_stop_signal(is_starting: &Arc<AtomicBool>) -> io::Result<oneshot::Receiver<()>> {
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_shutdown(signal, 0, is_starting.clone())?;
    }
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    let (stop, stopped) = oneshot::channel();
    let wait = move || {
        signals.forever().next();
        stop.send(()).ok();
        thread::sleep(STOP_TIMEOUT);
        low_level::exit(crate::FAILED.into());
    };
    thread::Builder::new().name("signals".into()).spawn(wait)?;
    Ok(stopped)
}

/// The budget bounds it, and getting it back from the kernel would stall a shard for each page.
fn keep_freed_memory() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, -1);
}

fn introduce(node: &Node<Native>, settings: &Settings, resources: &Resources) {
    for endpoint in node.endpoints() {
        info!("listening on {} for {}, advertised as {}", endpoint.bound, endpoint.name, endpoint.advertised);
    }
    node.http_address().inspect(|address| info!("serving /metrics, /health and /ready at http://{address}"));
    let show = |folder: PathBuf| format!("{:?}", path::absolute(&folder).unwrap_or(folder));
    let folders = Vec::from_iter(settings.folders().into_iter().map(show)).join(" and ");
    let mode =
        if node.is_direct() { "direct I/O" } else { "buffered, flushed I/O, as this file system has no O_DIRECT" };
    let (version, shards, backend) = (env!("CARGO_PKG_VERSION"), resources.cpus.len(), Native::backend());
    info!("Quoll {version} with {shards} shard(s), data in {folders}, {backend} with {mode}");
    if let Some(refusal) = Native::refusal() {
        warn!("falling back to the slower epoll, which is as durable; {refusal}");
    }
}
