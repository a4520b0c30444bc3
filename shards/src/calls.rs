//! Running work on the shard that owns its data. Work for this shard itself takes no detour.

use std::future::pending;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures_channel::oneshot;
use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt, stream};
use quoll_core::ids::GroupId;
use quoll_io::runtime::Runtime;
use quoll_wire::ResponseError;

use crate::partition::Partition;
use crate::shard::Shard;
use crate::view::Target;

/// How many of one request's partitions a shard works on at a time.
pub(crate) const PARTITIONS_AT_ONCE: usize = 128;

pub(crate) type Job<R> = Box<dyn FnOnce(&Rc<Shard<R>>) + Send>;
pub(crate) type Responder<T> = oneshot::Sender<Result<T, ResponseError>>;

/// What a partition will say. One that goes away, or stops leading, says so by dropping the question.
pub struct Answer<T>(oneshot::Receiver<Result<T, ResponseError>>);

pub(crate) fn question<T>() -> (Responder<T>, Answer<T>) {
    let (responder, answer) = oneshot::channel();
    (responder, Answer(answer))
}

impl<T> Future for Answer<T> {
    type Output = Result<T, ResponseError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(context).map(|answer| answer.unwrap_or(Err(ResponseError::NotLeaderOrFollower)))
    }
}

impl<R: Runtime> Shard<R> {
    /// Returns once the job is done or queued. The jobs that one task sends to one shard run in order.
    pub async fn run_on(self: &Rc<Self>, shard: usize, job: impl FnOnce(&Rc<Self>) + Send + 'static) {
        if shard == self.index { job(self) } else { self.common.mailboxes[shard].send(Box::new(job)).await }
    }

    pub async fn call<T: Send + 'static, F: Future<Output = T> + 'static>(
        self: &Rc<Self>,
        shard: usize,
        work: impl FnOnce(Rc<Self>) -> F + Send + 'static,
    ) -> T {
        if shard == self.index {
            return work(self.clone()).await;
        }
        let (done, result) = oneshot::channel();
        let start = |shard: &Rc<Self>| R::spawn(work(shard.clone()).map(|output| drop(done.send(output))));
        self.run_on(shard, start).await;
        // Work is dropped unfinished only when the node ends.
        if let Ok(output) = result.await { output } else { pending().await }
    }

    pub(crate) async fn call_all<F: Future<Output = ()> + 'static>(
        self: &Rc<Self>,
        work: impl FnOnce(Rc<Self>) -> F + Clone + Send + 'static,
    ) {
        join_all((0..self.shard_count()).map(|shard| self.call(shard, work.clone()))).await;
    }

    /// Asks each partition on its own shard. An error in place of a target is passed through as its answer.
    pub async fn ask_each<Q, A, F>(
        self: &Rc<Self>,
        questions: Vec<(Result<Target, ResponseError>, Q)>,
        ask: fn(Rc<Partition<R>>, Q) -> F,
    ) -> Vec<Result<A, ResponseError>>
    where
        Q: Send + 'static,
        A: Send + 'static,
        F: Future<Output = Result<A, ResponseError>> + 'static,
    {
        self.scatter(questions, async move |shard: Rc<Self>, questions| {
            let answer = async |(group, question)| {
                R::yield_if_needed().await;
                ask(shard.partition(group).ok_or(ResponseError::NotLeaderOrFollower)?, question).await
            };
            stream::iter(questions).map(answer).buffered(PARTITIONS_AT_ONCE).collect().await
        })
        .await
    }

    /// Gives each shard its questions in one call, and puts the answers back in the order of the questions.
    pub(crate) async fn scatter<Q, A, F>(
        self: &Rc<Self>,
        questions: Vec<(Result<Target, ResponseError>, Q)>,
        answer: impl FnOnce(Rc<Self>, Vec<(GroupId, Q)>) -> F + Clone + Send + 'static,
    ) -> Vec<Result<A, ResponseError>>
    where
        Q: Send + 'static,
        A: Send + 'static,
        F: Future<Output = Vec<Result<A, ResponseError>>> + 'static,
    {
        let mut by_shard: Vec<_> = (0..self.shard_count()).map(|_| Vec::new()).collect();
        let deal = |(target, question): (Result<Target, ResponseError>, Q)| {
            let Target { group, shard } = target?;
            by_shard[shard].push((group, question));
            Ok(shard)
        };
        let owners: Vec<Result<usize, ResponseError>> = questions.into_iter().map(deal).collect();

        let call = async |(shard, questions): (usize, Vec<_>)| {
            let answer = answer.clone();
            let answers =
                if questions.is_empty() { Vec::new() } else { self.call(shard, |on| answer(on, questions)).await };
            answers.into_iter()
        };
        let mut answers = join_all(by_shard.into_iter().enumerate().map(call)).await;
        owners.into_iter().map(|owner| answers[owner?].next().expect("each question is answered")).collect()
    }

    pub(crate) async fn open_mail_forever(self: Rc<Self>) {
        loop {
            self.common.mailboxes[self.index].drain(|job| job(&self)).await;
            R::yield_if_needed().await;
        }
    }
}
