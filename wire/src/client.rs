//! The client's side of the wire. The broker may be anyone's, so responses are guarded as requests are.

use std::collections::VecDeque;

use bytes::{Buf, BufMut, Bytes};
use uuid::Uuid;

use crate::api::Layout;
use crate::frame::{self, Unencodable};
use crate::guard::{self, Malformed, Walk};
use crate::messages::{ApiKey, RequestHeader};
use crate::{ResponseError, protocol};

/// The most array elements in one response, over all its arrays: enough for the metadata of half a million partitions
/// with three replicas each.
pub const MAX_ELEMENTS: usize = 4_000_000;

const FIRST_FLEXIBLE_PRODUCE: i16 = 9;
const FIRST_PRODUCE_BY_ID: i16 = 13;
/// Below this, copying a batch costs less than another piece in a vectored write.
const MIN_SHARED_BYTES: usize = 512;

/// A Produce request to one topic, outside any transaction. The codec's own would copy every batch into the frame.
pub struct Produce<'a> {
    pub acks: i16,
    pub timeout_ms: i32,
    pub topic: &'a str,
    pub topic_id: Uuid,
    /// Each with its partition.
    pub batches: Vec<(i32, Bytes)>,
}

impl Produce<'_> {
    /// Appends the frame, with its length prefix, to `chunks`. `version` is 3 or later.
    ///
    /// # Panics
    /// If a name exceeds 32 KiB, or the frame 2 GiB.
    pub fn encode(self, correlation_id: i32, client_id: &str, version: i16, chunks: &mut VecDeque<Bytes>) {
        let is_flexible = version >= FIRST_FLEXIBLE_PRODUCE;
        let no_tags = &[0][..usize::from(is_flexible)];
        let put_count = |out: &mut Vec<u8>, count: usize| match is_flexible {
            true => put_compact_length(out, count),
            false => out.put_i32(count as i32),
        };
        let mut own = Vec::with_capacity(128 + 10 * self.batches.len());
        own.put_bytes(0, frame::PREFIX_BYTES);
        own.put_i16(ApiKey::Produce as i16);
        own.put_i16(version);
        own.put_i32(correlation_id);
        put_classic_string(&mut own, client_id);
        own.put_slice(no_tags);
        let no_transactional_id: &[u8] = if is_flexible { &[0] } else { &[0xff, 0xff] };
        own.put_slice(no_transactional_id);
        own.put_i16(self.acks);
        own.put_i32(self.timeout_ms);
        put_count(&mut own, 1);
        match version {
            FIRST_PRODUCE_BY_ID.. => own.put_slice(self.topic_id.as_bytes()),
            FIRST_FLEXIBLE_PRODUCE.. => {
                put_compact_length(&mut own, self.topic.len());
                own.put_slice(self.topic.as_bytes());
            }
            _ => put_classic_string(&mut own, self.topic),
        }
        put_count(&mut own, self.batches.len());
        // Each with the place in `own` where it belongs.
        let mut shared = Vec::with_capacity(self.batches.len());
        for (partition, batch) in self.batches {
            own.put_i32(partition);
            put_count(&mut own, batch.len());
            if batch.len() < MIN_SHARED_BYTES {
                own.put_slice(&batch)
            } else {
                shared.push((own.len(), batch))
            }
            own.extend(no_tags);
        }
        // Those of the topic, and of the request.
        own.put_bytes(0, 2 * no_tags.len());

        let length = own.len() - frame::PREFIX_BYTES + shared.iter().map(|(_, batch)| batch.len()).sum::<usize>();
        own.as_mut_slice().put_i32(length.try_into().expect("a frame is under 2 GiB"));
        let (mut own, mut taken) = (Bytes::from(own), 0);
        for (place, batch) in shared {
            chunks.extend([own.split_to(place - taken), batch]);
            taken = place;
        }
        chunks.push_back(own);
    }
}

fn put_classic_string(out: &mut Vec<u8>, text: &str) {
    out.put_i16(text.len().try_into().expect("a name is under 32 KiB"));
    out.put_slice(text.as_bytes());
}

fn put_compact_length(out: &mut Vec<u8>, length: usize) {
    let mut rest = length + 1;
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// The whole frame, with its length prefix.
pub fn encode_request<T: protocol::Request>(
    correlation_id: i32,
    client_id: &str,
    version: i16,
    body: &T,
) -> Result<Bytes, Unencodable> {
    let header = RequestHeader::default()
        .with_request_api_key(T::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(client_id.to_owned().into()));
    frame::encode(&header, T::header_version(version), body, version)
}

/// The correlation id and the body of `frame`, which comes without its length prefix. `version` is the request's.
pub fn decode_response<T: protocol::Request>(
    mut version: i16,
    mut frame: Bytes,
) -> Result<(i32, T::Response), Malformed> {
    let mut walk = Walk::new(&frame, MAX_ELEMENTS);
    let correlation_id = walk.i32()?;
    if <T::Response as protocol::HeaderVersion>::header_version(version) >= 1 {
        walk.skip_tags()?;
    }
    // A broker that lacks our version of ApiVersions says so in version 0.
    let too_new = ResponseError::UnsupportedVersion.code().to_be_bytes();
    if T::KEY == ApiKey::ApiVersions as i16 && walk.rest().starts_with(&too_new) {
        version = 0;
    }
    frame.advance(frame.len() - walk.rest().len());
    let body = guard::decode(frame, version, &Layout::find(T::KEY, version)?.response, MAX_ELEMENTS)?;
    Ok((correlation_id, body))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::SERVED;
    use crate::messages::produce_request::{PartitionProduceData, TopicProduceData};
    use crate::messages::{ProduceRequest, TopicName};

    #[test]
    fn a_produce_request_has_the_codecs_bytes_and_shares_its_large_batches() {
        let sizes = [MIN_SHARED_BYTES, 0, 126, 127, 20_000, MIN_SHARED_BYTES - 1, 1000];
        let batches: Vec<_> =
            (0..).zip(sizes).map(|(index, size)| (index, Bytes::from(vec![size as u8; size]))).collect();
        let (topic, topic_id) = ("orders", Uuid::from_u128(77));
        let data = batches
            .iter()
            .cloned()
            .map(|(index, batch)| PartitionProduceData::default().with_index(index).with_records(Some(batch)));
        let data = TopicProduceData::default()
            .with_name(TopicName(topic.into()))
            .with_topic_id(topic_id)
            .with_partition_data(data.collect());
        let request = ProduceRequest::default().with_acks(-1).with_timeout_ms(900).with_topic_data(vec![data]);
        for version in 3..=SERVED.iter().find(|api| api.key == ApiKey::Produce).unwrap().max {
            let mut chunks = VecDeque::new();
            let produce = Produce { acks: -1, timeout_ms: 900, topic, topic_id, batches: batches.clone() };
            produce.encode(5, "me", version, &mut chunks);
            assert_eq!(chunks[1].as_ptr(), batches[0].1.as_ptr());
            assert_eq!(Vec::from(chunks).concat(), encode_request(5, "me", version, &request).unwrap(), "{version}");
        }
    }
}
