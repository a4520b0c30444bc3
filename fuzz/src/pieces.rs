//! An input of several pieces. A separator parts them, since lengths would not survive an insertion or a crossover.

const SEPARATOR: &[u8] = b"\xfe|\xfe";

pub fn join(pieces: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    Vec::from_iter(pieces).join(SEPARATOR)
}

pub fn split(input: &[u8]) -> Vec<&[u8]> {
    let (mut pieces, mut start, mut searched) = (Vec::new(), 0, 0);
    while let Some(distance) = find(&input[searched..], SEPARATOR[0]) {
        searched += distance;
        if input[searched..].starts_with(SEPARATOR) {
            pieces.push(&input[start..searched]);
            start = searched + SEPARATOR.len();
        }
        searched = start.max(searched + 1);
    }
    pieces.push(&input[start..]);
    pieces
}

/// With the standard library's own search, whose comparisons are not traced one by one.
fn find(bytes: &[u8], wanted: u8) -> Option<usize> {
    let passed = std::io::BufRead::skip_until(&mut &*bytes, wanted).ok()?;
    passed.checked_sub(1).filter(|last| bytes[*last] == wanted)
}
