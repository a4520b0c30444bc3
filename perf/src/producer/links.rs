//! One producer's connections, and which of them leads to each partition.

use std::collections::VecDeque;
use std::rc::Rc;

use quoll_io::runtime::Runtime;
use quoll_net::client::{Address, Connection, Topic};

pub(super) struct Link<R: Runtime> {
    pub address: Address,
    pub connection: Option<Connection<R>>,
    pub is_connecting: bool,
    pub in_flight: usize,
    /// Partitions with a batch to send, in the order that they will be served.
    pub ready: VecDeque<usize>,
}

pub(super) struct Links<R: Runtime> {
    pub topic: Rc<Topic>,
    /// One for each broker that has ever led a partition.
    pub all: Vec<Link<R>>,
    /// By partition, an index into `all`.
    routes: Vec<Option<u32>>,
}

impl<R: Runtime> Link<R> {
    pub(super) fn is_open(&self) -> bool {
        self.connection.as_ref().is_some_and(Connection::is_open)
    }
}

impl<R: Runtime> Links<R> {
    pub(super) fn new(topic: Rc<Topic>) -> Self {
        let mut links = Self { topic, all: Vec::new(), routes: Vec::new() };
        links.find_routes();
        links
    }

    pub(super) fn follow(&mut self, topic: Rc<Topic>) {
        if !Rc::ptr_eq(&self.topic, &topic) {
            self.topic = topic;
            self.find_routes();
        }
    }

    pub(super) fn route(&self, partition: usize) -> Option<usize> {
        self.routes.get(partition)?.map(|index| index as usize)
    }

    fn find_routes(&mut self) {
        let mut link_to = |address: &Address| {
            self.all.iter().position(|link| link.address == *address).unwrap_or_else(|| {
                let (address, ready) = (address.clone(), VecDeque::new());
                self.all.push(Link { address, connection: None, is_connecting: false, in_flight: 0, ready });
                self.all.len() - 1
            }) as u32
        };
        self.routes =
            self.topic.partitions.iter().map(|partition| partition.leader.as_ref().map(&mut link_to)).collect();
    }
}
