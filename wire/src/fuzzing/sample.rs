//! Writes messages from our layouts alone, with every array filled and every tag set.

use bytes::{BufMut, Bytes};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::api::{self, Api};
use crate::guard::{Kind, Schema};
use crate::messages::ApiKey;

/// Every struct gets each tag below this that its layout lacks, which shows up any tag that only the codec knows.
const PROBED_TAGS: u32 = 6;

pub(crate) fn request_header(key: ApiKey, version: i16) -> Vec<u8> {
    let mut out = Vec::new();
    out.put_i16(key as i16);
    out.put_i16(version);
    out.put_i32(77);
    out.put_slice(b"\0\x04test");
    if api::is_flexible(key, version) {
        out.put_u8(0);
    }
    out
}

pub fn request(api: &Api, version: i16, seed: u64) -> Bytes {
    Sampler::new(api, version, seed).message(request_header(api.key, version), api.request)
}

pub fn response(api: &Api, version: i16, seed: u64) -> Bytes {
    let mut header = 77i32.to_be_bytes().to_vec();
    if api::is_flexible(api.key, version) && api.key != ApiKey::ApiVersions {
        header.put_u8(0);
    }
    Sampler::new(api, version, seed).message(header, api.response)
}

pub(crate) fn put_varint(out: &mut Vec<u8>, value: usize) {
    if value < 0x80 {
        out.push(value as u8);
    } else {
        out.push(value as u8 | 0x80);
        put_varint(out, value >> 7);
    }
}

struct Sampler {
    version: i16,
    is_flexible: bool,
    random: ChaCha8Rng,
}

impl Sampler {
    fn new(api: &Api, version: i16, seed: u64) -> Self {
        Self { version, is_flexible: api::is_flexible(api.key, version), random: ChaCha8Rng::seed_from_u64(seed) }
    }

    fn message(mut self, mut header: Vec<u8>, schema: Schema) -> Bytes {
        self.structure(&mut header, schema);
        header.into()
    }

    fn value(&mut self, out: &mut Vec<u8>, kind: &Kind) {
        match kind {
            Kind::Bool => out.push(1),
            Kind::I8 => self.letters(out, 1),
            Kind::I16 => self.letters(out, 2),
            Kind::I32 => self.letters(out, 4),
            Kind::I64 | Kind::F64 => self.letters(out, 8),
            Kind::Uuid => self.letters(out, 16),
            Kind::String | Kind::Bytes => {
                let length = self.length(out, if matches!(kind, Kind::String) { 2 } else { 4 }, 20);
                self.letters(out, length);
            }
            Kind::Array(element) => (0..self.length(out, 4, 3)).for_each(|_| self.value(out, element)),
            Kind::Struct(schema) => self.structure(out, schema),
            Kind::Optional(_) if self.random.r#gen() => out.put_i8(-1),
            Kind::Optional(present) => {
                out.push(1);
                self.value(out, present);
            }
        }
    }

    fn structure(&mut self, out: &mut Vec<u8>, schema: Schema) {
        let version = self.version;
        for field in schema.iter().filter(|field| field.tag.is_none() && (field.is_in_version)(version)) {
            self.value(out, &field.kind);
        }
        if !self.is_flexible {
            return;
        }
        let tagged: Vec<_> = (0..PROBED_TAGS).filter_map(|tag| self.tagged(tag, schema)).collect();
        put_varint(out, tagged.len());
        out.extend(tagged.concat());
    }

    fn tagged(&mut self, tag: u32, schema: Schema) -> Option<Vec<u8>> {
        let mut value = Vec::new();
        match schema.iter().find(|field| field.tag == Some(tag)) {
            Some(field) if (field.is_in_version)(self.version) => self.value(&mut value, &field.kind),
            Some(_) => return None,
            None => {}
        }
        let mut out = vec![tag as u8];
        put_varint(&mut out, value.len());
        out.extend(value);
        Some(out)
    }

    fn length(&mut self, out: &mut Vec<u8>, classic_bytes: usize, max: usize) -> usize {
        let length = self.random.gen_range(1..=max);
        if self.is_flexible {
            put_varint(out, length + 1);
        } else {
            out.put_uint(length as u64, classic_bytes);
        }
        length
    }

    /// Letters are valid in a string, no field's default, and a wild length if the codec takes them for one.
    fn letters(&mut self, out: &mut Vec<u8>, count: usize) {
        out.extend((0..count).map(|_| self.random.gen_range(b'a'..=b'z')));
    }
}
