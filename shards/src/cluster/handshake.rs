//! The first frames on every connection between nodes: who calls and what for, and whether the two belong together.

use std::fmt;
use std::io;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_core::ids::NodeId;
use quoll_core::metadata::Founding;
use quoll_io::encode;
use quoll_io::runtime::Runtime;
use quoll_raft::{Channel, Remote};

use super::Entrance;
use crate::shard::Shard;

/// Of the frames between nodes. Two releases speak the newest that both know, and a [`Hello`] is in the oldest.
const VERSIONS: RangeInclusive<u16> = 1..=1;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_millis(1500);

/// Every release can read this much.
#[derive(BorshSerialize, BorshDeserialize)]
struct Versioned {
    oldest: u16,
    newest: u16,
    /// Empty in an answer if there is no version in common.
    body: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) enum Purpose {
    /// Only to learn who is there.
    Greet,
    Link,
    Snapshot,
    /// To have the controller make changes.
    Change,
    /// To have leaders hand over to their preferred replicas.
    HandOver,
    /// To ask the controller's leader how far its replicas are.
    Quorum,
    /// To have leaders check transactional writes, and write markers.
    Errands,
    /// To read the entries that a damaged replica lacks.
    Loan,
    /// To learn what is left of groups that have no leader.
    Survey,
    /// To learn where the partitions that a node leads end.
    Ends,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub(crate) struct Identity {
    pub(crate) remote: Remote,
    pub(super) address: Entrance,
    pub(super) is_controller: bool,
    /// In a form that can be compared.
    pub(super) seeds: Vec<String>,
    /// The founding's, or else the one in the settings.
    pub(super) cluster_id: Option<String>,
    pub(super) founding: Option<Founding>,
    pub(super) max_feature_level: u16,
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Hello {
    caller: Identity,
    purpose: Purpose,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Welcome {
    pub(super) host: Identity,
    pub(super) conflict: Option<Conflict>,
    /// In answer to a greeting, the other nodes that the host knows of.
    pub(super) others: Vec<(NodeId, Entrance)>,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub(super) struct Conflict {
    pub(super) reason: String,
    /// The host may just not have noticed yet that the caller's last process has ended.
    pub(super) may_pass: bool,
}

impl fmt::Display for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "node {} at {}", self.remote.node, self.address.to_string().escape_debug())
    }
}

impl Identity {
    fn conflict_with(&self, other: &Self) -> Option<String> {
        let cluster = |node: &Self| {
            let founding = node.founding.as_ref().map(|founding| format!(" (founded as {})", founding.id));
            format!("{:?}{}", node.cluster_id.as_deref().unwrap_or_default(), founding.unwrap_or_default())
        };
        let foundings = self.founding.as_ref().zip(other.founding.as_ref());
        let is_foreign = foundings.is_some_and(|(ours, theirs)| ours.id != theirs.id)
            || self.cluster_id.as_ref().zip(other.cluster_id.as_ref()).is_some_and(|(ours, theirs)| ours != theirs);
        if is_foreign {
            let (ours, theirs) = (cluster(self), cluster(other));
            Some(format!(
                "{self} is of cluster {ours}, and {other} of cluster {theirs}; correct log.dirs, CLUSTER_ID or the controllers' addresses"
            ))
        } else if self.remote.node == other.remote.node && self.remote.run != other.remote.run {
            Some(format!("{self} and {other} have the same node.id; give each its own"))
        } else if [self, other].iter().all(|it| it.is_controller && it.founding.is_none()) && self.seeds != other.seeds
        {
            let (ours, theirs) = (&self.seeds, &other.seeds);
            Some(format!("{self} lists the controllers {ours:?}, and {other} lists {theirs:?}; give all the same list"))
        } else {
            None
        }
    }
}

impl<R: Runtime> Shard<R> {
    pub(super) fn identity(&self) -> Identity {
        let (settings, node, founding) = (self.settings(), &self.common.node, self.founding().cloned());
        let name = |seed: &quoll_core::settings::Seed| {
            seed.node.map_or_else(|| seed.address.to_string().to_lowercase(), |node| node.to_string())
        };
        let mut seeds: Vec<_> = settings.seeds.iter().map(name).collect();
        seeds.sort();
        let (shard, shard_count) = (self.index as u16, self.shard_count() as u16);
        Identity {
            remote: Remote { node: node.id, folder: node.folder, run: self.common.run, shard, shard_count },
            address: Entrance::of_node(node, settings),
            is_controller: node.is_controller,
            seeds,
            cluster_id: founding.as_ref().map(|founding| founding.cluster_id.clone()).or(settings.cluster_id.clone()),
            founding,
            max_feature_level: node.max_feature_level,
        }
    }

    /// Whoever is at the address, and even if they refuse us.
    pub(super) async fn greet(
        &self,
        node: Option<NodeId>,
        address: &Entrance,
        shard: u16,
        purpose: Purpose,
    ) -> io::Result<(Box<dyn Channel>, Welcome)> {
        let greet = async {
            let channel = self.common.transport.connect(node, address.clone(), shard).await?;
            let hello = versioned(encode(&Hello { caller: self.identity(), purpose }));
            channel.send(&hello).await.map_err(explain_hangup)?;
            let welcome: Welcome = open(&channel.receive().await.map_err(explain_hangup)?)?;
            check_shards(&welcome.host.remote)?;
            Ok((channel, welcome))
        };
        R::before(R::now() + HANDSHAKE_TIMEOUT, greet).await.ok_or(io::ErrorKind::TimedOut)?
    }

    /// Fails unless the node that is wanted answers, and takes us.
    pub(crate) async fn dial(
        &self,
        node: NodeId,
        address: &Entrance,
        shard: u16,
        purpose: Purpose,
    ) -> io::Result<(Box<dyn Channel>, Remote)> {
        let (channel, Welcome { host, conflict, .. }) = self.greet(Some(node), address, shard, purpose).await?;
        match conflict {
            Some(conflict) => Err(io::Error::other(conflict.reason)),
            None if host.remote.node != node => Err(io::Error::other(format!("{host} has answered in its place"))),
            None if host.founding.is_none() => Err(io::Error::other("it has not joined the cluster yet")),
            None => Ok((channel, host.remote)),
        }
    }

    /// Serves a connection that another node has opened through its [`Transport`](super::Transport).
    pub async fn serve_peer(self: &Rc<Self>, channel: &dyn Channel) -> io::Result<()> {
        let welcome = R::before(R::now() + HANDSHAKE_TIMEOUT, self.welcome(channel));
        let Some(Hello { caller, purpose }) = welcome.await.ok_or(io::ErrorKind::TimedOut)?? else { return Ok(()) };
        match purpose {
            Purpose::Greet => Ok(()),
            Purpose::Link => Err(self.accept_link(channel, &caller).await),
            Purpose::Snapshot => self.host.receive_snapshot(channel, caller.remote).await,
            Purpose::Change => self.serve_changes(channel).await,
            Purpose::HandOver => self.serve_handovers(channel).await,
            Purpose::Quorum => self.serve_quorum(channel).await,
            Purpose::Errands => self.serve_errands(channel).await,
            Purpose::Loan => self.host.lend(channel).await,
            Purpose::Survey => self.serve_survey(channel).await,
            Purpose::Ends => self.serve_ends(channel).await,
        }
    }

    /// `None` if the connection is to go no further.
    async fn welcome(&self, channel: &dyn Channel) -> io::Result<Option<Hello>> {
        let hello: Hello = match open(&channel.receive().await?) {
            Ok(hello) => hello,
            Err(error) => return channel.send(&versioned(Vec::new())).await.and(Err(error)),
        };
        check_shards(&hello.caller.remote)?;
        if hello.purpose == Purpose::Link && self.host.is_stalled() {
            return Ok(None);
        }
        let (host, caller) = (self.identity(), &hello.caller);
        let conflict = caller.conflict_with(&host).map(|reason| Conflict { reason, may_pass: false });
        let conflict = conflict.or_else(|| self.twin_of(caller));
        if let Some(Conflict { reason, may_pass: false }) = &conflict {
            self.complain(format!("refused a node: {reason}"));
        }
        let goes_on = conflict.is_none() && host.founding.is_some() && caller.founding.is_some();
        let tells_of_others = hello.purpose == Purpose::Greet && conflict.is_none();
        let others = if tells_of_others { self.directory.addresses() } else { Vec::new() };
        channel.send(&versioned(encode(&Welcome { host, conflict, others }))).await?;
        Ok(goes_on.then_some(hello))
    }

    fn twin_of(&self, caller: &Identity) -> Option<Conflict> {
        let node = self.host.remote(caller.remote.node).filter(|running| running.run != caller.remote.run)?.node;
        let address = self.directory.address(node)?;
        let reason = format!("{caller} and node {node} at {address} have the same node.id; give each its own");
        Some(Conflict { reason, may_pass: true })
    }
}

fn explain_hangup(error: io::Error) -> io::Error {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match error.kind() {
        kind @ (BrokenPipe | ConnectionReset | UnexpectedEof) => {
            io::Error::new(kind, "it hung up; if it is secured, check this node's certificate, login and ClusterAction")
        }
        _ => error,
    }
}

fn versioned(body: Vec<u8>) -> Versioned {
    Versioned { oldest: *VERSIONS.start(), newest: *VERSIONS.end(), body }
}

fn open<T: BorshDeserialize>(&Versioned { oldest, newest, ref body }: &Versioned) -> io::Result<T> {
    if oldest > *VERSIONS.end() || newest < *VERSIONS.start() {
        let reason =
            format!("it speaks versions {oldest}..={newest} of the peer protocol, and this release {VERSIONS:?}");
        return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
    }
    borsh::from_slice(body)
}

fn check_shards(remote: &Remote) -> io::Result<()> {
    let is_possible =
        remote.shard < remote.shard_count && usize::from(remote.shard_count) <= quoll_core::settings::MAX_CPUS;
    is_possible.then_some(()).ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "its shard count is impossible"))
}
