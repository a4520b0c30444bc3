use std::collections::BTreeSet;
use std::time::Duration;

use quoll_wire::ResponseError::*;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use uuid::Uuid;

use super::Operation::*;
use super::Pattern::{Literal, Prefixed};
use super::Permission::{Allow, Deny};
use super::*;
use crate::metadata::{AccessChange, Change, Facts, Founding, Metadata, Outcome};
use crate::settings::Authorizer;

const SECOND: Duration = Duration::from_secs(1);

fn acl(permission: Permission, operation: Operation, pattern: Pattern, name: &str) -> Acl {
    let (name, principal, host) = (name.into(), "User:alice".into(), "*".into());
    Acl { kind: Kind::Topic, pattern, name, principal, host, operation, permission }
}

fn holding(all: &[Acl]) -> Acls {
    let mut acls = Acls::default();
    all.iter().for_each(|acl| acls.add(acl));
    acls
}

fn alice(allows_if_no_acl: bool) -> Requester {
    Requester::new("alice", [10, 0, 0, 7].into(), Some(&Authorizer { allows_if_no_acl, ..Authorizer::default() }))
}

fn metadata() -> Metadata {
    Metadata::founded(&Founding { cluster_id: String::new(), id: Uuid::nil(), feature_level: 1, seeds: Vec::new() })
}

fn change(metadata: &mut Metadata, change: AccessChange) -> Result<Outcome, i16> {
    let (records, outcome) = metadata.decide(&Change::Access(change), &Facts::default()).map_err(|why| why.code)?;
    records.iter().for_each(|record| metadata.apply(record));
    Ok(outcome)
}

fn credential(iterations: u32) -> Credential {
    Credential { salt: b"salt".into(), iterations, stored_key: b"stored".into(), server_key: b"server".into() }
}

#[test]
fn the_index_decides_as_a_look_at_every_acl_would() {
    let mut random = ChaCha8Rng::seed_from_u64(8);
    let name = |random: &mut ChaCha8Rng| -> String {
        (0..random.gen_range(1..4)).map(|_| *['a', 'b', 'é', 'è', '*'].choose(random).unwrap()).collect()
    };
    let (mut acls, mut all, mut verdicts) = (Acls::default(), BTreeSet::new(), [0; 2]);
    for _ in 0..3000 {
        let new = Acl {
            principal: ["User:alice", "User:*", "User:bob"].choose(&mut random).unwrap().to_string(),
            host: ["*", "10.0.0.7", "10.0.0.8", "10.0.0.0/8", "::/0"].choose(&mut random).unwrap().to_string(),
            ..acl(
                *[Allow, Allow, Deny].choose(&mut random).unwrap(),
                *[All, Read, Describe, Create].choose(&mut random).unwrap(),
                *Pattern::ALL.choose(&mut random).unwrap(),
                &name(&mut random),
            )
        };
        acls.add(&new);
        all.insert(new);
        if all.len() > 30 {
            let old = all.iter().nth(random.gen_range(0..30)).unwrap().clone();
            assert!(all.remove(&old) && acls.remove(&old).is_some());
        }
        let (topic, is_tolerant) = (name(&mut random), random.r#gen());
        let covers = |acl: &&Acl| match acl.pattern {
            Literal => acl.name == topic || acl.name == "*",
            Prefixed => topic.starts_with(&acl.name),
        };
        let is_hers = |acl: &&Acl| acl.principal != "User:bob" && !["10.0.0.8", "::/0"].contains(&&*acl.host);
        let has = |permission, operations: &[Operation]| {
            all.iter()
                .filter(covers)
                .filter(is_hers)
                .any(|it| it.permission == permission && operations.contains(&it.operation))
        };
        let is_open = is_tolerant && !all.iter().any(|acl| covers(&acl));
        let expected = is_open || (has(Allow, &[All, Read, Describe]) && !has(Deny, &[All, Describe]));
        assert_eq!(
            alice(is_tolerant).operations(&acls, Kind::Topic, &topic).has(Describe),
            expected,
            "{topic} {all:?}"
        );
        let applicable = Filter { name: Some(topic.clone()), finds_applicable: true, ..Filter::default() };
        assert_eq!(BTreeSet::from_iter(acls.select(&applicable)), all.iter().filter(covers).cloned().collect());
        verdicts[usize::from(expected)] += 1;
    }
    assert!(verdicts.iter().all(|count| *count > 300), "{verdicts:?}");
}

#[test]
fn writing_any_topic_needs_an_allowance_that_no_denial_covers() {
    for (rules, expected) in [
        (vec![], false),
        (vec![acl(Allow, Read, Literal, "a")], false),
        (vec![acl(Allow, Write, Literal, "ab"), acl(Deny, Write, Literal, "a")], true),
        (vec![acl(Allow, Write, Literal, "ab"), acl(Deny, All, Prefixed, "a")], false),
        (vec![acl(Allow, Write, Prefixed, "a"), acl(Deny, Write, Literal, "a")], true),
        (vec![acl(Allow, All, Prefixed, "a"), acl(Deny, Write, Literal, "*")], false),
        (vec![acl(Allow, Write, Literal, "*"), acl(Deny, Write, Prefixed, "a")], true),
    ] {
        assert_eq!(alice(false).may_on_any(&holding(&rules), Write, Kind::Topic), expected, "{rules:?}");
    }
}

#[test]
fn an_address_counts_however_it_is_spelled() {
    let acls = holding(&[Acl { host: "0:0:0:0:0:0:0:1".into(), ..acl(Allow, Read, Literal, "a") }]);
    let may = |address: &str| {
        let requester = Requester::new("alice", address.parse().unwrap(), Some(&Authorizer::default()));
        requester.operations(&acls, Kind::Topic, "a").has(Read)
    };
    assert_eq!((may("::1"), may("::2")), (true, false));
}

#[test]
fn acls_have_a_limit_and_deleting_makes_room() {
    let mut metadata = metadata();
    let batch = |first: usize| {
        Vec::from_iter((first..first + 10_000).map(|id| acl(Allow, Read, Literal, &format!("{id:01000}"))))
    };
    let mut create = |first| change(&mut metadata, AccessChange::CreateAcls(batch(first))).map(drop);
    assert_eq!([0, 10_000, 20_000, 0].map(&mut create), [Ok(()), Ok(()), Err(PolicyViolation.code()), Ok(())]);
    assert_eq!(change(&mut metadata, AccessChange::DeleteAcls(vec![Filter::default()])), Err(InvalidRequest.code()));
    let filters = batch(0).into_iter().map(|acl| Filter { name: Some(acl.name), ..Filter::default() });
    change(&mut metadata, AccessChange::DeleteAcls(filters.collect())).unwrap();
    change(&mut metadata, AccessChange::CreateAcls(batch(20_000))).unwrap();
}

#[test]
fn a_seeded_user_is_created_once_and_replaces_nobody() {
    let (mut metadata, user) = (metadata(), |name: &str| User { name: name.into(), mechanism: Mechanism::Sha256 });
    change(&mut metadata, AccessChange::SetUser(user("bob"), Some(credential(5000)))).unwrap();
    for name in ["alice", "bob"] {
        change(&mut metadata, AccessChange::SeedUser(user(name), credential(4096))).unwrap();
    }
    let iterations = |metadata: &Metadata| Vec::from_iter(metadata.access.users.all().map(|(_, it)| it.iterations));
    assert_eq!(iterations(&metadata), [4096, 5000]);
    change(&mut metadata, AccessChange::SetUser(user("alice"), None)).unwrap();
    change(&mut metadata, AccessChange::SeedUser(user("alice"), credential(4096))).unwrap();
    assert_eq!(iterations(&metadata), [5000]);
    assert!(!format!("{metadata:?}").contains("_key"));
}

#[test]
fn quotas_go_by_kafkas_precedence() {
    let (named, default) = (|party| vec![(party, Some("x"))], |party| vec![(party, None)]);
    let users = [named("user"), default("user"), vec![]];
    let clients = [named("client-id"), default("client-id"), vec![]];
    let entities = Vec::from_iter(
        users.iter().flat_map(|user| clients.iter().map(move |client| [&user[..], client].concat())).take(8),
    );
    let mut metadata = metadata();
    for (rank, entity) in entities.iter().enumerate().rev() {
        let rate = rank as f64 + 1.0;
        let new = NewQuotas::parse(entity.iter().copied(), [("producer_byte_rate", Some(rate))].into_iter(), false);
        change(&mut metadata, AccessChange::SetQuotas(new.unwrap())).unwrap();
        let by = |party| entity.iter().any(|(its, _)| *its == party).then_some("x");
        let expected = Limit { rate, user: by("user"), client_id: by("client-id") };
        assert_eq!(metadata.access.quotas.limit(Quota::ProducedBytes, "x", "x"), Some(expected));
        assert_eq!(metadata.access.quotas.limit(Quota::FetchedBytes, "x", "x"), None);
    }
}

#[test]
fn a_client_that_pauses_as_told_gets_its_rate_and_one_burst() {
    let (allowance, mut now, mut requests) = (Allowance::default(), 100 * SECOND, 0);
    while now < 160 * SECOND {
        now += allowance.spend(now, SECOND / 10, SECOND);
        requests += 1;
    }
    assert_eq!(requests, 610);
    // Idle time saves up no more than the burst.
    assert_eq!(allowance.spend(now + 100 * SECOND, 3 * SECOND, SECOND), 2 * SECOND);
    assert!(allowance.spend(now, Duration::MAX, SECOND) > 1_000_000 * SECOND);
}

/// A change here needs a new variant of what is stored.
#[test]
fn the_stored_form_stays() {
    let mut metadata = metadata();
    let user = User { name: "u".into(), mechanism: Mechanism::Sha512 };
    let quotas =
        NewQuotas::parse([("ip", None)].into_iter(), [("connection_creation_rate", Some(2.0))].into_iter(), false);
    change(&mut metadata, AccessChange::CreateAcls(vec![acl(Deny, Read, Prefixed, "t")])).unwrap();
    change(&mut metadata, AccessChange::SeedUser(user, credential(4096))).unwrap();
    change(&mut metadata, AccessChange::SetQuotas(quotas.unwrap())).unwrap();
    let stored: [&[u8]; 6] = [
        b"\x01\0\0\0\x02\x04\x01\0\0\0\x01\0\0\0t\x01\0\0\0\x0a\0\0\0User:alice\x01\0\0\0\x01\0\0\0*\x03\x02",
        b"\x01\0\0\0\0\0\0\0\xd4\0\0\0\0\0\0\0",
        b"\x01\0\0\0\x01\0\0\0u\x02\x04\0\0\0salt\0\x10\0\0\x06\0\0\0stored\x06\0\0\0server",
        b"\x01\0\0\0\x01\0\0\0u\x02\xd9\0\0\0\0\0\0\0",
        b"\x01\0\0\0\x01\0\0\0\x02\0\x01\0\0\0\x04\0\0\0\0\0\0\0\x40",
        b"\x90\x01\0\0\0\0\0\0",
    ];
    assert_eq!(borsh::to_vec(&metadata.access).unwrap(), stored.concat());
    assert_eq!(borsh::from_slice::<Access>(&stored.concat()).unwrap(), metadata.access);
}
