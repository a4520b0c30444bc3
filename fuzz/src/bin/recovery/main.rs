//! A data folder that the input has altered, on a simulated disk. It is opened, read, written to, and opened again.
//!
//! The first byte chooses the sample folder and what is done with it. Damage that is left raw must never be served.
//! A forgery has valid checksums, and its whole journal comes from the input. It may be taken at its word or refused.

#![no_main]

mod edit;
mod journal;

#[path = "../../../../io/tests/store/forgery.rs"]
mod forgery;
#[path = "../../../../io/tests/store/samples.rs"]
mod samples;
#[allow(dead_code)]
#[path = "../../../../io/tests/store/support.rs"]
mod support;
#[path = "../../../../io/tests/store/usage.rs"]
mod usage;

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use quoll_fuzz::{memory, pieces};
use quoll_io::runtime::sim::{Machine, Sim, World};
use quoll_io::store::{Entry, Inspection, Kind, Log};

use crate::edit::Files;
use crate::forgery::Commit;
use crate::samples::Sample;
use crate::support::{Node, ROOT};

/// The simulated disk is in memory too.
const MEMORY_BYTES: usize = 16 << 20;
/// More take more time than they are worth.
const MAX_PIECES: usize = 64;

/// Bits of the first byte. The lowest two are the sample.
const FORGED: u8 = 1 << 2;
const RESHARDED: u8 = 1 << 3;
const SALVAGED: u8 = 1 << 4;

struct Original {
    files: Files,
    journal: Vec<Commit>,
    written: Vec<Entry>,
}

static ORIGINALS: LazyLock<[Original; Sample::ALL.len()]> = LazyLock::new(|| {
    Sample::ALL.map(|sample| {
        World::run(0, async |world| {
            let machine = world.machine("node");
            let written = sample.write(&machine).await;
            Original { files: Files::of(&machine), journal: forgery::read_journal(&machine), written }
        })
    })
});

fn alter(machine: &Machine, original: &Original, is_forged: bool, pieces: &[&[u8]]) {
    let mut files = original.files.clone();
    if is_forged {
        files.remove_journal();
    }
    pieces.iter().filter_map(|piece| piece.strip_prefix(&[edit::MARK])).for_each(|edit| files.edit(edit));
    if is_forged {
        files.reseal();
    }
    files.plant(machine);
    if is_forged {
        journal::plant(machine, original, pieces);
    }
}

/// `written` is `None` for a forgery.
async fn check_reads(log: &Log<Sim>, written: Option<&[Entry]>) {
    for entry in usage::read_every_way(log).await {
        let is_filler = entry.kind == Kind::Noop && entry.index > log.last_sound_index();
        assert!(is_filler || written.is_none_or(|written| written.contains(&entry)), "nobody wrote {entry:?}");
    }
}

async fn recover(machine: &Machine, choices: u8, shard_count: usize, written: Option<&'static [Entry]>) {
    // An inspection has a real node's limits, which allow a forgery more memory than the budget.
    if written.is_some() && choices & SALVAGED != 0 {
        let inspect = async move || {
            let Ok(inspection) = Inspection::<Sim>::open(ROOT.as_ref(), false).await else { return };
            for log in inspection.shards.iter().flatten().flat_map(|(_, logs)| logs) {
                check_reads(log, written).await;
            }
        };
        machine.run(inspect).await.unwrap();
    }
    let run = async move || {
        let Ok(node) = Node::open(shard_count).await else { return false };
        for log in &node.logs {
            check_reads(log, written).await;
            if choices & SALVAGED == 0 { usage::write_every_way(log).await } else { usage::salvage(log).await }
        }
        true
    };
    let run_again = async move || match Node::open(shard_count).await {
        Ok(node) => {
            for log in &node.logs {
                usage::read_every_way(log).await;
            }
        }
        Err(error) => assert!(written.is_none(), "a folder that had opened is now refused: {error}"),
    };
    if machine.run(run).await.unwrap() {
        machine.run(run_again).await.unwrap();
    }
}

fn start() {
    memory::lift_budget_on_panic();
    let mut seeds = Vec::new();
    for (sample, original) in (0..).zip(&*ORIGINALS) {
        for choices in [0, RESHARDED, SALVAGED].map(|choices| sample | choices) {
            let forged = [vec![vec![choices | FORGED]], journal::pieces(&original.journal)].concat();
            seeds.push(pieces::join(forged.clone()));
            for edit in edit::samples(&original.files) {
                seeds.push(pieces::join([vec![choices], edit.clone()]));
                seeds.push(pieces::join(forged.iter().cloned().chain([edit])));
            }
        }
    }
    quoll_fuzz::write_seeds(seeds);
}

fuzz_target!(init: start(), |input: &[u8]| {
    let mut pieces = pieces::split(input);
    pieces.truncate(MAX_PIECES);
    let Some((&&[choices], pieces)) = pieces.split_first() else { return };
    let Some(original) = ORIGINALS.get(usize::from(choices & 0b11)) else { return };
    let is_forged = choices & FORGED != 0;
    memory::within(MEMORY_BYTES, || {
        World::run(0, async |world| {
            let machine = world.machine("node");
            alter(&machine, original, is_forged, pieces);
            // A forged identity may claim two shards already, and `Node` checks that logs were dealt out.
            let identity = machine.files().first().map(|path| machine.read(path));
            let is_resharded = choices & RESHARDED != 0 && identity.as_deref() == Some(original.files.identity());
            recover(&machine, choices, 1 + usize::from(is_resharded), (!is_forged).then_some(&original.written)).await;
        });
    });
});
