//! A cluster's ACLs, arranged so that a check takes a few look-ups however many there are.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;
use std::ops::Bound;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::acl::WILDCARD;
use super::{Acl, Filter, Kind, Operation, Pattern, Permission, check_room};
use crate::metadata::Refusal;

/// Those of one pattern, by principal.
pub(super) type Rules = BTreeMap<String, BTreeSet<Rule>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub(super) struct Rule {
    pub(super) host: String,
    pub(super) operation: Operation,
    pub(super) permission: Permission,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Acls {
    by_name: BTreeMap<(Kind, Pattern), BTreeMap<Arc<str>, Arc<Rules>>>,
    version: u64,
    bytes: u64,
}

impl Acls {
    /// Rises with every change.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// In order of resource.
    pub fn select<'a>(&'a self, filter: &'a Filter) -> impl Iterator<Item = Acl> + 'a {
        fn fits<T: PartialEq>(wanted: &Option<T>, given: &T) -> bool {
            wanted.as_ref().is_none_or(|wanted| wanted == given)
        }
        let sorts = self
            .by_name
            .iter()
            .filter(|((kind, pattern), _)| fits(&filter.kind, kind) && fits(&filter.pattern, pattern));
        let principal = filter.principal.as_deref().map_or(Bound::Unbounded, Bound::Included);
        let bound = filter.exact_name().map_or(Bound::Unbounded, Bound::Included);
        let resources = sorts.flat_map(move |(sort, names)| {
            names.range::<str, _>((bound, bound)).map(move |(name, rules)| (*sort, name, rules))
        });
        let resources = resources.filter(|((_, pattern), name, _)| filter.takes_resource(*pattern, name));
        resources.flat_map(move |((kind, pattern), name, rules)| {
            let principals = rules.range::<str, _>((principal, principal));
            let rules = principals.flat_map(|(principal, rules)| rules.iter().map(move |rule| (principal, rule)));
            let is_wanted = |(_, rule): &(_, &Rule)| {
                fits(&filter.host, &rule.host)
                    && fits(&filter.operation, &rule.operation)
                    && fits(&filter.permission, &rule.permission)
            };
            rules.filter(is_wanted).map(move |(principal, rule)| {
                let Rule { host, operation, permission } = rule.clone();
                Acl { kind, pattern, name: name.to_string(), principal: principal.clone(), host, operation, permission }
            })
        })
    }

    /// Those that are not here yet.
    pub(crate) fn check_new(&self, acls: &[Acl]) -> Result<Vec<Acl>, Refusal> {
        acls.iter().try_for_each(Acl::check)?;
        let new = BTreeSet::from_iter(acls.iter().filter(|acl| !self.has(acl)));
        check_room(self.bytes as usize + new.iter().map(|acl| acl.bytes()).sum::<usize>(), "ACLs")?;
        Ok(new.into_iter().cloned().collect())
    }

    pub(crate) fn add(&mut self, acl: &Acl) {
        let rules =
            self.by_name.entry((acl.kind, acl.pattern)).or_default().entry(acl.name.as_str().into()).or_default();
        if Arc::make_mut(rules).entry(acl.principal.clone()).or_default().insert(Rule::of(acl)) {
            (self.version, self.bytes) = (self.version + 1, self.bytes + acl.bytes() as u64);
        }
    }

    pub(crate) fn remove(&mut self, acl: &Acl) -> Option<()> {
        let names = self.by_name.get_mut(&(acl.kind, acl.pattern))?;
        let principals = Arc::make_mut(names.get_mut(&*acl.name)?);
        let rules = principals.get_mut(&acl.principal)?;
        rules.take(&Rule::of(acl))?;
        (self.version, self.bytes) = (self.version + 1, self.bytes.saturating_sub(acl.bytes() as u64));
        if rules.is_empty() {
            principals.remove(&acl.principal);
        }
        // A name that stayed would count as a resource that has ACLs.
        if principals.is_empty() {
            names.remove(&*acl.name);
        }
        Some(())
    }

    /// The rules of every pattern that covers this resource.
    pub(super) fn covering<'a>(&'a self, kind: Kind, name: &'a str) -> impl Iterator<Item = &'a Rules> {
        let literals = self.by_name.get(&(kind, Pattern::Literal)).into_iter();
        let literals = literals.flat_map(move |names| [name, WILDCARD].into_iter().filter_map(|name| names.get(name)));
        let prefixes = self.by_name.get(&(kind, Pattern::Prefixed)).into_iter();
        literals.chain(prefixes.flat_map(move |names| prefixes_of(name, names))).map(Arc::as_ref)
    }

    pub(super) fn patterns(&self, kind: Kind) -> impl Iterator<Item = (Pattern, &str, &Rules)> {
        let sorts = self.by_name.iter().filter(move |((its, _), _)| *its == kind);
        sorts.flat_map(|((_, pattern), names)| names.iter().map(|(name, rules)| (*pattern, &**name, &**rules)))
    }

    fn has(&self, acl: &Acl) -> bool {
        let rules = || self.by_name.get(&(acl.kind, acl.pattern))?.get(&*acl.name)?.get(&acl.principal);
        rules().is_some_and(|rules| rules.contains(&Rule::of(acl)))
    }
}

impl Rule {
    fn of(acl: &Acl) -> Self {
        Self { host: acl.host.clone(), operation: acl.operation, permission: acl.permission }
    }
}

/// Longest first. A key that is no prefix rules out all the prefixes that are longer than what it shares with the name.
fn prefixes_of<'a, T>(name: &'a str, map: &'a BTreeMap<Arc<str>, T>) -> impl Iterator<Item = &'a T> {
    let mut end = Bound::Included(name);
    iter::from_fn(move || {
        loop {
            let (key, value) = map.range::<str, _>((Bound::Unbounded, end)).next_back()?;
            let shared = iter::zip(key.bytes(), name.bytes()).take_while(|(a, b)| a == b).count();
            if shared == key.len() {
                end = Bound::Excluded(&name[..shared]);
                return Some(value);
            }
            end = Bound::Included(&name[..name.floor_char_boundary(shared)]);
        }
    })
}
