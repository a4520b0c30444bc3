//! Starting a node's shards, and stopping them.

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use event_listener::Event;
use futures_channel::oneshot;
use quoll_core::metadata::{Change, FEATURE_LEVEL, Founding, Metadata, Node};
use quoll_core::settings::Settings;
use quoll_io::random_uuid;
use quoll_io::runtime::Runtime;
use quoll_io::store::{self, Folder, Limits, Location, Store};
use quoll_raft::{Host, Unreadable};
use uuid::Uuid;

use crate::budget::Budget;
use crate::controller::Controller;
use crate::leaders::Leaders;
use crate::mailbox::Mailbox;
use crate::shard::{Common, Shard};

const MAILBOX_JOBS: usize = 1024;
const REGISTER_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_ELECTIONS_TIMEOUT: Duration = Duration::from_secs(5);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// What a node may use of its machine.
#[derive(Clone, Debug)]
pub struct Resources {
    /// The CPU of each shard, if it is pinned. The caller already runs on the first.
    pub cpus: Vec<Option<usize>>,
    shard_memory_bytes: usize,
    pub store: Limits,
}

impl Resources {
    pub fn new(cpus: Vec<Option<usize>>, memory_bytes: usize) -> Self {
        let shard_memory_bytes = memory_bytes / cpus.len().max(1);
        Self { cpus, shard_memory_bytes, store: Limits::within(shard_memory_bytes / 2) }
    }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("cannot start a shard: {0}")]
    Shard(#[from] io::Error),
    #[error("{0}")]
    Refused(String),
}

impl<R: Runtime> Shard<R> {
    /// Recovers the data folder and starts every shard. The caller's becomes shard 0, which is returned. The node then
    /// joins its cluster as what `describe` makes of its folder's id.
    pub async fn start(
        settings: Settings,
        resources: &Resources,
        describe: impl FnOnce(Uuid) -> Node,
    ) -> Result<Rc<Self>, StartError> {
        if settings.seeds.len() > 1 || !settings.is_controller || !settings.is_broker {
            let reason = "this release runs a single node; give it both roles, and list no other controller";
            return Err(StartError::Refused(reason.into()));
        }
        let mut folder =
            Folder::<R>::open(&settings.data_dir, settings.node_id, settings.cluster_id.as_deref()).await?;
        let locations = folder.divide(resources.cpus.len(), &resources.store).await?;
        let common = Arc::new(Common {
            settings,
            folder: folder.id(),
            is_direct: folder.is_direct(),
            mailboxes: locations.iter().map(|_| Mailbox::new(MAILBOX_JOBS)).collect(),
            founding: OnceLock::new(),
            failure: async_lock::OnceCell::new(),
            stopped: async_lock::OnceCell::new(),
        });

        let mut others = Vec::new();
        for (index, location) in locations.iter().cloned().enumerate().skip(1) {
            let (common, resources, (opened, result)) = (common.clone(), resources.clone(), oneshot::channel());
            let cpu = resources.cpus[index];
            let main = async move || {
                drop(opened.send(Self::open(index, common.clone(), &location, &resources).await.map(drop)));
                common.stopped.wait().await;
            };
            R::start_shard(format!("shard-{index}"), cpu, main).await?;
            others.push(result);
        }
        let shard = Self::open(0, common, &locations[0], resources).await?;
        for opened in others {
            opened.await.map_err(io::Error::other)??;
        }

        let (node, joining) = (describe(folder.id()), shard.clone());
        R::spawn(async move {
            if let Err(error) = joining.join(&mut folder, node).await {
                joining.fail(error).await;
            }
            // The folder stays locked until the process ends.
            std::future::pending::<()>().await;
        });
        Ok(shard)
    }

    /// Lets the writes in flight finish, for the sake of producers that ask for no answer, and ends the other shards.
    pub async fn stop(self: &Rc<Self>) {
        let finish = async |shard: Rc<Self>| {
            for partition in shard.all_partitions() {
                partition.drain().await;
            }
            // The second commit seals the first.
            shard.store.flushed().await;
            shard.store.flushed().await;
        };
        R::before(R::now() + STOP_TIMEOUT, self.call_all(finish)).await;
        self.common.stopped.get_or_init(async || ()).await;
    }

    async fn open(
        index: usize,
        common: Arc<Common<R>>,
        location: &Location,
        resources: &Resources,
    ) -> Result<Rc<Self>, store::Error> {
        let (store, logs) = Store::open(location, resources.store.clone()).await?;
        let share = |parts: usize| Budget::new(resources.shard_memory_bytes / parts);
        let shard = Rc::new(Self {
            index,
            session_slots: Budget::new(common.settings.fetch_session_slots.div_ceil(common.mailboxes.len())),
            common,
            host: Host::new(store.clone()),
            store,
            controller: OnceCell::new(),
            view: RefCell::default(),
            partitions: RefCell::default(),
            unclaimed: RefCell::new(logs.into_iter().map(|log| (log.descriptor().replica, log)).collect()),
            leaders: Leaders::default(),
            producer_ids: RefCell::new(0..0),
            producer_ids_turn: async_lock::Semaphore::new(1),
            is_ready: Cell::new(false),
            became_ready: Event::new(),
            // The store has one half. A request counts twice, since the partition copies its batch.
            small_requests: share(32),
            requests: share(16),
            large_requests: share(32),
            replies: share(5),
            sessions: share(20),
        });
        R::spawn(shard.clone().open_mail_forever());
        R::spawn(shard.clone().announce_forever());
        R::spawn(shard.clone().tidy_forever());
        let (groups, store) = (shard.clone(), shard.clone());
        R::spawn(async move { groups.fail(groups.host.run().await).await });
        R::spawn(async move { store.fail(store.store.failure().await).await });
        Ok(shard)
    }

    async fn join(self: &Rc<Self>, folder: &mut Folder<R>, node: Node) -> Result<(), StartError> {
        let founding = match folder.founding() {
            Some(founding) => founding.clone(),
            None => {
                let id = random_uuid::<R>();
                let cluster_id =
                    self.settings().cluster_id.clone().unwrap_or_else(|| BASE64_URL_SAFE_NO_PAD.encode(id));
                let founding =
                    Founding { cluster_id, id, feature_level: FEATURE_LEVEL, seeds: vec![(node.id, node.folder)] };
                folder.join(founding.clone()).await?;
                founding
            }
        };
        let founded = Metadata::founded(self.common.founding.get_or_init(|| founding));
        let me = founded.controller.voters[0];
        let controller = Controller::start(self, founded, me)?;
        self.controller.get_or_init(|| controller);
        while self
            .change(vec![Change::Register(node.clone())], R::now() + REGISTER_TIMEOUT)
            .await
            .iter()
            .any(Result::is_err)
        {}

        let deadline = R::now() + FIRST_ELECTIONS_TIMEOUT;
        self.call_all(async move |shard: Rc<Self>| {
            let topics: Vec<_> = shard.view().topics().map(|topic| topic.topic.clone()).collect();
            shard.await_leaders(&topics, deadline).await;
            shard.is_ready.set(true);
            shard.became_ready.notify(usize::MAX);
        })
        .await;
        Ok(())
    }
}
