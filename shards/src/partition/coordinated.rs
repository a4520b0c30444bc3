//! What a coordinator needs of the partition that it keeps its state in.

use std::ops::ControlFlow;

use futures_util::FutureExt;
use quoll_core::coordination::Record;
use quoll_core::ids::{Offset, Producer, Term};
use quoll_core::producers::{Marker, Permit};
use quoll_io::runtime::Runtime;
use quoll_io::store::{Kind, Seek};
use quoll_wire::ResponseError::{self, KafkaStorageError, NotCoordinator};
use quoll_wire::batch::{self, Builder, Checked, Compression};

use super::{Append, Partition};
use crate::calls::question;

/// A batch ends once it is this large, so that consumers of the topic can fetch it with their default limits.
const BATCH_BYTES: usize = 512 << 10;
const REPLAY_BYTES: usize = 1 << 20;

pub(crate) enum Replayed<'a> {
    Record(batch::Record<'a>),
    /// With its producer's id.
    InTransaction(i64, batch::Record<'a>),
    Marker(Marker),
}

impl<R: Runtime> Partition<R> {
    /// If this fails, the first of the records may still commit. Those that belong together share a batch.
    pub(crate) fn propose_records(
        &self,
        records: &[Record],
        transaction: Option<(Producer, Permit)>,
    ) -> Result<(), ResponseError> {
        let (mut records, (producer, permit)) = (records.iter().peekable(), transaction.unzip());
        while records.peek().is_some() {
            let (mut builder, mut last, timestamp) = (Builder::new(Compression::None), None, R::wall_clock_ms());
            while let Some(record) = records
                .next_if(|next| builder.len_bytes() < BATCH_BYTES || last.is_some_and(|last| next.belongs_with(last)))
            {
                last = Some(record);
                builder.push(timestamp, Some(&record.key), record.value.as_deref());
            }
            let (responder, answer) = question();
            let builder = if producer.is_some() { builder.transactional() } else { builder };
            let batch = Ok(Checked::own(builder, producer.map(|producer| (producer.id, producer.epoch))));
            let append = Append { batch, log_append_time: false, wants_all: false, permit };
            self.append(&append, responder);
            // Only a refusal comes at once.
            answer.now_or_never().map_or(Ok(()), |appended| appended?.offset.map(drop))?;
        }
        Ok(())
    }

    /// The leader's term, and the offset after all that it has proposed.
    pub(crate) fn position(&self) -> Result<(Term, Offset), ResponseError> {
        self.lead.borrow().as_ref().map(|lead| (lead.term, lead.next_offset)).ok_or(NotCoordinator)
    }

    /// Returns once all that has been proposed is committed.
    pub(crate) async fn committed(&self) -> Result<(), ResponseError> {
        self.all_applied().await.map(drop)
    }

    /// Returns once it is sure that no other replica led when this was called.
    pub(crate) async fn confirmed(&self) -> Result<(), ResponseError> {
        self.confirm_lead(None).await
    }

    /// Shows `visit` every committed record.
    pub(crate) async fn replay(&self, mut visit: impl FnMut(Replayed<'_>)) -> Result<(), ResponseError> {
        let (bounds, borrowings) = (self.bounds(), self.cleaning.borrowings.get());
        let mut next: Offset = bounds.log_start;
        while next < bounds.high_watermark {
            let (entries, before) = (self.read_log(Seek::Offset(next), REPLAY_BYTES).await?, next);
            for entry in entries.iter().filter(|it| it.kind == Kind::Batch && it.offset < bounds.high_watermark) {
                let producer_id = entry.batch().filter(|batch| batch.is_transactional()).map(|it| it.producer_id());
                let each = |record: batch::Record<'_>| {
                    visit(match (Marker::of(&entry.payload), producer_id) {
                        (Some(marker), _) => Replayed::Marker(marker),
                        (None, Some(producer_id)) => Replayed::InTransaction(producer_id, record),
                        (None, None) => Replayed::Record(record),
                    });
                    ControlFlow::Continue(())
                };
                batch::for_each_record(&entry.payload, each).map_err(|_| KafkaStorageError)?;
                next = entry.end_offset();
                R::yield_if_needed().await;
            }
            // Compaction may have left nothing at the end.
            if next == before {
                break;
            }
        }
        // The lender may have dropped the tombstones and markers of what was read before.
        if self.cleaning.borrowings.get() == borrowings { Ok(()) } else { Err(KafkaStorageError) }
    }
}
