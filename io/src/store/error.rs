use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot {action} {path:?}: {cause}{}", remedy(.cause))]
    Io { action: &'static str, path: PathBuf, cause: Arc<io::Error> },
    #[error("{path:?} is damaged at byte {position}: {what}")]
    Damaged { path: PathBuf, position: u64, what: &'static str },
    /// The folder is sound, but not ours to use. Nothing in it was changed.
    #[error("the data folder {path:?} {reason}")]
    Refused { path: PathBuf, reason: String },
}

pub(super) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(super) fn damaged(path: &Path, position: u64, what: &'static str) -> Self {
        Self::Damaged { path: path.to_owned(), position, what }
    }

    pub(super) fn refused(path: &Path, reason: impl Into<String>) -> Self {
        Self::Refused { path: path.to_owned(), reason: reason.into() }
    }

    /// Whether trying again would not help.
    pub(super) fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged { .. }) || self.is_not_found()
    }

    pub(super) fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem | io::ErrorKind::NotADirectory => {
            "; set log.dirs to a folder that this user can write to"
        }
        _ => "",
    }
}

pub(super) trait Context<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.to_owned(), cause: Arc::new(cause) })
    }
}

/// For removals, which are repeated after a crash.
pub(super) fn unless_gone(result: Result<()>) -> Result<()> {
    result.or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })
}
