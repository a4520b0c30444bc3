//! Which replica may speak for a log, and passing it to another.

use quoll_core::ids::{LogIndex, ReplicaId, Term};

use super::{Applied, Doubt, Log, Vote};
use crate::runtime::Runtime;

impl<R: Runtime> Log<R> {
    pub fn holder(&self) -> ReplicaId {
        self.state.borrow().image.holder
    }

    pub fn doubt(&self) -> Option<Doubt> {
        self.state.borrow().image.doubt
    }

    /// The last entry, of those that are not in doubt.
    pub fn last_sound_index(&self) -> LogIndex {
        let (applied, last) = (self.state.borrow().image.applied.index, self.last_index());
        self.doubt().map_or(last, |doubt| doubt.sound_until.max(applied).min(last))
    }

    /// This replica may have promised more than the log holds. That is durable with the next commit.
    pub fn doubt_as(&self, holder: ReplicaId) {
        let state = &mut *self.state.borrow_mut();
        state.image.holder = holder;
        state.doubt(state.end().index, true);
        self.write_image(state);
    }

    /// Returns when all that was written is durable, and the owner has been told.
    pub async fn drain(&self) {
        crate::until(&self.store.extent_written, || self.state.borrow().tickets.is_empty()).await;
        self.store.flushed().await;
    }

    /// Gives the drained log to a replica that has promised nothing, without the entries that are in doubt, and in
    /// `term` at least. That is durable with the next commit, whole or not at all.
    pub fn hand_to(&self, holder: ReplicaId, term: Term, applied: Applied) {
        let last = self.last_sound_index();
        self.change(|state| {
            if last < state.end().index {
                state.truncate(last.next());
            }
            let term = term.max(state.image.vote.term).max(state.term(last).unwrap_or_default());
            state.image.vote = Vote { term, commit: applied.index, ..Vote::default() };
            (state.image.holder, state.image.doubt) = (holder, None);
            state.set_checkpoint(applied);
            self.write_image(state);
        });
    }
}
