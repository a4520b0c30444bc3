//! Checks that a partition holds each producer's records intact, in order, and once.

use std::cmp::Ordering;
use std::ops::ControlFlow;

use anyhow::{Result, anyhow, bail, ensure};
use quoll_wire::batch::{self, Record};

use crate::record::{Records, Stamp};

pub(super) struct Audit {
    partition: usize,
    /// The next offset to read, which is also how many records have been read.
    pub position: i64,
    /// By producer.
    next_sequences: Vec<u64>,
}

impl Audit {
    pub(super) fn new(partition: usize, producers: usize) -> Self {
        Self { partition, position: 0, next_sequences: vec![0; producers] }
    }

    /// Checks the next batch, and hands the stamp of each of its records to `count`.
    pub(super) fn read(&mut self, bytes: &[u8], records: &Records, mut count: impl FnMut(Stamp)) -> Result<()> {
        let mut outcome = Ok(());
        if !batch::is_intact(bytes) {
            outcome = Err(anyhow!("the batch is damaged"));
        } else if let Err(rejection) = batch::for_each_record(bytes, |record| {
            outcome = self.check(&record, records).map(&mut count);
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        }) {
            outcome = Err(anyhow!("the batch is malformed: {}", rejection.message));
        }
        outcome
            .map_err(|fault| anyhow!("check failed: partition {}, offset {}: {fault}", self.partition, self.position))
    }

    fn check(&mut self, record: &Record<'_>, records: &Records) -> Result<Stamp> {
        ensure!(record.offset == self.position, "offset {} came in its place", record.offset);
        let stamp = records.read(self.partition, record.key, record.value);
        let stamp = stamp.filter(|stamp| (stamp.producer as usize) < self.next_sequences.len());
        let Some(stamp @ Stamp { producer, sequence, .. }) = stamp else { bail!("this record was never written") };
        let next = &mut self.next_sequences[producer as usize];
        match sequence.cmp(next) {
            Ordering::Less => bail!("record {sequence} of producer {producer} is a duplicate"),
            Ordering::Greater => bail!("record {next} of producer {producer} is lost or out of order: {sequence} came"),
            Ordering::Equal => *next += 1,
        }
        self.position += 1;
        Ok(stamp)
    }
}
