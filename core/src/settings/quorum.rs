//! This node's id and roles, and the controllers that it looks for.

use super::kind::{Syntax, TYPE_LIST, items};
use super::values::Values;
use super::{Address, Error};
use crate::ids::NodeId;

const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP: &str = "controller.quorum.bootstrap.servers";

pub(super) const VOTER_LIST: Syntax = Syntax {
    type_code: TYPE_LIST,
    expected: "a list of `id@host:port`",
    accepts: |text| items(text).all(|item| Seed::parse_voter(item).is_some()),
};

pub(super) const SERVER_LIST: Syntax = Syntax {
    type_code: TYPE_LIST,
    expected: "a list of `host:port`",
    accepts: |text| items(text).all(|item| Seed::parse_server(item).is_some()),
};

/// A controller that the cluster forms from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seed {
    /// Known only from `controller.quorum.voters`.
    pub node: Option<NodeId>,
    pub address: Address,
}

impl Seed {
    fn parse_voter(text: &str) -> Option<Self> {
        let (id, server) = text.split_once('@')?;
        let id = id.parse().ok().filter(|id| *id >= 0)?;
        Some(Self { node: Some(NodeId(id)), ..Self::parse_server(server)? })
    }

    fn parse_server(text: &str) -> Option<Self> {
        // Kafka tolerates a listener's name in front.
        let text = text.split_once("://").map_or(text, |(_, address)| address);
        Address::parse(text).filter(|address| !address.host.is_empty()).map(|address| Self { node: None, address })
    }
}

pub(super) struct Quorum {
    pub(super) node_id: NodeId,
    pub(super) is_broker: bool,
    pub(super) is_controller: bool,
    pub(super) seeds: Vec<Seed>,
}

impl Quorum {
    pub(super) fn read(values: &Values) -> Result<Self, Error> {
        let roles = values.list("process.roles");
        let (is_broker, is_controller) = (roles.contains(&"broker"), roles.contains(&"controller"));
        let (node_id, seeds) = (node_id(values)?, seeds(values)?);
        let is_voter = seeds.iter().any(|seed| seed.node == Some(node_id));
        if is_controller && values.is_set(VOTERS) && !is_voter {
            let reason = format!("lacks this controller, node {node_id}; add it, or correct node.id or process.roles");
            return Err(values.error(VOTERS, reason));
        }
        if !is_controller && is_voter {
            let reason =
                format!("lists this node, {node_id}, which is no controller; correct node.id or process.roles");
            return Err(values.error(VOTERS, reason));
        }
        if !is_controller && seeds.is_empty() {
            let reason = format!("lacks `controller`, and no other controller is named; set {VOTERS} or {BOOTSTRAP}");
            return Err(values.error("process.roles", reason));
        }
        Ok(Self { node_id, is_broker, is_controller, seeds })
    }
}

fn node_id(values: &Values) -> Result<NodeId, Error> {
    let node_id = values.get("node.id");
    match values.optional("broker.id").filter(|id: &i32| *id >= 0) {
        Some(id) if values.is_set("node.id") && id != node_id => {
            Err(values.error("broker.id", format!("is {id}, but node.id is {node_id}; remove broker.id")))
        }
        broker_id => Ok(NodeId(broker_id.unwrap_or(node_id))),
    }
}

fn seeds(values: &Values) -> Result<Vec<Seed>, Error> {
    let name = if values.is_set(VOTERS) { VOTERS } else { BOOTSTRAP };
    let parse = if name == VOTERS { Seed::parse_voter } else { Seed::parse_server };
    let mut seeds: Vec<Seed> = Vec::new();
    for seed in values.list(name).into_iter().filter_map(parse) {
        let repeated = seeds.iter().find_map(|other| match seed.node {
            Some(node) if other.node == seed.node => Some(format!("node {node}")),
            _ => (other.address == seed.address).then(|| seed.address.to_string()),
        });
        if let Some(repeated) = repeated {
            return Err(values.error(name, format!("lists {repeated} twice; list each controller once")));
        }
        seeds.push(seed);
    }
    Ok(seeds)
}
