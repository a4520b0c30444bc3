//! `quoll inspect`: reads or salvages the data folders of a node that is down.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use quoll_core::ids::{LogIndex, Offset};
use quoll_io::runtime::Native;
use quoll_io::store::{Entry, Error, Folder, Inspection, Log, Seek};
use quoll_net::{Loss, Salvage};
use quoll_wire::batch;
use serde_json::{Value, json};

use crate::output::{json_line, print, record_json, sections, table, unless_unread};

const READ_BYTES: usize = 1 << 20;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show whose folder it is, and each log in it
    List(Report),
    /// Check the journals and every segment, and say which offsets cannot be read
    Verify(Report),
    /// Print a line of JSON for each entry of one log
    Dump(Dump),
    /// Say which offsets must be given up for the node to go on, and with --give-up do that
    Salvage(Rescue),
    /// Let a folder be used again after the one with its node's metadata is lost for good
    Release {
        /// A folder that log.dirs names
        folder: PathBuf,
    },
}

#[derive(clap::Args)]
pub(crate) struct Report {
    /// A folder that log.dirs names
    folder: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Dump {
    /// A folder that log.dirs names
    folder: PathBuf,
    /// As `list` shows it, such as orders-3, or with its replica, such as orders-3.17
    log: String,
    /// Start with the batch that holds this offset
    #[arg(long, value_name = "OFFSET")]
    from: Option<i64>,
    /// Add each batch's records
    #[arg(long)]
    records: bool,
}

#[derive(clap::Args)]
pub(crate) struct Rescue {
    /// All of the node's data folders
    #[arg(required = true)]
    folders: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Go ahead without folders that are lost
    #[arg(long)]
    partial: bool,
    /// Change the folder. What is given up is gone for good
    #[arg(long)]
    give_up: bool,
    /// Also a log that has other replicas, when none of them has a good copy; may be repeated
    #[arg(long, value_name = "LOG")]
    replicated: Vec<String>,
    /// Have the controller go on from this voter alone, when the others' folders are lost for good
    #[arg(long)]
    controller: bool,
}

pub(crate) fn run(command: &Command) -> Result<()> {
    let folders = match command {
        Command::List(Report { folder, .. })
        | Command::Verify(Report { folder, .. })
        | Command::Dump(Dump { folder, .. })
        | Command::Release { folder } => std::slice::from_ref(folder),
        Command::Salvage(wanted) => &wanted.folders[..],
    };
    if let Some(folder) = folders.iter().find(|folder| !folder.is_dir()) {
        bail!("there is no folder {folder:?}");
    }
    Native::run(None, async || {
        let open = async || Inspection::<Native>::open(&folders[0], false).await;
        match command {
            Command::List(report) => unless_unread(list(&open().await?, report.json)),
            Command::Verify(report) => verify(&open().await?, report.json).await,
            Command::Dump(wanted) => unless_unread(dump(&open().await?, wanted).await),
            Command::Salvage(wanted) => unless_unread(salvage(wanted).await),
            Command::Release { folder } => {
                Folder::<Native>::release(folder).await?;
                let told = print("Released. The node takes it in at its next start, if it has an empty folder too.\n");
                unless_unread(told.map_err(Into::into))
            }
        }
    })?
}

/// By name, each with its shard.
fn logs(inspection: &Inspection<Native>) -> Vec<(usize, &Log<Native>)> {
    let shards =
        inspection.shards.iter().enumerate().filter_map(|(shard, opened)| Some((shard, opened.as_ref().ok()?)));
    let mut logs = Vec::from_iter(shards.flat_map(|(shard, (_, logs))| logs.iter().map(move |log| (shard, log))));
    logs.sort_by_cached_key(|(_, log)| log.descriptor().name);
    logs
}

fn journal_damage(inspection: &Inspection<Native>) -> impl Iterator<Item = &Error> {
    inspection.shards.iter().flat_map(|opened| match opened {
        Ok((store, _)) => store.journal_gaps(),
        Err(error) => std::slice::from_ref(error),
    })
}

fn check_journals(inspection: &Inspection<Native>) -> Result<()> {
    journal_damage(inspection).next().map_or(Ok(()), |error| Err(anyhow!("some logs may be missing or short: {error}")))
}

async fn salvage(wanted: &Rescue) -> Result<()> {
    let salvage = Salvage {
        gives_up: wanted.give_up,
        replicated: wanted.replicated.clone(),
        refounds_controller: wanted.controller,
        is_partial: wanted.partial,
    };
    let describe = |(log, loss): (String, Loss)| match loss {
        Loss::Offsets(offsets) => {
            json!({ "log": log, "from_offset": offsets.start.0, "before_offset": offsets.end.0, "what": "these records" })
        }
        Loss::AnyFrom(offset) => json!({ "log": log, "from_offset": offset.0, "what": "any records from here on" }),
        Loss::Changes => json!({ "log": log, "what": "any changes of metadata, ACLs and users that this copy lacks" }),
    };
    let losses = Vec::from_iter(salvage.run::<Native>(&wanted.folders).await?.into_iter().map(describe));
    let verdict = match (wanted.give_up, losses.is_empty()) {
        (true, true) => "No record was given up.\n",
        (true, false) => "This was given up:\n",
        (false, true) => "Nothing was changed. With --give-up, no record would be given up.\n",
        (false, false) => "Nothing was changed. With --give-up, this would be given up:\n",
    };
    let report = json!({ "given_up": wanted.give_up, "losses": losses });
    let losses = [("losses", "log from_offset before_offset what")];
    Ok(print(&if wanted.json { json_line(report) } else { verdict.to_owned() + &sections(&report, &losses) })?)
}

fn list(inspection: &Inspection<Native>, as_json: bool) -> Result<()> {
    let describe = |(shard, log): (usize, &Log<Native>)| {
        json!({
            "log": log.descriptor().name,
            "replica": log.descriptor().replica.0,
            "shard": shard,
            "term": log.vote().term.0,
            "last_term": log.term(log.last_index()).map(|term| term.0),
            "last_index": log.last_index().0,
            "in_doubt": log.doubt().is_some(),
            "end_offset": log.end_offset().0,
            "segments": log.segments().len(),
            "bytes": log.size_bytes(),
        })
    };
    let folder = &inspection.folder;
    let report = json!({
        "node": folder.node().0,
        "cluster": folder.founding().map(|founding| &founding.cluster_id),
        "folder": folder.id().to_string(),
        "has_metadata": folder.is_home(),
        "shards": inspection.shards.len(),
        "logs": Value::from_iter(logs(inspection).into_iter().map(describe)),
    });
    let logs = [("logs", "log replica shard term last_term last_index end_offset segments bytes in_doubt")];
    print(&if as_json {
        json_line(report)
    } else {
        table(&report, "node cluster folder has_metadata shards") + &sections(&report, &logs)
    })?;
    check_journals(inspection)
}

async fn verify(inspection: &Inspection<Native>, as_json: bool) -> Result<()> {
    let mut damage = Vec::from_iter(journal_damage(inspection).map(|error| json!({ "cause": error.to_string() })));
    let (logs, mut segments) = (logs(inspection), 0);
    for (_, log) in &logs {
        for segment in log.segments() {
            segments += 1;
            damage.extend(log.verify(segment, async |_| ()).await.into_iter().map(|found| {
                json!({
                    "log": log.descriptor().name,
                    "from_offset": found.offsets.start.0,
                    "before_offset": found.offsets.end.0,
                    "cause": found.cause.to_string(),
                })
            }));
        }
    }
    let count = damage.len();
    let report = json!({ "logs": logs.len(), "segments": segments, "damaged": count, "damage": damage });
    let damage = [("damage", "log from_offset before_offset cause")];
    let text =
        if as_json { json_line(report) } else { table(&report, "logs segments damaged") + &sections(&report, &damage) };
    unless_unread(print(&text).map_err(Into::into))?;
    ensure!(count == 0, "the folder is damaged in {count} place(s)");
    Ok(())
}

async fn dump(inspection: &Inspection<Native>, wanted: &Dump) -> Result<()> {
    let name = &wanted.log;
    let mut logs = logs(inspection);
    logs.retain(|(_, log)| {
        let descriptor = log.descriptor();
        descriptor.name == *name || format!("{}.{}", descriptor.name, descriptor.replica) == *name
    });
    let log = match logs[..] {
        [(_, log)] => log,
        [] => {
            return check_journals(inspection)
                .and(Err(anyhow!("there is no log {name:?}; `quoll inspect list` shows them")));
        }
        _ => bail!("several logs are named {name:?}; add a dot and the replica"),
    };
    let mut out = BufWriter::new(io::stdout());
    let mut seek = wanted.from.map_or(Seek::Index(LogIndex(0)), |offset| Seek::Offset(Offset(offset)));
    loop {
        let entries = log.read(seek, READ_BYTES).await;
        let entries = entries.context("cannot read on; `quoll inspect verify` says which offset to give --from")?;
        let Some(last) = entries.last() else { return Ok(out.flush()?) };
        seek = Seek::Index(last.index.next());
        for entry in &entries {
            out.write_all(json_line(describe(entry, wanted.records)?).as_bytes())?;
        }
    }
}

fn describe(entry: &Entry, with_records: bool) -> Result<Value> {
    let mut object = json!({
        "index": entry.index.0,
        "term": entry.term.0,
        "kind": format!("{:?}", entry.kind).to_lowercase(),
        "offset": entry.offset.0,
        "bytes": entry.payload.len(),
    });
    let Some(header) = entry.batch() else { return Ok(object) };
    object["batch"] = json!({
        "count": header.record_count(),
        "max_timestamp": header.max_timestamp(),
        "producer_id": header.producer_id(),
        "producer_epoch": header.producer_epoch(),
        "sequence": header.base_sequence(),
        "transactional": header.is_transactional(),
        "commits": batch::read_marker(&entry.payload).map(|(commits, _)| commits),
    });
    if with_records {
        let mut records = Vec::new();
        let keep = |record: batch::Record<'_>| {
            records.push(record_json(record));
            ControlFlow::Continue(())
        };
        batch::for_each_record(&entry.payload, keep).map_err(|rejection| anyhow!(rejection.message))?;
        object["records"] = records.into();
    }
    Ok(object)
}
