//! Holds a connection to its quotas. As in Kafka, a request over a quota is answered at once, with the length of a pause
//! during which its connection is not read.

use std::cell::{Cell, Ref, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use quoll_core::access::{Allowance, MAX_NAME_BYTES, Quota, Quotas};
use quoll_core::metadata::Refusal;
use quoll_io::runtime::{Instant, Runtime};
use quoll_wire::ResponseError::ThrottlingQuotaExceeded;
use quoll_wire::messages::ApiKey;
use quoll_wire::request::Request;

use super::Client;

/// What is used beyond this is forgiven, so that no mistake locks a user out.
const MAX_DEBT: Duration = Duration::from_secs(600);
/// The same for request time, in windows.
const MAX_TIME_DEBT: u32 = 10;
/// A pause ends early if its quota has changed.
const CHECK_QUOTAS_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Throttle {
    /// Of the last request. It is cut where no quota could name it any more.
    pub(super) client_id: RefCell<String>,
    /// Those that `meters` come from.
    quotas: RefCell<Weak<Quotas>>,
    meters: RefCell<Vec<Meter>>,
    /// What the last request has earned.
    pause: Cell<Duration>,
    /// Whether its last fetch was sent back empty.
    has_missed_fetch: Cell<bool>,
}

struct Meter {
    quota: Quota,
    rate: f64,
    allowance: Arc<Allowance>,
}

/// What becomes of a change of partitions that is over its quota.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OverQuota {
    /// It is made, and the connection pauses.
    Pause,
    /// It is refused, and the connection pauses.
    Refuse,
    /// It is refused without a word, since the client has asked for something else.
    Skip,
}

impl OverQuota {
    pub(super) fn at(version: i16, first_version_with_error: i16) -> Self {
        if version >= first_version_with_error { Self::Refuse } else { Self::Pause }
    }
}

impl<R: Runtime> Client<R> {
    /// Works out the pause that the request's bytes have earned, and the time of those before it.
    pub(crate) fn begin(&self, request: &Request) {
        self.api.set(Some(request.head.key));
        self.refusals.set(0);
        let client_id = request.head.client_id.as_deref().unwrap_or_default();
        let client_id = &client_id[..client_id.ceil_char_boundary(MAX_NAME_BYTES + 1)];
        if *self.throttle.client_id.borrow() != client_id {
            self.throttle.client_id.replace(client_id.to_owned());
            self.throttle.quotas.take();
        }
        self.begin_unread();
        if request.head.key == ApiKey::Produce {
            self.pause_for(self.spend(Quota::ProducedBytes, request.frame_bytes as f64));
        }
    }

    /// The same for a request of which not even the client id is known.
    pub(crate) fn begin_unread(&self) {
        self.update_meters();
        // As in Kafka, a long request must not cost a group's members their sessions.
        self.throttle.pause.set(self.spend(Quota::RequestTime, 0.0).min(self.burst(Quota::RequestTime)));
    }

    /// A consumer that has sat out a pause gets its turn, so that no quicker one that shares its quota can starve it.
    pub(super) fn may_fetch_now(&self) -> bool {
        let debt = self.spend(Quota::FetchedBytes, 0.0);
        let may = debt.is_zero() || self.throttle.has_missed_fetch.get();
        self.throttle.has_missed_fetch.set(!may);
        if !may {
            self.pause_for(debt);
        }
        may
    }

    /// The next fetch pays for it, by coming back empty.
    pub(super) fn charge_for_fetched(&self, bytes: usize) {
        self.spend(Quota::FetchedBytes, bytes as f64);
    }

    /// So that a consumer gets its share in even steps.
    pub(super) fn max_fetch_bytes(&self) -> usize {
        let burst = self.burst(Quota::FetchedBytes).as_secs_f64();
        self.meter(Quota::FetchedBytes).map_or(usize::MAX, |meter| (meter.rate * burst) as usize)
    }

    /// Returns the deposit that it has taken, which is less than the cost if that is beyond any debt.
    pub(super) fn charge_for_partitions(&self, count: usize, over_quota: OverQuota) -> Result<Duration, Refusal> {
        let debt = self.spend(Quota::Mutations, 0.0);
        if count > 0 && over_quota != OverQuota::Pause && !debt.is_zero() {
            self.pause_for(if over_quota == OverQuota::Refuse { debt } else { Duration::ZERO });
            return Err(Refusal::new(ThrottlingQuotaExceeded, "The controller_mutation_rate has been exceeded."));
        }
        let deposit = self.price(Quota::Mutations, count as f64);
        self.spend(Quota::Mutations, count as f64);
        Ok(deposit)
    }

    /// Ends a request that has paid `deposits`, and charges only for the partitions that it has `made`.
    pub(super) fn settle_partitions(&self, deposits: Duration, made: usize, over_quota: OverQuota) {
        if let Some(meter) = self.meter(Quota::Mutations) {
            meter.allowance.refund(deposits);
        }
        let debt = self.spend(Quota::Mutations, made as f64);
        if over_quota == OverQuota::Pause && made > 0 {
            self.pause_for(debt);
        }
    }

    /// For the reply to the last request.
    pub(crate) fn throttle_ms(&self) -> i32 {
        self.throttle.pause.get().as_micros().div_ceil(1000) as i32
    }

    pub(crate) async fn sit_out_pause(&self) {
        let end = R::now() + self.throttle.pause.get();
        while R::now() < end && !self.update_meters() {
            R::sleep_until(end.min(R::now() + CHECK_QUOTAS_EVERY)).await;
        }
    }

    /// Charges the time that the shard spends on `work`, while there is a quota for that.
    pub(crate) async fn timed<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            // The first request is what tells whether there is one.
            let start = (self.api.get().is_none() || self.meter(Quota::RequestTime).is_some()).then(R::now);
            let polled = work.as_mut().poll(context);
            if let Some(start) = start {
                self.spend(Quota::RequestTime, 100.0 * (R::now() - start).as_secs_f64());
            }
            polled
        })
        .await
    }

    fn pause_for(&self, debt: Duration) {
        self.throttle.pause.update(|pause| pause.max(debt));
    }

    /// Returns the debt after that.
    fn spend(&self, quota: Quota, amount: f64) -> Duration {
        let Some(meter) = self.meter(quota) else { return Duration::ZERO };
        meter.allowance.spend(R::now() - Instant::default(), self.price(quota, amount), self.burst(quota))
    }

    /// The cost, as far as it is not forgiven.
    fn price(&self, quota: Quota, amount: f64) -> Duration {
        let Some(meter) = self.meter(quota) else { return Duration::ZERO };
        let (now, burst) = (R::now() - Instant::default(), self.burst(quota));
        let max_debt = if quota == Quota::RequestTime { MAX_TIME_DEBT * burst } else { MAX_DEBT };
        meter.cost(amount).min((burst + max_debt).saturating_sub(meter.allowance.debt(now, Duration::ZERO)))
    }

    fn burst(&self, quota: Quota) -> Duration {
        let settings = &self.shard.settings().security;
        if quota == Quota::Mutations { settings.mutation_burst } else { settings.burst }
    }

    fn meter(&self, quota: Quota) -> Option<Ref<'_, Meter>> {
        Ref::filter_map(self.throttle.meters.borrow(), |all| all.iter().find(|meter| meter.quota == quota)).ok()
    }

    /// Returns whether any has changed.
    fn update_meters(&self) -> bool {
        let view = self.shard.view();
        let is_new = |quotas: &&Arc<Quotas>| Arc::as_ptr(quotas) != self.throttle.quotas.borrow().as_ptr();
        let Some(quotas) = view.access().map(|access| &access.quotas).filter(is_new) else { return false };
        self.throttle.quotas.replace(Arc::downgrade(quotas));
        let client_id = self.throttle.client_id.borrow();
        let meters = Vec::from_iter(Quota::ALL.iter().filter_map(|&quota| {
            let limit = quotas.limit(quota, self.requester.user(), &client_id)?;
            // A debt is a time at one rate, so a new rate starts afresh.
            let key = (quota as u8, limit.user, limit.client_id, limit.rate.to_bits());
            let allowance = self.guard.quota_allowances.find(key, R::now() - Instant::default());
            Some(Meter { quota, rate: limit.rate, allowance })
        }));
        let rates = |meters: &[Meter]| Vec::from_iter(meters.iter().map(|meter| (meter.quota, meter.rate)));
        rates(&meters) != rates(&self.throttle.meters.replace(meters))
    }
}

impl Meter {
    fn cost(&self, amount: f64) -> Duration {
        Duration::try_from_secs_f64(amount / self.rate).unwrap_or(Duration::MAX)
    }
}
