//! Writes intervals in HdrHistogram's log format, for the tools that plot it.

use std::io::Write;
use std::time::SystemTime;

use anyhow::Result;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use crate::{Interval, Phase};

pub struct HdrLog<W> {
    out: W,
    serializer: V2DeflateSerializer,
}

impl<W: Write> HdrLog<W> {
    pub fn new(mut out: W, start: SystemTime) -> Result<Self> {
        let mut serializer = V2DeflateSerializer::new();
        IntervalLogWriterBuilder::new()
            .add_comment("Latency from quoll bench, in nanoseconds")
            .with_start_time(start)
            .begin_log_with(&mut out, &mut serializer)?;
        Ok(Self { out, serializer })
    }

    /// Leaves the warm-up out, so that the log adds up to the report.
    pub fn write(&mut self, interval: &Interval) -> Result<()> {
        let Interval { phase: Phase::Measuring | Phase::Draining, start, length, sample, .. } = interval else {
            return Ok(());
        };
        let mut lines = Vec::new();
        // Without settings for the header, this begins no second one.
        let mut log = IntervalLogWriterBuilder::new().begin_log_with(&mut lines, &mut self.serializer)?;
        for (tag, histogram) in [("produce", &sample.produce_ns), ("end-to-end", &sample.end_to_end_ns)] {
            log.write_histogram(histogram, *start, *length, Tag::new(tag))?;
        }
        Ok(self.out.write_all(&lines)?)
    }
}
