//! Where a replica's log begins.

use std::io;
use std::rc::Rc;

use quoll_core::ids::{LogIndex, Offset};
use quoll_core::metadata::{Member, Placement};
use quoll_io::runtime::Runtime;
use quoll_io::store::{Applied, Descriptor, Epoch, Log, Store};

use crate::group::Saved;
use crate::membership::Membership;

/// The log of a replica that has never run.
///
/// Founders start after entry 1, which no log holds. So any other replica has to begin with a snapshot, and learns
/// the members from that.
pub fn create_log<R: Runtime>(store: &Rc<Store<R>>, name: String, me: &Member, placement: &Placement) -> Log<R> {
    let (origin, voters) = if placement.founders.contains(me) {
        (Epoch { term: placement.first_term, index: LogIndex(1), offset: Offset(0) }, placement.founders.clone())
    } else {
        (Epoch::default(), Vec::new())
    };
    let saved = Saved::V1 { membership: Membership { voters, ..Membership::default() }, machine: Vec::new() };
    let descriptor = Descriptor { replica: me.replica, group: placement.group, slot: me.slot, name };
    store.create(descriptor, origin, quoll_io::encode(&saved))
}

/// Makes `me` the holder of the log and the only voter of its group, whose machine has this state at `applied`.
pub fn refound<R: Runtime>(log: &Log<R>, me: &Member, placement: &Placement, applied: LogIndex, machine: Vec<u8>) {
    let membership = Membership { voters: vec![*me], revision: placement.revision, ..Membership::default() };
    let state = quoll_io::encode(&Saved::V1 { membership, machine });
    log.hand_to(me.replica, placement.first_term, Applied { index: applied, state });
}

/// The machine's state in the log's last checkpoint. Empty if the group had never run.
pub fn saved_machine<R: Runtime>(log: &Log<R>) -> io::Result<Vec<u8>> {
    borsh::from_slice(&log.checkpointed().state).map(|Saved::V1 { machine, .. }| machine)
}
