//! The data folders, as far as their names can be checked. A start finds out which are the same by a link.

use std::path::{Path, PathBuf};

use super::message::{Error, quote};
use super::values::Values;

/// Each takes a share of every shard's memory and open files.
const MAX_FOLDERS: usize = 64;

/// Those for partitions, and the one for metadata.
pub(super) fn read(values: &Values) -> Result<(Vec<PathBuf>, Option<PathBuf>), Error> {
    let name = if values.is_set("log.dirs") { "log.dirs" } else { "log.dir" };
    let (folders, for_metadata) = (values.list(name), values.text("metadata.log.dir"));
    if folders.is_empty() {
        return Err(values.error(name, "lists no folder; name one"));
    } else if folders.len() > MAX_FOLDERS {
        return Err(values.error(name, format_args!("lists more than {MAX_FOLDERS} folders; join drives with RAID")));
    }
    for (count, folder) in folders.iter().enumerate() {
        if is_among(folder, &folders[..count]) {
            return Err(values.error(name, format_args!("lists {} twice", quote(folder))));
        }
        check_apart(values, name, folder, &folders[..count])?;
    }
    if let Some(folder) = for_metadata.filter(|folder| !is_among(folder, &folders)) {
        check_apart(values, "metadata.log.dir", folder, &folders)?;
    }
    Ok((folders.into_iter().map(PathBuf::from).collect(), for_metadata.map(PathBuf::from)))
}

fn is_among(folder: &str, others: &[&str]) -> bool {
    others.iter().any(|other| Path::new(other) == Path::new(folder))
}

fn check_apart(values: &Values, name: &str, folder: &str, others: &[&str]) -> Result<(), Error> {
    let mut pairs = others.iter().flat_map(|other| [(folder, *other), (*other, folder)]);
    pairs.find(|(inner, outer)| Path::new(inner).starts_with(outer)).map_or(Ok(()), |(inner, outer)| {
        Err(values.error(name, format_args!("puts {} inside {}; keep data folders apart", quote(inner), quote(outer))))
    })
}
