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

    /// Checks the next batch, and tells `count` when its records were due, as runs of a time and a count.
    pub(super) fn read(&mut self, bytes: &[u8], records: &Records, mut count: impl FnMut(u64, u64)) -> Result<()> {
        let (mut outcome, mut run_due_ns, mut run_records) = (Ok(()), 0, 0);
        if !batch::is_intact(bytes) {
            outcome = Err(anyhow!("the batch is damaged"));
        } else if let Err(rejection) = batch::for_each_record(bytes, |record| match self.check(&record, records) {
            Ok(Stamp { due_ns, .. }) => {
                if due_ns != run_due_ns && run_records > 0 {
                    count(run_due_ns, std::mem::take(&mut run_records));
                }
                (run_due_ns, run_records) = (due_ns, run_records + 1);
                ControlFlow::Continue(())
            }
            Err(fault) => {
                outcome = Err(fault);
                ControlFlow::Break(())
            }
        }) {
            outcome = Err(anyhow!("the batch is malformed: {}", rejection.message));
        }
        if run_records > 0 {
            count(run_due_ns, run_records);
        }
        outcome
            .map_err(|fault| anyhow!("check failed: partition {}, offset {}: {fault}", self.partition, self.position))
    }

    #[inline]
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
