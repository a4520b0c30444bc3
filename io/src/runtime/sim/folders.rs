//! A machine's tree of folders, and the changes to it that a power cut may undo.
//!
//! Changes to one name reach the disk in order, and a rename does so whole or not at all. Nothing else is promised.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::rc::{Rc, Weak};

use super::contents::Inode;
use super::dice::Dice;
use crate::runtime::OpenMode;

/// An index into all the folders that the disk has ever had.
type FolderId = usize;

const ROOT: FolderId = 0;

/// A name in a folder.
type Place = (FolderId, String);

#[derive(Clone)]
enum Node {
    File(Inode),
    Folder(FolderId),
}

/// The places that one operation has touched, each with what it held before.
type Change = Vec<(Place, Option<Node>)>;

pub struct Lock;

pub(super) struct Folders {
    folders: Vec<BTreeMap<String, Node>>,
    /// The oldest comes first.
    unflushed: Vec<Change>,
    locks: BTreeMap<FolderId, Weak<Lock>>,
    /// Each open file holds a clone.
    pub(super) handles: Rc<()>,
}

impl Default for Folders {
    fn default() -> Self {
        Self { folders: vec![BTreeMap::new()], unflushed: Vec::new(), locks: BTreeMap::new(), handles: Rc::default() }
    }
}

/// The names that lead from the root to `path`.
fn names(path: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name.to_string_lossy().into_owned()),
            Component::ParentDir => drop(names.pop()),
            _ => {}
        }
    }
    names
}

impl Folders {
    fn get(&self, (folder, name): &Place) -> Option<&Node> {
        self.folders[*folder].get(name)
    }

    fn set(&mut self, (folder, name): &Place, node: Option<Node>) -> Option<Node> {
        match node {
            Some(node) => self.folders[*folder].insert(name.clone(), node),
            None => self.folders[*folder].remove(name),
        }
    }

    fn change<const N: usize>(&mut self, edits: [(Place, Option<Node>); N]) {
        let change = edits.map(|(place, node)| (self.set(&place, node), place)).map(|(before, place)| (place, before));
        self.unflushed.push(change.into());
    }

    /// Flushes the changes to the places that are `wanted`, and the earlier ones that they build on.
    fn flush(&mut self, wanted: impl Fn(&Place) -> bool) {
        let mut flushed = BTreeSet::new();
        for index in (0..self.unflushed.len()).rev() {
            if self.unflushed[index].iter().any(|(place, _)| wanted(place) || flushed.contains(place)) {
                flushed.extend(self.unflushed.remove(index).into_iter().map(|(place, _)| place));
            }
        }
    }

    fn descend(&self, names: &[String]) -> io::Result<FolderId> {
        names.iter().try_fold(ROOT, |folder, name| match self.folders[folder].get(name) {
            Some(Node::Folder(child)) => Ok(*child),
            Some(Node::File(_)) => Err(ErrorKind::NotADirectory.into()),
            None => Err(ErrorKind::NotFound.into()),
        })
    }

    fn folder(&self, path: &Path) -> io::Result<FolderId> {
        self.descend(&names(path))
    }

    fn place(&self, path: &Path) -> io::Result<Place> {
        let mut names = names(path);
        let name = names.pop().ok_or(ErrorKind::IsADirectory)?;
        Ok((self.descend(&names)?, name))
    }

    pub(super) fn file(&self, path: &Path) -> io::Result<Inode> {
        match self.get(&self.place(path)?).ok_or(ErrorKind::NotFound)? {
            Node::File(inode) => Ok(inode.clone()),
            Node::Folder(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    pub(super) fn open(&mut self, path: &Path, mode: OpenMode) -> io::Result<Inode> {
        if mode == OpenMode::Create {
            let place = self.place(path)?;
            match self.get(&place) {
                Some(_) => self.file(path)?.borrow_mut().empty(),
                None => self.change([(place, Some(Node::File(Rc::new(RefCell::default()))))]),
            }
        }
        self.file(path)
    }

    pub(super) fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        let mut folder = ROOT;
        for name in names(path) {
            let place = (folder, name);
            folder = match self.get(&place) {
                Some(Node::Folder(child)) => *child,
                Some(Node::File(_)) => return Err(ErrorKind::AlreadyExists.into()),
                None => {
                    let child = self.folders.len();
                    self.folders.push(BTreeMap::new());
                    self.change([(place.clone(), Some(Node::Folder(child)))]);
                    child
                }
            };
            self.flush(|changed| *changed == place);
        }
        Ok(())
    }

    pub(super) fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        Ok(self.folders[self.folder(path)?].keys().cloned().collect())
    }

    pub(super) fn sync(&mut self, path: &Path) -> io::Result<()> {
        let folder = self.folder(path)?;
        self.flush(|place| place.0 == folder);
        Ok(())
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let (source, target) = (self.place(from)?, self.place(to)?);
        let node = self.get(&source).ok_or(ErrorKind::NotFound)?.clone();
        let refusal = match (&node, self.get(&target)) {
            _ if source == target => return Ok(()),
            _ if names(to).starts_with(&names(from)) => ErrorKind::InvalidInput,
            (Node::File(_), Some(Node::Folder(_))) => ErrorKind::IsADirectory,
            (Node::Folder(_), Some(Node::File(_))) => ErrorKind::NotADirectory,
            (_, Some(Node::Folder(old))) if !self.folders[*old].is_empty() => ErrorKind::DirectoryNotEmpty,
            _ => {
                self.change([(source, None), (target, Some(node))]);
                return Ok(());
            }
        };
        Err(refusal.into())
    }

    pub(super) fn remove_file(&mut self, path: &Path) -> io::Result<()> {
        self.file(path)?;
        self.place(path).map(|place| self.remove(place))
    }

    pub(super) fn remove_dir(&mut self, path: &Path) -> io::Result<()> {
        self.folder(path)?;
        self.place(path).map(|place| self.remove(place))
    }

    /// Each name goes by a change of its own, so a power cut can leave any part of a folder.
    fn remove(&mut self, place: Place) {
        if let Some(&Node::Folder(folder)) = self.get(&place) {
            while let Some(name) = self.folders[folder].keys().next().cloned() {
                self.remove((folder, name));
            }
        }
        self.change([(place, None)]);
    }

    pub(super) fn lock(&mut self, path: &Path) -> io::Result<Rc<Lock>> {
        let holder = self.locks.entry(self.folder(path)?).or_default();
        if holder.strong_count() > 0 {
            return Err(ErrorKind::WouldBlock.into());
        }
        let lock = Rc::new(Lock);
        *holder = Rc::downgrade(&lock);
        Ok(lock)
    }

    pub(super) fn unlock_all(&mut self) {
        self.locks.clear();
    }

    /// The file at `path`, which is made durably if it is missing.
    pub(super) fn plant(&mut self, path: &Path) -> io::Result<Inode> {
        if self.file(path).is_err() {
            self.create_dir(&path.join(".."))?;
            self.open(path, OpenMode::Create)?;
            let place = self.place(path)?;
            self.flush(|changed| *changed == place);
        }
        self.file(path)
    }

    /// Removes a file or a folder durably.
    pub(super) fn erase(&mut self, path: &Path) -> io::Result<()> {
        let place = self.place(path)?;
        self.flush(|changed| *changed == place);
        self.set(&place, None).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    pub(super) fn files(&self) -> Vec<(PathBuf, Inode)> {
        let mut files = Vec::new();
        self.collect_files(ROOT, Path::new("/"), &mut files);
        files
    }

    fn collect_files(&self, folder: FolderId, path: &Path, files: &mut Vec<(PathBuf, Inode)>) {
        for (name, node) in &self.folders[folder] {
            match node {
                Node::File(inode) => files.push((path.join(name), inode.clone())),
                Node::Folder(child) => self.collect_files(*child, &path.join(name), files),
            }
        }
    }

    pub(super) fn cut_power(&mut self, dice: &mut Dice) {
        let mut changes = std::mem::take(&mut self.unflushed);
        let mut lost_places = BTreeSet::new();
        changes.retain(|change| {
            let is_lost = change.iter().any(|(place, _)| lost_places.contains(place)) || dice.one_in(2);
            if is_lost {
                lost_places.extend(change.iter().map(|(place, _)| place.clone()));
            }
            is_lost
        });
        for (place, before) in changes.into_iter().rev().flatten() {
            self.set(&place, before);
        }
        for (_, inode) in self.files() {
            inode.borrow_mut().cut_power(dice);
        }
    }
}
