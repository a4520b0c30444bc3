//! A machine's files, or a folder that stands in for them. Paths are relative to it, and no link leads out of it.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub struct Root(PathBuf);

impl Root {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let folder = folder.canonicalize()?;
        if folder.is_dir() { Ok(Self(folder)) } else { Err(io::ErrorKind::NotADirectory.into()) }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.0
    }

    /// Whether commands that we run would act on the machine that these files belong to.
    pub(crate) fn is_this_machine(&self) -> bool {
        self.0 == Path::new("/")
    }

    /// Where an existing file really is.
    pub(crate) fn find(&self, path: &str) -> io::Result<PathBuf> {
        self.confine(&self.0.join(path))
    }

    /// Where a file is to be, whether or not it and its folders exist yet.
    pub(crate) fn place(&self, path: &str) -> io::Result<PathBuf> {
        let path = self.0.join(path);
        self.confine(path.ancestors().find(|above| above.symlink_metadata().is_ok()).unwrap_or(&self.0))?;
        Ok(path)
    }

    fn confine(&self, path: &Path) -> io::Result<PathBuf> {
        let real = path.canonicalize()?;
        if real.starts_with(&self.0) { Ok(real) } else { Err(io::Error::other("a link leads out of the root")) }
    }

    /// A link counts, wherever it leads.
    pub(crate) fn has(&self, path: &str) -> bool {
        self.0.join(path).symlink_metadata().is_ok()
    }

    pub(crate) fn text(&self, path: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&fs::read(self.find(path).ok()?).ok()?).into_owned())
    }

    /// A kernel setting as it would be written back: the one in brackets if the file lists choices.
    pub(crate) fn value(&self, path: &str) -> Option<String> {
        let text = self.text(path)?;
        let chosen = text.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
        Some(chosen.map_or(&*text, |(chosen, _)| chosen).split_whitespace().collect::<Vec<_>>().join(" "))
    }

    /// The names in a folder that start with `prefix`, with `cpu2` before `cpu10`.
    pub(crate) fn list(&self, folder: &str, prefix: &str) -> Vec<String> {
        let entries = self.find(folder).and_then(fs::read_dir).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        // The record of old values has a line for each path.
        let mut names: Vec<_> =
            names.filter(|name| name.starts_with(prefix) && !name.contains(char::is_control)).collect();
        names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        names
    }

    pub(crate) fn set(&self, path: &str, value: &str) -> io::Result<()> {
        let mut file = File::options().write(true).truncate(true).open(self.find(path)?)?;
        // The kernel takes each write for a whole value.
        file.write_all(format!("{value}\n").as_bytes())
    }

    pub(crate) fn create_folder(&self, path: &str) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o755).create(self.place(path)?)
    }

    pub(crate) fn create(&self, path: &str, text: &str) -> io::Result<()> {
        self.create_folder(path.rsplit_once('/').map_or("", |(folder, _)| folder))?;
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o644).open(self.place(path)?)?;
        file.write_all(text.as_bytes())
    }

    pub(crate) fn remove(&self, path: &str) -> io::Result<()> {
        fs::remove_file(self.place(path)?)
    }
}
