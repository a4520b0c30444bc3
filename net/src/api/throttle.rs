//! Holds a connection to its quotas. As in Kafka, a request over a quota is answered at once, with the length of a pause
//! during which its connection is not read.

use std::cell::{Cell, RefCell};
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

const OF_CLIENTS: [Quota; 4] = [Quota::ProducedBytes, Quota::FetchedBytes, Quota::RequestTime, Quota::Mutations];
const LONGEST_PAUSE: Duration = Duration::from_millis(i32::MAX as u64);
/// A pause ends early if its quota has changed.
const CHECK_QUOTAS_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Throttle {
    /// Of the last request. It is cut where no quota could name it any more.
    pub(super) client_id: RefCell<String>,
    /// Those that `meters` come from.
    quotas: RefCell<Weak<Quotas>>,
    meters: RefCell<[Option<Meter>; OF_CLIENTS.len()]>,
    /// The time of this shard that has not been charged yet.
    busy: Cell<Duration>,
    /// What the last request has earned.
    pause: Cell<Duration>,
}

#[derive(Clone)]
struct Meter {
    rate: f64,
    allowance: Arc<Allowance>,
}

impl<R: Runtime> Client<R> {
    /// Charges for the request's bytes, and for the time that those before it have taken.
    pub(crate) fn charge_for(&self, request: &Request) {
        self.api.set(Some(request.head.key));
        let client_id = request.head.client_id.as_deref().unwrap_or_default();
        let client_id = &client_id[..client_id.ceil_char_boundary(MAX_NAME_BYTES + 1)];
        if *self.throttle.client_id.borrow() != client_id {
            self.throttle.client_id.replace(client_id.to_owned());
            self.throttle.quotas.take();
        }
        self.update_meters();
        self.throttle.pause.take();
        self.charge(Quota::RequestTime, 100.0 * self.throttle.busy.take().as_secs_f64());
        match request.head.key {
            ApiKey::Produce => self.charge(Quota::ProducedBytes, request.frame_bytes as f64),
            ApiKey::Fetch => self.charge(Quota::FetchedBytes, 0.0),
            _ => {}
        }
    }

    /// The next fetch pays for it, by coming back empty.
    pub(super) fn charge_for_fetched(&self, bytes: usize) {
        self.spend(Quota::FetchedBytes, bytes as f64);
    }

    /// So that a consumer gets its share in even steps.
    pub(super) fn max_fetch_bytes(&self) -> usize {
        let meter = self.meter(Quota::FetchedBytes);
        meter.map_or(usize::MAX, |meter| (meter.rate * self.burst(Quota::FetchedBytes).as_secs_f64()) as usize)
    }

    /// For creating or deleting partitions. Only a client that knows the error `may_be_refused`.
    pub(super) fn charge_for_partitions(&self, count: usize, may_be_refused: bool) -> Result<(), Refusal> {
        if count == 0 {
            return Ok(());
        }
        let debt = self.spend(Quota::Mutations, 0.0);
        if may_be_refused && !debt.is_zero() {
            self.throttle.pause.update(|pause| pause.max(debt));
            return Err(Refusal::new(ThrottlingQuotaExceeded, "The controller_mutation_rate has been exceeded."));
        }
        let debt = self.spend(Quota::Mutations, count as f64);
        if !may_be_refused {
            self.throttle.pause.update(|pause| pause.max(debt));
        }
        Ok(())
    }

    /// For the reply to the last request.
    pub(crate) fn throttle_ms(&self) -> i32 {
        self.throttle.pause.get().min(LONGEST_PAUSE).as_millis() as i32
    }

    pub(crate) async fn sit_out_pause(&self) {
        let end = R::now() + self.throttle.pause.get();
        while R::now() < end && !self.update_meters() {
            R::sleep_until(end.min(R::now() + CHECK_QUOTAS_EVERY)).await;
        }
    }

    /// Counts the time that the shard spends on `work`, while there is a quota for that.
    pub(crate) async fn timed<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            let start = self.throttle.meters.borrow()[Quota::RequestTime as usize].is_some().then(R::now);
            let polled = work.as_mut().poll(context);
            self.throttle.busy.update(|busy| start.map_or(busy, |start| busy + (R::now() - start)));
            polled
        })
        .await
    }

    fn charge(&self, quota: Quota, amount: f64) {
        let debt = self.spend(quota, amount);
        self.throttle.pause.update(|pause| pause.max(debt));
    }

    /// Returns the debt after that.
    fn spend(&self, quota: Quota, amount: f64) -> Duration {
        let Some(Meter { rate, allowance }) = &self.throttle.meters.borrow()[quota as usize] else {
            return Duration::ZERO;
        };
        let cost = Duration::try_from_secs_f64(amount / rate).unwrap_or(LONGEST_PAUSE);
        allowance.spend(R::now() - Instant::default(), cost, self.burst(quota))
    }

    fn burst(&self, quota: Quota) -> Duration {
        let settings = &self.shard.settings().security;
        if quota == Quota::Mutations { settings.mutation_burst } else { settings.burst }
    }

    fn meter(&self, quota: Quota) -> Option<Meter> {
        self.throttle.meters.borrow()[quota as usize].clone()
    }

    /// Returns whether any has changed.
    fn update_meters(&self) -> bool {
        let view = self.shard.view();
        let quotas = view.access().map(|access| &access.quotas);
        let Some(quotas) = quotas.filter(|it| Arc::as_ptr(it) != self.throttle.quotas.borrow().as_ptr()) else {
            return false;
        };
        self.throttle.quotas.replace(Arc::downgrade(quotas));
        let client_id = self.throttle.client_id.borrow();
        let meters = OF_CLIENTS.map(|quota| {
            let limit = quotas.limit(quota, self.requester.user(), &client_id)?;
            // A debt is a time at one rate, so a new rate starts afresh.
            let key = (quota as u8, limit.user, limit.client_id, limit.rate.to_bits());
            Some(Meter {
                rate: limit.rate,
                allowance: self.security.allowances.find(key, R::now() - Instant::default()),
            })
        });
        let rates = |meters: &[Option<Meter>; 4]| meters.each_ref().map(|meter| Some(meter.as_ref()?.rate));
        rates(&meters) != rates(&self.throttle.meters.replace(meters))
    }
}
