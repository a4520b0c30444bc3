//! Watches the nodes' own log for what no client can see: each replica's votes, each term's leader, and how often
//! each named event happens.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;

use futures_channel::oneshot;
use quoll_io::runtime::sim::World;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

thread_local! {
    static SEEN: RefCell<Seen> = RefCell::default();
}

#[derive(Default)]
struct Seen {
    /// By replica and term.
    votes: BTreeMap<(u64, u64), u64>,
    /// By group and term.
    leaders: BTreeMap<(u64, u64), u64>,
    counts: BTreeMap<&'static str, usize>,
    warnings: Vec<String>,
    /// The machine that runs another cluster, whose ids mean other groups and replicas.
    stray: Option<String>,
    awaiting_vote: Vec<oneshot::Sender<usize>>,
}

pub(crate) struct Witness;

impl Witness {
    /// For the world that this thread runs next.
    pub(crate) fn new() -> Self {
        SEEN.take();
        Self
    }
}

/// The id of the node that votes next, just as it does.
pub(crate) async fn next_voter() -> usize {
    let (tell, voter) = oneshot::channel();
    SEEN.with_borrow_mut(|seen| seen.awaiting_vote.push(tell));
    voter.await.unwrap()
}

/// How often the nodes have logged the event with this name.
pub(crate) fn count(name: &str) -> usize {
    SEEN.with_borrow(|seen| seen.counts.get(name).copied().unwrap_or(0))
}

pub(crate) fn note_stray(machine: String) {
    SEEN.with_borrow_mut(|seen| seen.stray = Some(machine));
}

pub(crate) fn has_warned(text: &str) -> bool {
    SEEN.with_borrow(|seen| seen.warnings.iter().any(|warning| warning.contains(text)))
}

#[derive(Default)]
struct Numbers(BTreeMap<&'static str, u64>);

impl Visit for Numbers {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.record_u64(field, value as u64);
    }

    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
}

impl<S: Subscriber> Layer<S> for Witness {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        SEEN.with_borrow_mut(|seen| *seen.counts.entry(event.metadata().name()).or_default() += 1);
        if *event.metadata().level() <= Level::WARN {
            event.record(&mut |_: &Field, text: &dyn Debug| {
                SEEN.with_borrow_mut(|seen| seen.warnings.push(format!("{text:?}")));
            });
        }
        let mut numbers = Numbers::default();
        event.record(&mut numbers);
        let get = |name| numbers.0.get(name).copied();
        let (Some(replica), Some(term)) = (get("replica"), get("term")) else { return };
        if SEEN.with_borrow(|seen| seen.stray.as_ref().is_some_and(|stray| *stray == World::running())) {
            return;
        }
        SEEN.with_borrow_mut(|seen| {
            if let Some(candidate) = get("candidate") {
                let first = *seen.votes.entry((replica, term)).or_insert(candidate);
                assert_eq!(first, candidate, "replica {replica} has voted twice in term {term}");
                seen.awaiting_vote.drain(..).for_each(|tell| tell.send(get("node").unwrap() as usize).unwrap_or(()));
            } else {
                let group = get("group").unwrap();
                let first = *seen.leaders.entry((group, term)).or_insert(replica);
                assert_eq!(first, replica, "group {group} has had two leaders in term {term}");
            }
        });
    }
}
