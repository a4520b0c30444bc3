//! Starting a node's shards, and stopping them.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::{Rc, Weak};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use event_listener::Event;
use futures_channel::oneshot;
use quoll_core::metadata::Node;
use quoll_core::settings::Settings;
use quoll_io::Signal;
use quoll_io::runtime::Runtime;
use quoll_io::store::{self, Folders, Limits, Location, Store};
use quoll_raft::{Courier, Host, Options, Unreadable};
use uuid::Uuid;

use crate::budget::Budget;
use crate::census::Census;
use crate::cluster::{Directory, Transport};
use crate::coordinator::Internal;
use crate::drives::{Drive, HOME};
use crate::intake::Intake;
use crate::leaders::Leaders;
use crate::mailbox::Mailbox;
use crate::metrics::Meters;
use crate::replicas::by_holder;
use crate::shard::{Common, Shard};
use crate::shares::Shares;
use crate::view::View;

const MAILBOX_JOBS: usize = 1024;
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);
const HANDOVER_POLL: Duration = Duration::from_millis(10);
/// Enough to keep a fast network busy, and little enough for a message not to wait long behind it.
const MAX_LINK_BYTES: usize = 8 << 20;
const MIN_GROUP_BYTES: usize = 1 << 20;
const MAX_KEY_MAP_BYTES: usize = 128 << 20;
/// Its task, and a request and a reply that are too small to be counted.
const BYTES_PER_CONNECTION: usize = 8 << 10;
const MIN_CONNECTIONS: usize = 12_000;
/// With OpenSSL's state, and a record under way in each direction.
const BYTES_PER_TLS_CONNECTION: usize = 64 << 10;
const MIN_TLS_CONNECTIONS: usize = 1000;
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// What a node may use of its machine.
#[derive(Clone, Debug)]
pub struct Resources {
    /// The CPU of each shard, if it is pinned. The caller already runs on the first.
    pub cpus: Vec<Option<usize>>,
    shard_memory_bytes: usize,
    pub store: Limits,
    /// How long the controller's log grows before a snapshot replaces it.
    pub controller_log_entries: usize,
    /// How many producers a shard's partitions remember, all together.
    pub producers: usize,
    /// How many connections the node has memory for.
    pub connections: usize,
    /// How many of those may use TLS.
    pub tls_connections: usize,
}

impl Resources {
    pub fn new(cpus: Vec<Option<usize>>, memory_bytes: usize) -> Self {
        let shard_memory_bytes = memory_bytes / cpus.len().max(1);
        let (store, producers) =
            (Limits::within(shard_memory_bytes / 8 * 3), Census::limit_within(shard_memory_bytes / 16));
        let connections = (memory_bytes / 32 / BYTES_PER_CONNECTION).max(MIN_CONNECTIONS);
        let tls_connections = (memory_bytes / 8 / BYTES_PER_TLS_CONNECTION).max(MIN_TLS_CONNECTIONS);
        Self { cpus, shard_memory_bytes, store, controller_log_entries: 2000, producers, connections, tls_connections }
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
    /// Recovers the data folders and starts every shard. The caller's becomes shard 0, which is returned. The node then
    /// joins its cluster as what `describe` makes of its home folder's id.
    pub async fn start(
        settings: Settings,
        resources: &Resources,
        transport: impl Transport + 'static,
        describe: impl FnOnce(Uuid) -> Node,
    ) -> Result<Rc<Self>, StartError> {
        let mut folders =
            Folders::<R>::open(&settings.folders(), settings.node_id, settings.cluster_id.as_deref()).await?;
        let locations = folders.divide(resources.cpus.len(), &resources.store).await?;
        let common = Arc::new(Common {
            drives: Drive::all(&folders, &settings),
            lacks_folders: folders.missing_count() > 0,
            settings,
            node: describe(folders.home().id()),
            run: R::random(),
            transport: Box::new(transport),
            is_direct: folders.is_direct(),
            controller_log_entries: resources.controller_log_entries,
            mailboxes: locations.iter().map(|_| Mailbox::new(MAILBOX_JOBS)).collect(),
            founding: OnceLock::new(),
            failure: async_lock::OnceCell::new(),
            stopped: async_lock::OnceCell::new(),
        });

        let mut others = Vec::new();
        for (index, locations) in locations.iter().cloned().enumerate().skip(1) {
            let (common, resources, (opened, result)) = (common.clone(), resources.clone(), oneshot::channel());
            let cpu = resources.cpus[index];
            let main = async move || {
                drop(opened.send(Self::open(index, common.clone(), &locations, &resources).await.map(drop)));
                common.stopped.wait().await;
            };
            R::start_shard(format!("shard-{index}"), cpu, main).await?;
            others.push(result);
        }
        let shard = Self::open(0, common, &locations[0], resources).await?;
        for opened in others {
            opened.await.map_err(io::Error::other)??;
        }

        R::spawn(shard.clone().widen_forever(Internal::Offsets));
        R::spawn(shard.clone().widen_forever(Internal::Transactions));
        R::spawn(shard.clone().clear_leftovers());
        let joining = shard.clone();
        R::spawn(async move {
            let Err(error) = joining.take_part(&mut folders).await;
            joining.fail(error).await;
            // The folders stay locked until the process ends.
            std::future::pending::<()>().await;
        });
        Ok(shard)
    }

    /// Hands each lead to another node if there is one, and lets the writes in flight finish, for the sake of producers
    /// that ask for no answer. Then ends the other shards.
    pub async fn stop(self: &Rc<Self>) {
        let finish = async |shard: Rc<Self>| {
            shard.host.retire();
            let deadline = R::now() + HANDOVER_TIMEOUT;
            while shard.host.is_handing_over() && R::now() < deadline {
                R::sleep(HANDOVER_POLL).await;
            }
            for partition in shard.all_partitions() {
                partition.drain().await;
            }
            // The second commit seals the first.
            shard.flush_drives().await;
            shard.flush_drives().await;
        };
        R::before(R::now() + STOP_TIMEOUT, self.call_all(finish)).await;
        self.common.stopped.get_or_init(async || ()).await;
    }

    async fn open(
        index: usize,
        common: Arc<Common<R>>,
        locations: &[Result<Location, store::Error>],
        resources: &Resources,
    ) -> Result<Rc<Self>, store::Error> {
        let (mut stores, mut logs, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for (drive, location) in locations.iter().enumerate() {
            let open = async { Store::open(&location.clone()?, resources.store.shared_by(locations.len())).await };
            match open.await {
                Ok((store, recovered)) => {
                    stores.push(store);
                    logs.extend(recovered);
                }
                Err(error) if drive == HOME => return Err(error),
                Err(error) => failures.push((drive, error)),
            }
        }
        let session_slots = common.settings.fetch_session_slots.div_ceil(common.mailboxes.len());
        let options = Options {
            link_bytes: (resources.shard_memory_bytes / 64).min(MAX_LINK_BYTES),
            backlog_bytes: (resources.shard_memory_bytes / 16).min(4 * MAX_LINK_BYTES),
            catch_up_bytes_per_second: common.settings.catch_up_bytes_per_second,
            scrub_bytes_per_second: common.settings.scrub_bytes_per_second,
            scrub_interval: common.settings.scrub_interval,
            max_lag: common.settings.replica_lag_max,
            prefers_first_voter: common.settings.auto_leader_rebalance,
        };
        let shard = Rc::new(Self {
            index,
            shares: Shares::new(resources.shard_memory_bytes, session_slots),
            view: RefCell::new(Rc::new(View::empty(&common.settings))),
            common,
            host: Host::new(stores.clone(), options),
            store: stores[HOME].clone(),
            stores,
            controller: RefCell::default(),
            publishing_turn: async_lock::Semaphore::new(1),
            view_changed: Event::new(),
            directory: Directory::default(),
            wishes: RefCell::default(),
            has_wishes: Signal::default(),
            complaints: RefCell::default(),
            partitions: RefCell::default(),
            unclaimed: RefCell::new(by_holder(logs)),
            leaders: Leaders::default(),
            lines: RefCell::default(),
            group_coordinators: RefCell::default(),
            transaction_coordinators: RefCell::default(),
            coordinator_memory: Budget::new((resources.shard_memory_bytes / 10).max(MIN_GROUP_BYTES)),
            producer_ids: RefCell::new(0..0),
            producer_ids_turn: async_lock::Semaphore::new(1),
            is_registered: Cell::new(false),
            is_ready: Cell::new(false),
            became_ready: Event::new(),
            intake: Intake::default(),
            census: Census::new(resources.producers),
            accounts: Default::default(),
            meters: Meters::new(resources.shard_memory_bytes),
        });
        R::spawn(shard.clone().open_mail_forever());
        R::spawn(shard.clone().admit_forever());
        R::spawn(shard.clone().announce_forever());
        R::spawn(shard.clone().share_stalls_forever());
        R::spawn(shard.clone().tidy_forever());
        R::spawn(shard.clone().forget_producers_forever());
        R::spawn(shard.clone().retain_forever());
        R::spawn(shard.clone().compact_forever((resources.shard_memory_bytes / 16).min(MAX_KEY_MAP_BYTES)));
        R::spawn(shard.clone().submit_wishes_forever());
        let courier = Rc::downgrade(&shard) as Weak<dyn Courier>;
        let groups = shard.clone();
        R::spawn(async move { groups.fail(groups.host.run(courier).await).await });
        for store in &shard.stores {
            if shard.common.drives[store.drive()].takes_replicas {
                R::spawn(store.clone().watch_space(shard.settings().disk_reserve_bytes, index == 0));
            }
            let (shard, store) = (shard.clone(), store.clone());
            R::spawn(async move { shard.lose_drive(store.drive(), store.failure().await).await });
        }
        failures.into_iter().for_each(|(drive, error)| R::spawn(shard.clone().lose_drive(drive, error)));
        Ok(shard)
    }
}
