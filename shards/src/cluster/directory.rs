//! Where one shard may find each of the other nodes.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use event_listener::Event;
use quoll_core::ids::NodeId;
use quoll_core::metadata::MAX_NODES;

use super::Entrance;

/// Enough for a seed's, a registered one, and one that the node has since moved to.
const MAX_ADDRESSES: usize = 3;

#[derive(Default)]
pub(crate) struct Directory {
    contacts: RefCell<BTreeMap<NodeId, Rc<Contact>>>,
}

pub(super) struct Contact {
    pub(super) node: NodeId,
    /// The likeliest comes first.
    addresses: RefCell<Vec<Entrance>>,
    /// The node's shards that a task is keeping a link to.
    pub(super) linked_shards: RefCell<BTreeSet<u16>>,
    /// The node has just shown that it is there.
    pub(super) has_called: Event,
}

impl Directory {
    pub(super) fn contact(&self, node: NodeId) -> Option<Rc<Contact>> {
        self.contacts.borrow().get(&node).cloned()
    }

    pub(crate) fn address(&self, node: NodeId) -> Option<Entrance> {
        self.contact(node)?.addresses.borrow().first().cloned()
    }

    pub(super) fn addresses(&self) -> Vec<(NodeId, Entrance)> {
        self.contacts.borrow().keys().filter_map(|node| Some((*node, self.address(*node)?))).collect()
    }

    /// The node has been removed from the cluster.
    pub(crate) fn forget(&self, node: NodeId) {
        self.contacts.borrow_mut().remove(&node);
    }

    pub(super) fn has(&self, contact: &Rc<Contact>) -> bool {
        self.contact(contact.node).is_some_and(|known| Rc::ptr_eq(&known, contact))
    }

    /// `None` if there is no room for another node.
    pub(super) fn add(&self, node: NodeId, address: &Entrance) -> Option<Rc<Contact>> {
        let mut contacts = self.contacts.borrow_mut();
        (contacts.len() < 2 * MAX_NODES || contacts.contains_key(&node)).then_some(())?;
        let new = || Contact {
            node,
            addresses: RefCell::default(),
            linked_shards: RefCell::default(),
            has_called: Event::new(),
        };
        let contact = contacts.entry(node).or_insert_with(|| Rc::new(new()));
        let mut addresses = contact.addresses.borrow_mut();
        if !addresses.contains(address) {
            addresses.truncate(MAX_ADDRESSES - 1);
            addresses.push(address.clone());
        }
        Some(contact.clone())
    }
}

impl Contact {
    pub(super) fn addresses(&self) -> Vec<Entrance> {
        self.addresses.borrow().clone()
    }

    pub(super) fn prefer(&self, address: &Entrance) {
        self.addresses.borrow_mut().sort_by_key(|known| known != address);
    }
}
