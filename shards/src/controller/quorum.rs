//! How far the controller's replicas are, which only its leader knows.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_core::ids::{GroupId, LogIndex, NodeId, Term};
use quoll_io::runtime::{Instant, Runtime};
use quoll_raft::{Channel, Standing};

use crate::cluster::Purpose;
use crate::shard::Shard;

const SERVE_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Quorum {
    pub leader: NodeId,
    pub term: Term,
    pub applied: LogIndex,
    pub standings: Vec<Standing>,
}

impl<R: Runtime> Shard<R> {
    /// `None` if no leader answers in time.
    pub async fn quorum(self: &Rc<Self>, deadline: Instant) -> Option<Quorum> {
        let ask = async |shard: Rc<Self>| loop {
            if let Some(quorum) = shard.ask_for_quorum().await {
                return quorum;
            }
            R::sleep(RETRY_PAUSE).await;
        };
        self.call(0, async move |shard| R::before(deadline, ask(shard)).await).await
    }

    pub(crate) async fn serve_quorum(&self, channel: &dyn Channel) -> io::Result<()> {
        R::before(R::now() + SERVE_TIMEOUT, channel.send(&self.own_quorum())).await.ok_or(io::ErrorKind::TimedOut)?
    }

    async fn ask_for_quorum(&self) -> Option<Quorum> {
        let leader = self.leadership(GroupId::CONTROLLER)?.leader?;
        if leader == self.common.node.id {
            return self.own_quorum();
        }
        self.open_channel(leader, 0, Purpose::Quorum).await.ok()?.receive().await.ok()?
    }

    fn own_quorum(&self) -> Option<Quorum> {
        let group = &self.controller()?.group;
        let (leader, term, applied) = (self.common.node.id, group.term(), group.applied_index());
        Some(Quorum { leader, term, applied, standings: group.standings()? })
    }
}
