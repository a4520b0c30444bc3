//! `quoll topic produce`.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use quoll_io::runtime::Native;
use quoll_net::client::Producer;
use quoll_wire::batch::Compression;
use serde_json::json;

use crate::remote::{Remote, chosen_partitions};

/// Far above any usual max.message.bytes. It keeps input without line ends from filling the memory.
const MAX_LINE_BYTES: usize = 32 << 20;
const READ_BYTES: usize = 1 << 20;
const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    topic: String,
    /// Take what is before this text on each line as the key
    #[arg(short, long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    key_separator: Option<String>,
    /// Write to this partition, whatever the key
    #[arg(short, long, value_name = "N")]
    partition: Option<usize>,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(long, value_name = "CODEC", default_value = "none", value_parser = codec)]
    compression: Compression,
}

pub(super) async fn run(remote: &Remote, arguments: &Arguments) -> Result<()> {
    let (name, topic) = (&arguments.topic, remote.topic(&arguments.topic).await?);
    chosen_partitions(&topic, arguments.partition.as_slice())?;
    let producer = Producer::new(&remote.cluster, &topic, arguments.compression, remote.deadline()).await;
    let mut producer = producer.with_context(|| format!("cannot write to topic {name:?}"))?;
    let outcome = send_lines(remote, arguments, &mut producer).await;
    let count = producer.stored_records();
    outcome.with_context(|| format!("stopped after {count} line(s) were stored in topic {name:?}"))?;
    remote.show(json!({ "topic": name, "records": count }), |_| String::new())
}

/// Reading blocks the thread, which is harmless: no request is in flight meanwhile.
async fn send_lines(remote: &Remote, arguments: &Arguments, producer: &mut Producer<'_, Native>) -> Result<()> {
    let (mut input, mut line) = (BufReader::with_capacity(READ_BYTES, io::stdin()), Vec::new());
    for number in 1_u64.. {
        // Nothing is held back while we wait for more.
        if !input.buffer().contains(&b'\n') {
            producer.flush(remote.deadline()).await?;
        }
        line.clear();
        let read = input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line);
        if read.context("cannot read standard input")? == 0 {
            break;
        }
        let start = if number == 1 { line.strip_prefix(BYTE_ORDER_MARK.as_bytes()) } else { None };
        let parsed =
            check_length(&line).and_then(|()| split(start.unwrap_or(&line), arguments.key_separator.as_deref()));
        match parsed {
            Ok((key, value)) => producer.push(arguments.partition, key, value, remote.deadline()).await?,
            Err(fault) => {
                producer.flush(remote.deadline()).await?;
                return Err(fault.context(format!("line {number}")));
            }
        }
    }
    Ok(())
}

fn check_length(line: &[u8]) -> Result<()> {
    ensure!(line.len() <= MAX_LINE_BYTES, "it is longer than {MAX_LINE_BYTES} bytes");
    Ok(())
}

/// A line's key and value.
fn split<'a>(line: &'a [u8], separator: Option<&str>) -> Result<(Option<&'a [u8]>, &'a [u8])> {
    let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
    let Some(separator) = separator else { return Ok((None, line)) };
    let at = line.windows(separator.len()).position(|window| window == separator.as_bytes());
    let at = at.with_context(|| format!("it has no key separator {separator:?}"))?;
    Ok((Some(&line[..at]), &line[at + separator.len()..]))
}

fn codec(text: &str) -> Result<Compression, &'static str> {
    let is_named = |codec: &Compression| format!("{codec:?}").eq_ignore_ascii_case(text.trim());
    Compression::ALL.into_iter().find(is_named).ok_or("expected none, gzip, snappy, lz4 or zstd")
}
