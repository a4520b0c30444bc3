//! Makes the changes, and takes them back. One that the machine refuses holds no other up.

use std::io;

use crate::items::OWN_FILES;
use crate::plan::{Action, Item, OwnFile};
use crate::record::Record;
use crate::root::Root;
use crate::systemd;

/// What became of one change.
pub struct Outcome {
    /// Relative to the root.
    pub path: String,
    pub result: io::Result<()>,
}

/// Fails, before it has changed anything, only if it cannot keep the old values.
pub fn apply(root: &Root, items: &[Item]) -> io::Result<Vec<Outcome>> {
    let mut record = Record::open(root)?;
    let act = |(path, action): (&str, &Action)| {
        let result = match action {
            Action::Set(value) => record.note(path).and_then(|()| root.set(path, value)),
            Action::Add(file, text) => add(root, file, text),
        };
        Outcome { path: path.to_owned(), result }
    };
    Ok(items.iter().flat_map(Item::actions).map(act).collect())
}

fn add(root: &Root, file: &OwnFile, text: &str) -> io::Result<()> {
    let added = root.create(file.path, text).and_then(|()| systemd::tell(root, file.after_adding));
    // Left there, the file would pass for being in effect.
    added.inspect_err(|_| _ = root.remove(file.path))
}

/// The old values stay on record until all of them are back.
pub fn undo(root: &Root) -> io::Result<Vec<Outcome>> {
    let (record, mut outcomes) = (Record::open(root)?, Vec::new());
    for (path, original) in record.originals.iter().rev() {
        // A device may be gone, and a setting that was refused has never changed.
        if root.value(path).is_some_and(|value| value != *original) {
            outcomes.push(Outcome { path: path.clone(), result: root.set(path, original) });
        }
    }
    for file in OWN_FILES.iter().filter(|file| file.is_present(root)) {
        let result = root.remove(file.path).and_then(|()| systemd::tell(root, file.after_removing));
        outcomes.push(Outcome { path: file.path.to_owned(), result });
    }
    if outcomes.iter().all(|outcome| outcome.result.is_ok()) {
        record.discard()?;
    }
    Ok(outcomes)
}
