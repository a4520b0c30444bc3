//! A cluster's quotas, and which of them holds for a client.

use std::collections::BTreeMap;
use std::net::IpAddr;

use borsh::{BorshDeserialize, BorshSerialize};
use quoll_wire::ResponseError::InvalidRequest;

use super::{ENTRY_BYTES, MAX_NAME_BYTES, check_room, coded};
use crate::metadata::Refusal;
use crate::settings::quote;

coded! {
    Quota { ProducedBytes = 0, FetchedBytes = 1, RequestTime = 2, Mutations = 3, Connections = 4 }
}

coded! {
    Party { User = 0, ClientId = 1, Address = 2 }
}

/// `None` is the default, for all that have no quota of their own.
pub type Name = Option<String>;
/// A user, a client id, both, or an address.
pub type Entity = BTreeMap<Party, Name>;
pub type Rates = BTreeMap<Quota, Rate>;

/// In the quota's unit, for each second and broker.
#[derive(Clone, Copy, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Rate(pub f64);

// Neither a checked nor a decoded one is NaN.
impl Eq for Rate {}

#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct NewQuotas {
    entity: Entity,
    /// `None` removes one.
    edits: BTreeMap<Quota, Option<Rate>>,
    validate_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Quotas {
    rates: BTreeMap<Entity, Rates>,
    bytes: u64,
}

/// The quota that holds for a client.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit<'a> {
    pub rate: f64,
    /// All connections that have these in common share it.
    pub user: Option<&'a str>,
    pub client_id: Option<&'a str>,
}

impl Quota {
    pub fn key(self) -> &'static str {
        match self {
            Self::ProducedBytes => "producer_byte_rate",
            Self::FetchedBytes => "consumer_byte_rate",
            Self::RequestTime => "request_percentage",
            Self::Mutations => "controller_mutation_rate",
            Self::Connections => "connection_creation_rate",
        }
    }

    fn allows(self, rate: f64) -> bool {
        let is_whole_up_to = |most: f64| rate.fract() == 0.0 && rate <= most;
        rate > 0.0
            && match self {
                Self::ProducedBytes | Self::FetchedBytes => is_whole_up_to(i64::MAX as f64),
                Self::Connections => is_whole_up_to(i32::MAX.into()),
                Self::RequestTime | Self::Mutations => rate.is_finite(),
            }
    }
}

impl Party {
    pub fn key(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::ClientId => "client-id",
            Self::Address => "ip",
        }
    }

    pub fn from_key(key: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|party| party.key() == key)
    }
}

impl NewQuotas {
    /// From the parties and the edits of a request, as Kafka names them.
    pub fn parse<'a>(
        parties: impl Iterator<Item = (&'a str, Option<&'a str>)>,
        edits: impl Iterator<Item = (&'a str, Option<f64>)>,
        validate_only: bool,
    ) -> Result<Self, Refusal> {
        let invalid = |message: String| Refusal::new(InvalidRequest, message);
        let mut new = Self { entity: Entity::new(), edits: BTreeMap::new(), validate_only };
        for (key, name) in parties {
            let party = Party::from_key(key).ok_or_else(|| invalid(format!("{} is no type of entity.", quote(key))))?;
            if name.is_some_and(|name| !(1..=MAX_NAME_BYTES).contains(&name.len())) {
                return Err(invalid(format!("The name of a {key} has 1 to {MAX_NAME_BYTES} bytes.")));
            } else if party == Party::Address && name.is_some_and(|name| name.parse::<IpAddr>().is_err()) {
                return Err(invalid(format!("{} is not an IP address.", quote(name.unwrap_or_default()))));
            } else if new.entity.insert(party, name.map(str::to_owned)).is_some() {
                return Err(invalid(format!("The entity has more than one {key}.")));
            }
        }
        let is_address = new.entity.contains_key(&Party::Address);
        if new.entity.is_empty() || (is_address && new.entity.len() > 1) {
            return Err(invalid("An entity is a user, a client id, both, or an ip.".into()));
        }
        for (key, rate) in edits {
            let fits = |quota: &Quota| quota.key() == key && (*quota == Quota::Connections) == is_address;
            let quota = match Quota::ALL.iter().copied().find(fits) {
                Some(quota) => quota,
                None if rate.is_none() => continue,
                None => return Err(invalid(format!("Such an entity has no quota {}.", quote(key)))),
            };
            if rate.is_some_and(|rate| !quota.allows(rate)) {
                return Err(invalid(format!("{key} must be above 0, and whole if it counts bytes or connections.")));
            } else if new.edits.insert(quota, rate.map(Rate)).is_some() {
                return Err(invalid(format!("{key} is named more than once.")));
            }
        }
        Ok(new)
    }

    pub fn is_trial(&self) -> bool {
        self.validate_only
    }
}

impl std::fmt::Display for NewQuotas {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let party = |(party, name): (&Party, &Name)| {
            format!("{} {}", party.key(), name.as_deref().map_or("default".into(), quote))
        };
        let edit = |(quota, rate): (&Quota, &Option<Rate>)| {
            rate.map_or_else(|| format!("no {}", quota.key()), |Rate(rate)| format!("{}={rate}", quota.key()))
        };
        let (parties, edits) =
            (Vec::from_iter(self.entity.iter().map(party)), Vec::from_iter(self.edits.iter().map(edit)));
        write!(formatter, "{}: {}", parties.join(" with "), edits.join(", "))
    }
}

impl Quotas {
    pub fn all(&self) -> impl Iterator<Item = (&Entity, &Rates)> {
        self.rates.iter()
    }

    /// The most specific one, in Kafka's order.
    pub fn limit<'a>(&self, quota: Quota, user: &'a str, client_id: &'a str) -> Option<Limit<'a>> {
        if self.rates.is_empty() {
            return None;
        }
        let choices = |name: &'a str| [Some(Some(name)), Some(None), None];
        let mut pairs =
            choices(user).into_iter().flat_map(|user| choices(client_id).map(|client_id| (user, client_id)));
        pairs.find_map(|(by_user, by_client_id)| {
            let parties = [(Party::User, by_user), (Party::ClientId, by_client_id)].into_iter();
            let entity = parties.filter_map(|(party, name)| Some((party, name?.map(str::to_owned)))).collect();
            let Rate(rate) = *self.rates.get::<Entity>(&entity)?.get(&quota)?;
            Some(Limit { rate, user: by_user.and(Some(user)), client_id: by_client_id.and(Some(client_id)) })
        })
    }

    /// New connections in a second.
    pub fn connection_limit(&self, address: IpAddr) -> Option<f64> {
        let rate = |name: Name| self.rates.get(&Entity::from([(Party::Address, name)]))?.get(&Quota::Connections);
        // Java spells an IPv6 address out.
        let in_full = match address {
            IpAddr::V6(address) => Some(address.segments().map(|segment| format!("{segment:x}")).join(":")),
            IpAddr::V4(_) => None,
        };
        let names = [address.to_string()].into_iter().chain(in_full).map(Some).chain([None]);
        names.filter_map(rate).next().map(|rate| rate.0)
    }

    /// All that the entity then has, or `None` if nothing is to change.
    pub(crate) fn check(&self, new: &NewQuotas) -> Result<Option<(Entity, Rates)>, Refusal> {
        let old = self.rates.get(&new.entity).cloned().unwrap_or_default();
        let mut rates = old.clone();
        rates.retain(|quota, _| !new.edits.contains_key(quota));
        rates.extend(new.edits.iter().filter_map(|(quota, rate)| Some((*quota, (*rate)?))));
        if old.is_empty() {
            check_room(self.bytes as usize + bytes(&new.entity), "quotas")?;
        }
        Ok((rates != old && !new.validate_only).then(|| (new.entity.clone(), rates)))
    }

    pub(crate) fn set(&mut self, entity: &Entity, rates: &Rates) {
        if self.rates.remove(entity).is_some() {
            self.bytes = self.bytes.saturating_sub(bytes(entity) as u64);
        }
        if !rates.is_empty() {
            self.bytes += bytes(entity) as u64;
            self.rates.insert(entity.clone(), rates.clone());
        }
    }
}

fn bytes(entity: &Entity) -> usize {
    2 * ENTRY_BYTES + entity.values().flatten().map(String::len).sum::<usize>()
}
