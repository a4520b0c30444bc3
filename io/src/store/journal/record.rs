//! What a commit's body is made of.

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::{Buf, Bytes};
use quoll_core::ids::{GroupId, ReplicaId};

use crate::store::bounds::Bounded;
use crate::store::entry::{Entry, Frame};
use crate::store::log::{Descriptor, Extent, Image, Vote};

#[derive(BorshSerialize, BorshDeserialize)]
struct Header {
    tag: Tag,
    group: GroupId,
    replica: ReplicaId,
}

#[derive(BorshSerialize, BorshDeserialize)]
enum Tag {
    Image,
    Entry,
    Extent,
    Vote,
    Removal,
    Lacking,
}

pub(crate) enum Record {
    /// Replaces all that is known of a log. Creation, checkpoint and truncation are each one of these.
    Image(Box<Image>),
    Entry(Entry),
    /// Entries are in a segment, flushed. They need not have been in the journal.
    Extent(Extent),
    Vote(Vote),
    /// The log is gone, and its files are to be deleted.
    Removal(Descriptor),
    /// Of no log: whether whole logs may be missing, after damage to the journal.
    Lacking(bool),
}

impl Record {
    /// Takes the next record off a body whose CRC has been checked.
    pub(super) fn take(body: &mut Bytes) -> Option<(ReplicaId, Self)> {
        let header: Header = take(body)?;
        let record = match header.tag {
            Tag::Image => Self::Image(take(body)?),
            Tag::Extent => Self::Extent(take(body)?),
            Tag::Vote => Self::Vote(take(body)?),
            Tag::Removal => Self::Removal(take(body)?),
            Tag::Lacking => Self::Lacking(take(body)?),
            Tag::Entry => {
                let Frame::Whole { mut entry, .. } = Entry::read_frame(header.group, body) else { return None };
                body.advance(entry.frame_bytes());
                // A slice would pin the whole journal file.
                entry.payload = Bytes::copy_from_slice(&entry.payload);
                Self::Entry(entry)
            }
        };
        record.is_sound_for(header.replica).then_some((header.replica, record))
    }

    fn is_sound_for(&self, replica: ReplicaId) -> bool {
        match self {
            Self::Image(image) => image.descriptor.replica == replica && image.is_sound(),
            Self::Removal(descriptor) => descriptor.replica == replica && descriptor.is_sound(),
            Self::Extent(extent) => extent.is_sound(),
            Self::Vote(vote) => vote.term.is_in_bounds(),
            Self::Entry(_) | Self::Lacking(_) => true,
        }
    }
}

fn take<T: BorshDeserialize>(body: &mut Bytes) -> Option<T> {
    T::deserialize_reader(&mut body.reader()).ok()
}

/// Records that become durable together, or not at all.
#[derive(Default)]
pub(crate) struct Body(Vec<u8>);

impl Body {
    pub(crate) fn image(&mut self, image: &Image) {
        self.push(Tag::Image, &image.descriptor, image);
    }

    pub(crate) fn entry(&mut self, log: &Descriptor, entry: &Entry) {
        self.push(Tag::Entry, log, &entry.frame_header(log.group, false));
        self.0.extend_from_slice(&entry.payload);
    }

    pub(crate) fn extent(&mut self, log: &Descriptor, extent: &Extent) {
        self.push(Tag::Extent, log, extent);
    }

    pub(crate) fn vote(&mut self, log: &Descriptor, vote: &Vote) {
        self.push(Tag::Vote, log, vote);
    }

    pub(crate) fn removal(&mut self, log: &Descriptor) {
        self.push(Tag::Removal, log, log);
    }

    pub(crate) fn lacking(&mut self, may_lack_logs: bool) {
        let header = Header { tag: Tag::Lacking, group: GroupId::default(), replica: ReplicaId::default() };
        self.0.extend(crate::encode(&(header, may_lack_logs)));
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Keeps enough memory for an ordinary commit, or for another like this one.
    pub(crate) fn clear(&mut self) {
        let kept_bytes = (4 * self.0.len()).max(1 << 20);
        self.0.clear();
        self.0.shrink_to(kept_bytes);
    }

    fn push(&mut self, tag: Tag, log: &Descriptor, content: &impl BorshSerialize) {
        let header = Header { tag, group: log.group, replica: log.replica };
        (header, content).serialize(&mut self.0).expect("writing to memory cannot fail");
    }
}
