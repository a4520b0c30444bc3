//! The Fetch response, written by hand: the codec would copy every record, and wants a partition's in one piece.

mod writer;

use bytes::Bytes;
use uuid::Uuid;

use crate::api;
use crate::messages::ApiKey;
use crate::protocol::StrBytes;
use crate::response::ReplyTo;
use writer::Writer;

/// About what a topic or a partition takes without its records. It only sizes the first allocation.
const ENTRY_BYTES: usize = 48;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Response {
    pub error_code: i16,
    pub session_id: i32,
    pub throttle_time_ms: i32,
    pub topics: Vec<Topic>,
    /// Where to find the nodes that `current_leader` fields name.
    pub endpoints: Vec<Endpoint>,
}

/// Known by its name up to version 12, and by its id after that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topic {
    pub name: StrBytes,
    pub id: Uuid,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    pub index: i32,
    pub error_code: i16,
    pub high_watermark: i64,
    pub last_stable_offset: i64,
    pub log_start_offset: i64,
    /// The producer id and first offset of each aborted transaction.
    pub aborted: Option<Vec<(i64, i64)>>,
    pub preferred_read_replica: i32,
    /// The leader's id and epoch.
    pub current_leader: Option<(i32, i32)>,
    /// The epoch and its end offset.
    pub diverging_epoch: Option<(i32, i64)>,
    pub records: Vec<Bytes>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Endpoint {
    pub node_id: i32,
    pub host: StrBytes,
    pub port: i32,
    pub rack: Option<StrBytes>,
}

impl Default for Partition {
    fn default() -> Self {
        Self {
            index: 0,
            error_code: 0,
            high_watermark: -1,
            last_stable_offset: -1,
            log_start_offset: -1,
            aborted: None,
            preferred_read_replica: -1,
            current_leader: None,
            diverging_epoch: None,
            records: Vec::new(),
        }
    }
}

impl Response {
    /// The whole frame with its length prefix, as chunks for a vectored write. No chunk is empty, the records are the
    /// caller's own chunks, and fields that the version lacks are left out.
    ///
    /// # Panics
    /// If the frame exceeds the protocol's 2 GiB. The caller limits the records that it puts in.
    pub fn encode(self, to: ReplyTo) -> Vec<Bytes> {
        let version = to.version;
        let entries = 1 + self.topics.iter().map(|topic| 1 + topic.partitions.len()).sum::<usize>();
        let mut out = Writer::new(api::is_flexible(ApiKey::Fetch, version), entries * ENTRY_BYTES);
        out.i32(to.correlation_id);
        out.tag_count(0);

        out.i32(self.throttle_time_ms);
        if version >= 7 {
            out.i16(self.error_code);
            out.i32(self.session_id);
        }
        out.length(Some(self.topics.len()));
        for topic in self.topics {
            topic.write(&mut out, version);
        }
        let has_endpoints = version >= 16 && !self.endpoints.is_empty();
        out.tag_count(has_endpoints.into());
        if has_endpoints {
            out.tagged(0, |out| {
                out.length(Some(self.endpoints.len()));
                self.endpoints.iter().for_each(|endpoint| endpoint.write(out));
            });
        }
        out.finish()
    }
}

impl Topic {
    fn write(self, out: &mut Writer, version: i16) {
        if version >= 13 {
            out.uuid(self.id);
        } else {
            out.string(Some(&self.name));
        }
        out.length(Some(self.partitions.len()));
        for partition in self.partitions {
            partition.write(out, version);
        }
        out.tag_count(0);
    }
}

impl Partition {
    fn write(self, out: &mut Writer, version: i16) {
        out.i32(self.index);
        out.i16(self.error_code);
        out.i64(self.high_watermark);
        out.i64(self.last_stable_offset);
        if version >= 5 {
            out.i64(self.log_start_offset);
        }
        out.length(self.aborted.as_ref().map(Vec::len));
        for (producer_id, first_offset) in self.aborted.into_iter().flatten() {
            out.i64(producer_id);
            out.i64(first_offset);
            out.tag_count(0);
        }
        if version >= 11 {
            out.i32(self.preferred_read_replica);
        }
        out.records(self.records);

        out.tag_count(usize::from(self.diverging_epoch.is_some()) + usize::from(self.current_leader.is_some()));
        if let Some((epoch, end_offset)) = self.diverging_epoch {
            out.tagged(0, |out| {
                out.i32(epoch);
                out.i64(end_offset);
                out.tag_count(0);
            });
        }
        if let Some((id, epoch)) = self.current_leader {
            out.tagged(1, |out| {
                out.i32(id);
                out.i32(epoch);
                out.tag_count(0);
            });
        }
    }
}

impl Endpoint {
    fn write(&self, out: &mut Writer) {
        out.i32(self.node_id);
        out.string(Some(&self.host));
        out.i32(self.port);
        out.string(self.rack.as_deref());
        out.tag_count(0);
    }
}
