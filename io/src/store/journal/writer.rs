//! Appends commits, one at a time.

use std::path::PathBuf;
use std::rc::Rc;

use zerocopy::IntoBytes;

use super::commit::{HEADER_BYTES, Header, Link, Place};
use super::record::Body;
use super::ring::{JournalFile, Ring};
use crate::runtime::Runtime;
use crate::store::error::Result;
use crate::store::files::{create_dir, remove_file, sync_dir};
use crate::store::{Limits, Location};

pub(crate) struct Writer<R: Runtime> {
    pub(crate) ring: Rc<Ring<R>>,
    /// The first file that recovery needs once the next commit is durable.
    pub(crate) oldest_file: u64,
    /// How much of the journal recovery had to replay.
    pub(crate) replayed_bytes: usize,
    /// Empty files after one that is missing.
    pub(super) strays: Vec<PathBuf>,
    pub(super) file: JournalFile<R>,
    pub(super) place: Place,
    pub(super) link: Link,
}

impl<R: Runtime> Writer<R> {
    pub(crate) async fn create(location: &Location, limits: &Limits) -> Result<Self> {
        let dir = location.journal_dir();
        create_dir::<R>(&dir).await?;
        let ring = Rc::new(Ring::new(dir, 0, 0, 0));
        let file = ring.create_file(0, limits).await?;
        let place = Place { salt: location.journals.salt, shard: location.shard, file: 0, position: 0 };
        Ok(Self { ring, oldest_file: 0, replayed_bytes: 0, strays: Vec::new(), file, place, link: Link::default() })
    }

    /// Makes `body` durable, and returns the bytes that took.
    pub(crate) async fn commit(&mut self, body: &Body) -> Result<usize> {
        let body = body.bytes();
        // Without a spare the file just grows, which is slower but as safe.
        if self.place.position > 0 && self.place.position + (HEADER_BYTES + body.len()) as u64 > self.file.size {
            self.move_to_spare();
        }
        let header = Header::new(self.place, self.link, self.oldest_file, body);
        let written = self.file.file.write(self.place.position, &[header.as_bytes(), body]).await?;
        self.place.position += written;
        self.link = header.next_link();

        let has_dead_files = self.ring.oldest.replace(self.oldest_file) != self.oldest_file;
        let lacks_spare = self.place.position > self.file.size / 4 && self.ring.spares.borrow().is_empty();
        let newly_lacks_spare = lacks_spare && !self.ring.wants_spare.replace(true);
        if has_dead_files || newly_lacks_spare {
            self.ring.changed.raise();
        }
        Ok(written as usize)
    }

    /// An empty commit. It proves that the one before it was written whole, so harm to that one reads as damage.
    pub(crate) async fn seal(&mut self) -> Result<usize> {
        self.commit(&Body::default()).await
    }

    /// They are the only sign of the missing one, so its loss must be in the journal by now.
    pub(crate) async fn remove_strays(&mut self) -> Result<()> {
        for stray in std::mem::take(&mut self.strays) {
            remove_file::<R>(&stray).await?;
            sync_dir::<R>(&self.ring.dir).await?;
        }
        Ok(())
    }

    fn move_to_spare(&mut self) {
        if let Some(spare) = self.ring.spares.borrow_mut().pop_front() {
            self.place = Place { file: spare.number, position: 0, ..self.place };
            self.ring.current.set(spare.number);
            self.file = spare;
        }
    }
}
