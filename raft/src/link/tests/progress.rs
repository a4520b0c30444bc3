//! Orders of events after which a group could stay stuck, or panic.

use std::time::Duration;

use futures_util::future::join;
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::{Sim, World};
use raft::eraftpb::Message;

use crate::link::Topic;
use crate::link::fuzzing::rig::{MOMENT, Rig, placement};
use crate::peers::MAX_APPENDS_IN_FLIGHT;

async fn assert_catches_up(rig: &Rig) {
    let deadline = Sim::now() + Duration::from_secs(5);
    while rig.group.copies_of(rig.group.last_index()) < 3 {
        assert!(Sim::now() < deadline, "the follower stays behind");
        rig.agree(&[2, 3]).await;
    }
}

#[test]
fn a_follower_whose_answers_were_lost_catches_up_from_disk() {
    World::run(1, async |_| {
        let rig = Rig::leading().await;
        for offset in 0..2 * MAX_APPENDS_IN_FLIGHT as i64 {
            rig.propose(offset, 5000);
            rig.agree(&[2]).await;
            rig.sent_to(3);
        }
        assert_catches_up(&rig).await;
    });
}

#[test]
fn a_follower_catches_up_from_disk_after_many_appends_were_held_back() {
    World::run(1, async |_| {
        let rig = Rig::leading().await;
        // Each becomes a message of its own, and all meet the link at once.
        for offset in 0..100 {
            rig.propose(offset, 20_000);
            rig.group.change(|_| ());
        }
        while rig.group.applied_index() < rig.group.last_index() {
            rig.agree(&[2]).await;
        }
        assert_catches_up(&rig).await;
    });
}

#[test]
fn a_sleeper_campaigns_when_only_the_link_from_its_leader_fails() {
    World::run(1, async |_| {
        let rig = Rig::new().await;
        rig.tell(Topic::Sleep, Message { from: 2, term: 2, ..Message::default() });
        Sim::sleep(MOMENT).await;
        rig.sent_to(3);
        Sim::sleep(Duration::from_secs(60)).await;
        assert!(rig.group.has_leader() && rig.sent_to(3).is_empty());

        rig.link_from(2).close();
        Sim::sleep(Duration::from_secs(4)).await;
        assert!(rig.sent_to(3).iter().any(|(topic, _)| *topic == Topic::PreVote));
    });
}

#[test]
fn a_leader_may_get_a_new_placement_just_as_it_loses_its_majority() {
    for delay_ms in (11_500..12_500).step_by(20) {
        World::run(1, async |_| {
            let rig = Rig::leading().await;
            let place = async {
                Sim::sleep(Duration::from_millis(delay_ms)).await;
                rig.group.place(&placement(1, &[1, 2, 4]));
            };
            assert!(join(rig.group.confirm(), place).await.0.is_err());
        });
    }
}
