//! How a run reaches the brokers.

use std::time::Duration;

use quoll_io::runtime::Runtime;
use quoll_net::client::{Address, Cluster, Security};

/// Holds for every connection of a run.
#[derive(Clone)]
pub struct Client {
    pub bootstrap: Vec<Address>,
    pub id: String,
    pub security: Security,
}

impl Client {
    pub fn cluster<R: Runtime>(&self, request_timeout: Duration) -> Cluster<R> {
        Cluster::new(self.bootstrap.clone(), request_timeout)
            .with_client_id(self.id.clone())
            .with_security(self.security.clone())
    }
}
