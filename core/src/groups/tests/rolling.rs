//! Seeded runs in which members of both protocols come, go and crash, so that the group changes back and forth.

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::groups::records::embedded;

const SEEDS: u64 = 100;
const PARTITIONS: [i32; 7] = [0, 1, 2, 3, 4, 5, 6];
/// Enough for a crashed member's session to end, and for a rebalance that waits for it.
const SETTLING_SECONDS: usize = 100;

/// A consumer of `a`, which is cooperative if it is classic.
#[derive(Default)]
struct Client {
    id: StrBytes,
    instance: Option<StrBytes>,
    is_classic: bool,
    epoch: i32,
    owned: Partitions,
    has_synced: bool,
    awaited: Option<Ticket>,
}

impl Client {
    fn new(number: usize, instance: Option<StrBytes>, is_classic: bool) -> Self {
        let id = if is_classic { StrBytes::new() } else { number.to_string().into() };
        Self { id, instance, is_classic, ..Self::default() }
    }

    fn act(&mut self, rig: &mut Rig, hears: bool) {
        if !self.is_classic {
            let owned = owning(&self.id, self.epoch, &self.owned).topic_partitions;
            let request = entering(&self.id, &["a"]).with_member_epoch(self.epoch).with_topic_partitions(owned);
            let (epoch, assigned) = rig.beat(request.with_instance_id(self.instance.clone())).unwrap();
            if hears {
                (self.epoch, self.owned) = (epoch, assigned.unwrap());
            }
        } else if let Some(ticket) = self.awaited {
            if let Some(answer) = rig.answers[&ticket].clone() {
                self.awaited = None;
                hears.then(|| self.hear(rig, answer));
            }
        } else if self.has_synced {
            self.has_synced = self.accepts(code_of(rig.heartbeat(&self.id, self.epoch)));
        } else {
            let request = rig.claiming(&self.id, &self.owned).with_group_instance_id(self.instance.clone());
            self.awaited = Some(rig.join(5, request));
        }
    }

    fn hear(&mut self, rig: &mut Rig, answer: Answer) {
        match answer {
            Answer::Joined(joined) if joined.error_code == MemberIdRequired.code() => self.id = joined.member_id,
            Answer::Joined(joined) if self.accepts(joined.error_code) => {
                (self.id, self.epoch) = (joined.member_id.clone(), joined.generation_id);
                self.awaited = Some(rig.sync_with(&self.id, self.epoch, lead(&joined, &rig.metadata)));
            }
            Answer::Synced(synced) if self.accepts(synced.error_code) => {
                let assigned = embedded::find(&embedded::plain_assignment(&synced.assignment).unwrap(), &rig.metadata);
                // One that has given something up joins again.
                (self.has_synced, self.owned) = (self.owned.is_subset(&assigned), assigned);
            }
            _ => {}
        }
    }

    fn accepts(&mut self, code: i16) -> bool {
        match ResponseError::try_from_code(code) {
            None | Some(RebalanceInProgress) => {}
            Some(UnknownMemberId | IllegalGeneration) => *self = Self::new(0, self.instance.take(), true),
            Some(error) => panic!("{error} would end the client"),
        }
        code == 0
    }
}

/// Deals the partitions out in turn, and holds back those that another member still has.
fn lead(joined: &JoinGroupResponse, metadata: &Metadata) -> Vec<SyncGroupRequestAssignment> {
    let claim = |bytes: &Bytes| embedded::find(&embedded::subscription(bytes).unwrap().owned, metadata);
    let claims = Vec::from_iter(joined.members.iter().map(|member| claim(&member.metadata)));
    let parts = joined.members.iter().enumerate().map(|(place, member)| {
        let is_free = |it: &_| claims[place].contains(it) || !claims.iter().any(|claim| claim.contains(it));
        let share = Vec::from_iter(of(1, &PARTITIONS).into_iter().skip(place).step_by(claims.len()).filter(is_free));
        let assignment = embedded::assignment(WANTS_A, share.iter(), metadata);
        SyncGroupRequestAssignment::default().with_member_id(member.member_id.clone()).with_assignment(assignment)
    });
    parts.collect()
}

/// Lets a second pass, and returns how many partitions have an owner.
fn round(seed: u64, rig: &mut Rig, clients: &mut [Client], mut hears: impl FnMut() -> bool) -> usize {
    let mut owned = Partitions::new();
    for place in 0..clients.len() {
        clients[place].act(rig, hears());
        owned.clear();
        assert!(clients.iter().flat_map(|it| &it.owned).all(|it| owned.insert(*it)), "seed {seed}: two owners");
    }
    rig.wait(1);
    owned.len()
}

#[test]
fn no_partition_has_two_owners_while_a_group_is_rolled_back_and_forth() {
    let mut conversions = 0;
    for seed in 0..SEEDS {
        let (mut dice, mut rig, mut clients) = (ChaCha8Rng::seed_from_u64(seed), Rig::new(&[]), Vec::new());
        rig.grow_topic(1, PARTITIONS.len() - 2);
        for step in 0..150 {
            let was_classic = rig.described().is_err();
            clients.shuffle(&mut dice);
            match (dice.gen_range(0..20), clients.len()) {
                (0 | 1, ..4) | (_, 0) => {
                    let instance = dice.gen_bool(0.5).then(|| step.to_string().into());
                    clients.push(Client::new(step, instance, dice.gen_bool(0.7)));
                }
                (2, 2..) => _ = rig.beat(beating(&clients.remove(0).id, -1)),
                (3 | 4, _) if clients[0].instance.is_some() => {
                    let Client { id, instance, is_classic, .. } = clients.remove(0);
                    if !is_classic {
                        rig.beat(beating(&id, -2).with_instance_id(instance.clone())).ok();
                    }
                    clients.push(Client::new(step, instance, !is_classic));
                }
                (5, _) => {
                    rig.groups = rig.replayed(&rig.log);
                    clients.iter_mut().for_each(|client| client.awaited = None);
                }
                _ => {}
            }
            round(seed, &mut rig, &mut clients, || dice.gen_bool(0.9));
            conversions += usize::from(was_classic != rig.described().is_err());
        }
        let owned = (0..SETTLING_SECONDS).map(|_| round(seed, &mut rig, &mut clients, || true)).last();
        assert_eq!((owned, &*rig.groups.list()[0].group_state), (Some(PARTITIONS.len()), "Stable"), "seed {seed}");
    }
    assert!(conversions > 2 * SEEDS as usize, "{conversions}");
}
