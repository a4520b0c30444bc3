//! The zigzag integers and length-prefixed fields inside records. Each reader advances its input.

#[inline]
fn read_unsigned(input: &mut &[u8], bits: u32) -> Option<u64> {
    let mut value = 0;
    for shift in (0..bits).step_by(7) {
        let byte = *input.split_off_first()?;
        if shift + 7 > bits && byte >> (bits - shift) != 0 {
            return None;
        }
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

fn unzigzag(value: u64) -> i64 {
    (value >> 1).cast_signed() ^ -(value & 1).cast_signed()
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)).cast_unsigned()
}

#[inline]
pub(super) fn read_i32(input: &mut &[u8]) -> Option<i32> {
    read_unsigned(input, i32::BITS).map(|value| unzigzag(value) as i32)
}

#[inline]
pub(super) fn read_i64(input: &mut &[u8]) -> Option<i64> {
    read_unsigned(input, i64::BITS).map(unzigzag)
}

/// The outer `None` is a malformed field, the inner one a null field.
#[inline]
pub(super) fn read_field<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match read_i32(input)? {
        -1 => Some(None),
        length => input.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

pub(super) fn size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

pub(super) fn write(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

pub(super) fn field_size(field: Option<&[u8]>) -> usize {
    field.map_or(size(-1), |bytes| size(bytes.len() as i64) + bytes.len())
}

pub(super) fn write_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    write(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_every_width_survive() {
        for value in (0..64).flat_map(|shift| [i64::MAX >> shift, i64::MIN >> shift]) {
            let mut bytes = Vec::new();
            write(&mut bytes, value);
            assert_eq!(bytes.len(), size(value));
            assert_eq!(read_i64(&mut &bytes[..]), Some(value));
            assert_eq!(read_i32(&mut &bytes[..]), i32::try_from(value).ok());
            assert_eq!(read_i64(&mut &bytes[..bytes.len() - 1]), None);
        }
    }

    #[test]
    fn an_endless_value_is_refused() {
        assert_eq!(read_i64(&mut &[0x80; 32][..]), None);
    }
}
