//! Takes requests to coordinators and leaders, and can send them once more, late.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;
use quoll_net::client::{Address, Cluster, Connection, Error, RETRY_PAUSE, Target};
use quoll_wire::ResponseError::{self, ConcurrentTransactions, LeaderNotAvailable};
use quoll_wire::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use quoll_wire::protocol::{Request, StrBytes};

use crate::dice;
use crate::nodes::REQUEST_TIMEOUT;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Group(&'static str),
    Transaction(StrBytes),
    Partition(&'static str, i32),
}

pub(super) struct Client {
    cluster: Cluster<Sim>,
    known: RefCell<BTreeMap<Place, Address>>,
    /// Whether the last request was sent more than once.
    pub(super) has_retried: Cell<bool>,
    /// Whether a request may still be on its way.
    pub(super) has_strays: Cell<bool>,
}

impl Client {
    pub(super) fn new(cluster: Cluster<Sim>) -> Self {
        Self { cluster, known: RefCell::default(), has_retried: Cell::new(false), has_strays: Cell::new(false) }
    }

    pub(super) async fn locate(&self, place: &Place) -> Result<Address, Error> {
        let (key_type, key) = match place {
            _ if self.known.borrow().contains_key(place) => return Ok(self.known.borrow()[place].clone()),
            Place::Group(id) => (0, StrBytes::from(*id)),
            Place::Transaction(id) => (1, id.clone()),
            Place::Partition(topic, index) => {
                let topic = self.cluster.refresh(topic).await?;
                return Ok(topic.leader(*index as usize).ok_or(LeaderNotAvailable)?.clone());
            }
        };
        self.cluster.refresh_brokers().await?;
        let request = FindCoordinatorRequest::default().with_key_type(key_type).with_coordinator_keys(vec![key]);
        let code = |found: &FindCoordinatorResponse| found.coordinators[0].error_code;
        let found = self.cluster.ask(Target::AnyBroker, &request, Sim::now(), code).await?.coordinators.remove(0);
        Ok(Address { host: found.host.to_string(), port: found.port as u16 })
    }

    /// Repeats the request until its answer is final.
    pub(super) async fn ask<T: Request>(
        &self,
        (place, version, request): &(Place, i16, T),
        error_code: impl Fn(&T::Response) -> i16,
    ) -> Result<T::Response, ResponseError> {
        let mut attempts = 0;
        loop {
            let attempt = async {
                let address = self.locate(place).await?;
                let connection = self.cluster.connection(&address).await?;
                self.known.borrow_mut().insert(place.clone(), address);
                self.has_retried.set(attempts > 0);
                attempts += 1;
                let response = connection.send_version(*version, request, Sim::now() + REQUEST_TIMEOUT).await;
                let response = response.inspect_err(|_| self.has_strays.set(true))?;
                Error::check(error_code(&response), None).map(|()| response)
            };
            match attempt.await {
                Ok(response) => return Ok(response),
                Err(error) if error.is_retriable() || error.code() == Some(ConcurrentTransactions) => {}
                Err(error) => return Err(error.code().unwrap_or_else(|| panic!("{error}"))),
            }
            self.known.borrow_mut().remove(place);
            Sim::sleep(5 * RETRY_PAUSE).await;
        }
    }

    /// Sends the request within this time, on a connection of its own, whatever the client does by then.
    pub(super) fn send_late<T: Request + 'static>(&self, (place, version, request): (Place, i16, T), limit_ms: usize) {
        let Some(address) = self.known.borrow().get(&place).cloned() else { return };
        Sim::spawn(async move {
            if let Ok(connection) = Connection::<Sim>::open(&address, Sim::now() + REQUEST_TIMEOUT).await {
                dice::pause(limit_ms).await;
                connection.send_version(version, &request, Sim::now() + REQUEST_TIMEOUT).await.ok();
            }
        });
    }
}
