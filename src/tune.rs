//! `quoll tune`: shows, sets or restores the Linux settings that a node runs best with.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use quoll_tune::{Item, Outcome, Root, Step, apply, script, survey, undo};
use serde_json::{Value, json};

use crate::output::{escape, json_line, show, table, warn};

/// A machine may have hundreds of interrupts.
const MAX_VALUES_IN_A_CELL: usize = 2;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Set the wanted values, and record the old ones
    #[arg(long, group = "mode")]
    apply: bool,
    /// Restore the old values
    #[arg(long, group = "mode")]
    undo: bool,
    /// Print a shell script that does what --apply would
    #[arg(long, group = "mode")]
    script: bool,
    /// Print JSON, with every file of each item
    #[arg(long, group = "mode")]
    json: bool,
    /// A folder that stands in for /; nothing outside it is changed
    #[arg(long, value_name = "FOLDER", default_value = "/")]
    root: PathBuf,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let root = open_root(&arguments.root)?;
    if arguments.undo {
        let refused = report(&undo(&root)?, "restored")?;
        ensure!(refused == 0, "{refused} setting(s) could not be restored; their old values stay on record");
        return Ok(());
    }
    let items = survey(&root);
    if arguments.apply {
        report(&apply(&root, &items)?, "changed")?;
        return Ok(());
    }
    show(&if arguments.script {
        script(&root, &items).context("cannot make a script")?
    } else if arguments.json {
        json_line(items.iter().map(details).collect())
    } else {
        overview(&items)
    })
}

pub(crate) fn open_root(folder: &Path) -> Result<Root> {
    Root::open(folder).with_context(|| format!("cannot use {folder:?} as --root"))
}

/// Returns how many were refused.
fn report(outcomes: &[Outcome], verb: &str) -> Result<usize> {
    let mut refused = 0;
    for Outcome { path, result } in outcomes {
        match result {
            Ok(()) => show(&format!("{verb} /{}\n", escape(path.as_bytes())))?,
            Err(error) => warn(&format!("passed over /{path}: {error}")),
        }
        refused += usize::from(result.is_err());
    }
    show(&format!("{} {verb}, {refused} refused.\n", outcomes.len() - refused))?;
    Ok(refused)
}

fn overview(items: &[Item]) -> String {
    let row = |item: &Item| {
        // What is to change matters more than what is in order.
        let steps = || item.steps.iter().filter(|step| step.is_change() || !item.is_untuned());
        let (current, wanted) = (abridge(steps().map(|step| &step.current)), abridge(steps().map(|step| &step.wanted)));
        json!({ "item": item.name, "state": state(item), "current": current, "wanted": wanted, "why": item.why })
    };
    let advice = match items.iter().filter(|item| item.is_untuned()).count() {
        0 => "Nothing is left to tune.".to_owned(),
        count => format!("{count} item(s) to tune; add --apply, as root."),
    };
    format!("{}\n{advice}\n", table(&items.iter().map(row).collect(), "item state current wanted why"))
}

fn abridge<'a>(values: impl Iterator<Item = &'a String>) -> String {
    let mut shown = Vec::new();
    for value in values.map(String::as_str) {
        if !shown.contains(&value) && shown.len() <= MAX_VALUES_IN_A_CELL {
            shown.push(if shown.len() < MAX_VALUES_IN_A_CELL { value } else { "..." });
        }
    }
    shown.join("; ")
}

fn details(item: &Item) -> Value {
    let file = |it: &Step| json!({ "path": format!("/{}", it.path), "current": it.current, "wanted": it.wanted });
    let files = Value::from_iter(item.steps.iter().map(file));
    json!({ "item": item.name, "state": state(item), "why": item.why, "files": files })
}

fn state(item: &Item) -> &'static str {
    match (item.steps.is_empty(), item.is_untuned()) {
        (true, _) => "absent",
        (false, true) => "untuned",
        (false, false) => "tuned",
    }
}
