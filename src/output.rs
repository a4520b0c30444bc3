//! Tables and JSON. Names and values come from users, so none may steer a terminal or break a row.

use std::fmt::Write as _;
use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use quoll_wire::batch::Record;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

const GAP: usize = 2;
/// A longer cell pushes its own row aside, rather than pad all the others.
const MAX_COLUMN_WIDTH: usize = 256;

/// Whether a terminal acts on the character, or lets it hide or reorder its neighbours.
fn is_unsafe(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(letter, '\u{2060}'..='\u{206f}' | '\u{feff}')
}

/// Spells out unsafe characters and bytes that are not UTF-8.
pub(crate) fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            if is_unsafe(letter) { text.extend(letter.escape_default()) } else { text.push(letter) }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// One line, with sorted keys whichever features serde_json has. JSON's own rules would leave some unsafe characters
/// as they are.
pub(crate) fn json_line(mut value: Value) -> String {
    value.sort_all_objects();
    let mut text = String::new();
    for letter in value.to_string().chars() {
        if is_unsafe(letter) { _ = write!(text, "\\u{:04x}", u32::from(letter)) } else { text.push(letter) }
    }
    text + "\n"
}

pub(crate) fn record_json(record: Record<'_>) -> Value {
    let field = |bytes: Option<&[u8]>| {
        bytes.map(|bytes| {
            str::from_utf8(bytes).map_or_else(|_| json!({ "base64": BASE64_STANDARD.encode(bytes) }), Value::from)
        })
    };
    json!({
        "offset": record.offset,
        "timestamp": record.timestamp,
        "key": field(record.key),
        "value": field(record.value),
        "headers": Value::from_iter(record.headers().map(|(name, value)| json!([field(Some(name)), field(value)]))),
    })
}

/// The fields of an array's objects that `columns` names, with spaces between the names.
pub(crate) fn table(objects: &Value, columns: &str) -> String {
    let columns: Vec<_> = columns.split(' ').collect();
    let mut rows: Vec<Vec<_>> = vec![columns.iter().map(|name| name.to_uppercase().replace('_', "-")).collect()];
    let objects = objects.as_array().map_or(std::slice::from_ref(objects), Vec::as_slice);
    rows.extend(objects.iter().map(|object| columns.iter().map(|name| cell(&object[name])).collect()));
    let width = |column: usize| rows.iter().map(|row| row[column].width().min(MAX_COLUMN_WIDTH)).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let pad =
            |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width.saturating_sub(cell.width()) + GAP);
        row.iter().zip(&widths).map(pad).collect::<String>().trim_end_matches(' ').to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// A table for each field of `object` that is named and not empty, each after a blank line.
pub(crate) fn sections(object: &Value, sections: &[(&str, &str)]) -> String {
    let filled = sections.iter().filter(|(field, _)| !object[field][0].is_null());
    filled.map(|(field, columns)| format!("\n{}", table(&object[field], columns))).collect()
}

fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => escape(text.as_bytes()),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    };
    if text.is_empty() { "-".into() } else { text }
}

pub(crate) fn print(text: &str) -> io::Result<()> {
    io::stdout().write_all(text.as_bytes())
}

/// Prints for a reader that may have gone.
pub(crate) fn show(text: &str) -> anyhow::Result<()> {
    unless_unread(print(text).map_err(Into::into))
}

pub(crate) fn warn(message: &str) {
    writeln!(io::stderr(), "warning: {}", escape(message.as_bytes())).ok();
}

/// A reader such as `head` that closes its pipe has seen all that it wants.
pub(crate) fn unless_unread(outcome: anyhow::Result<()>) -> anyhow::Result<()> {
    let is_unread = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    outcome.or_else(|error| if error.downcast_ref().is_some_and(is_unread) { Ok(()) } else { Err(error) })
}
