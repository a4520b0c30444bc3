//! Seeded runs of consumer groups and their assignors.

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

const SUBSCRIPTIONS: [&[&str]; 5] = [&["a"], &["b"], &["a", "b"], &["b", "c"], &["a", "b", "c"]];

/// Gives partitions up at once, and says so in its next request.
struct Client {
    id: StrBytes,
    topics: &'static [&'static str],
    is_classic: bool,
    epoch: i32,
    owned: Partitions,
}

impl Client {
    fn new(number: usize, topics: &'static [&'static str], is_classic: bool) -> Self {
        let topics = if is_classic { SUBSCRIPTIONS[0] } else { topics };
        Self { id: number.to_string().into(), topics, is_classic, epoch: 0, owned: Partitions::new() }
    }

    fn report(&mut self, rig: &mut Rig, hears: bool) {
        if self.is_classic {
            self.epoch = rig.join_at_once(9, rig.claiming(&self.id, &self.owned)).generation_id;
            let assigned = rig.assignment(&self.id, self.epoch).unwrap();
            return if hears {
                self.owned = assigned
            };
        }
        let owned = owning(&self.id, self.epoch, &self.owned).topic_partitions;
        let answer =
            rig.beat(entering(&self.id, self.topics).with_member_epoch(self.epoch).with_topic_partitions(owned));
        let (epoch, assigned) = answer.expect("lost answers get no member fenced");
        if hears {
            (self.epoch, self.owned) = (epoch, assigned.unwrap());
        }
    }
}

fn check_owners(clients: &[Client]) -> Partitions {
    let mut owned = Partitions::new();
    assert!(clients.iter().flat_map(|client| &client.owned).all(|it| owned.insert(*it)), "a partition has two owners");
    owned
}

/// Every wanted partition has one owner, and none could move to a member that has two fewer.
fn settle(rig: &mut Rig, clients: &mut [Client]) {
    // The rounds: to subscribe, to be told what to give up, to report that, and to be given the rest.
    (0..4).for_each(|_| clients.iter_mut().for_each(|client| client.report(rig, true)));
    assert_eq!(&*rig.described().unwrap().group_state, "Stable");
    let topics = |client: &Client| Vec::from_iter(client.topics.iter().filter_map(|name| rig.metadata.topic(name)));
    let mut lowest_loads = BTreeMap::new();
    for (client, topic) in clients.iter().flat_map(|client| topics(client).into_iter().map(move |it| (client, it))) {
        let lowest = lowest_loads.entry(topic.id).or_insert(usize::MAX);
        *lowest = client.owned.len().min(*lowest);
    }
    let wanted: usize = lowest_loads.keys().map(|id| rig.metadata.topics[id].partitions.len()).sum();
    assert_eq!(check_owners(clients).len(), wanted);
    for client in clients.iter() {
        assert!(client.owned.iter().all(|(id, _)| topics(client).iter().any(|topic| topic.id == *id)));
        assert!(client.owned.iter().all(|(id, _)| client.owned.len() <= lowest_loads[id] + 1));
    }
}

#[test]
fn no_partition_has_two_owners_and_the_group_settles() {
    for seed in 0..50 {
        let (mut dice, mut rig) = (ChaCha8Rng::seed_from_u64(seed), Rig::prompt(&[]));
        // It stays, and so keeps the group a consumer group.
        let mut clients = vec![Client::new(0, SUBSCRIPTIONS[1], false)];
        clients[0].report(&mut rig, true);
        for step in 1..200 {
            let (chosen, topics) = (dice.gen_range(0..clients.len()), *SUBSCRIPTIONS.choose(&mut dice).unwrap());
            match dice.gen_range(0..30) {
                0 | 1 => clients.push(Client::new(step, topics, dice.gen_bool(0.3))),
                2 if chosen > 0 => _ = rig.beat(beating(&clients.remove(chosen).id, -1)),
                3 if !clients[chosen].is_classic => clients[chosen].topics = topics,
                4 => rig.grow_topic(dice.gen_range(1..3), dice.gen_range(1..9)),
                5 => match rig.metadata.topic("c") {
                    Some(topic) => rig.delete_topic(topic.id.as_u128()),
                    None => rig.create_topic("c", 10 + step as u128),
                },
                6 => rig.fail_over(),
                _ => clients[chosen].report(&mut rig, dice.gen_bool(0.8)),
            }
            check_owners(&clients);
        }
        settle(&mut rig, &mut clients);
    }
}

#[test]
fn a_large_group_moves_no_more_partitions_than_it_must() {
    let mut rig = Rig::prompt(&[]);
    [1, 2].into_iter().for_each(|topic| rig.grow_topic(topic, 998));
    let mut clients = Vec::from_iter((0..200).map(|number| Client::new(number, SUBSCRIPTIONS[2], false)));
    settle(&mut rig, &mut clients);
    let mut count_losses = |clients: &mut [Client], leaver: Option<Client>| {
        leaver.inspect(|leaver| _ = rig.beat(beating(&leaver.id, -1)).unwrap());
        let before = Vec::from_iter(clients.iter().map(|client| client.owned.clone()));
        clients.reverse();
        settle(&mut rig, clients);
        clients.reverse();
        before.iter().zip(clients).map(|(before, client)| before.difference(&client.owned).count()).sum::<usize>()
    };
    clients.push(Client::new(200, SUBSCRIPTIONS[2], false));
    assert_eq!(count_losses(&mut clients, None), 2000 / 201);
    let leaver = clients.remove(7);
    assert_eq!(count_losses(&mut clients, Some(leaver)), 0);
}

#[test]
fn a_large_group_with_many_different_subscriptions_is_balanced() {
    let (mut dice, mut rig) = (ChaCha8Rng::seed_from_u64(0), Rig::prompt(&[]));
    let names = Vec::from_iter((0..50).map(|number| &*format!("t{number}").leak()));
    for (name, id) in names.iter().zip(3..) {
        rig.create_topic(name, id);
        rig.grow_topic(id, dice.gen_range(1..80));
    }
    let client =
        |number| Client::new(number, Vec::from_iter(names.choose_multiple(&mut dice, 5).copied()).leak(), false);
    settle(&mut rig, &mut Vec::from_iter((0..100).map(client)));
}
