use self::Step::*;
use super::*;

/// A turn's records, with the producer whose transaction they are in, or a marker.
enum Logged {
    Records(Option<i64>, Vec<Record>),
    Marker(i64, bool),
}

#[derive(Clone, Copy)]
enum Step {
    /// An offset, by a producer or outside any transaction.
    Commit(Option<i64>, i64),
    End(i64, bool),
    DeleteGroup,
    DeleteTopic,
    Expire,
}

/// The offset after these steps, and whether it is stable. Replay must give the same.
fn outcome(steps: &[Step]) -> (Option<i64>, bool) {
    let (mut rig, mut log) = (Rig::new(&[]), Vec::new());
    for step in steps {
        let mut producer = None;
        match *step {
            Step::Commit(by, offset) => {
                let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
                let topic = OffsetCommitRequestTopic::default().with_name(StrBytes::from("a").into());
                let request = OffsetCommitRequest::default().with_topics(vec![topic.with_partitions(vec![partition])]);
                let request = request.with_group_id(group());
                let outcomes = rig.step(|groups, turn| match by {
                    Some(producer_id) => groups.commit_in_transaction(turn, producer_id, &request),
                    None => groups.commit(turn, 9, &request),
                });
                assert_eq!(outcomes, [Ok(())]);
                producer = by;
            }
            Step::End(producer_id, commits) => {
                rig.groups.end_transaction(producer_id, commits);
                log.push(Logged::Marker(producer_id, commits));
            }
            Step::DeleteGroup => rig.step(|groups, turn| groups.delete(turn, &group())).unwrap(),
            Step::DeleteTopic => {
                rig.delete_topic(1);
                rig.step(Groups::forget_deleted_topics);
            }
            Step::Expire => {
                rig.wait(2 * WEEK);
                rig.step(Groups::expire);
            }
        }
        log.push(Logged::Records(producer, std::mem::take(&mut rig.log)));
    }

    let mut replayed = Groups::default();
    for logged in log {
        match logged {
            Logged::Marker(producer_id, commits) => replayed.end_transaction(producer_id, commits),
            Logged::Records(by, records) => records.iter().for_each(|Record { key, value }| match by {
                Some(producer_id) => replayed.replay_in_transaction(producer_id, key, value.as_deref()).unwrap(),
                None => replayed.replay(key, value.as_deref()).unwrap(),
            }),
        }
    }
    replayed.resume(rig.now, &rig.settings);
    let [live, again] = [&rig.groups, &replayed].map(|groups| {
        let mut found = groups.fetch(&group(), Some(vec![("a".into(), vec![0])]));
        let offset = found[0].1[0].1.clone().unwrap().map(|committed| committed.offset);
        groups.hide_unstable(&group(), &mut found);
        (offset, found[0].1[0].1.is_ok(), groups.bytes())
    });
    assert_eq!(live, again);
    (live.0, live.1)
}

#[test]
fn an_offset_counts_once_its_transaction_commits() {
    let (old, new) = (Commit(None, 1), Commit(Some(7), 2));
    assert_eq!(outcome(&[old, new]), (Some(1), false));
    assert_eq!(outcome(&[old, new, End(8, true)]), (Some(1), false));
    assert_eq!(outcome(&[old, new, End(7, false), End(7, true)]), (Some(1), true));
    assert_eq!(outcome(&[old, new, Commit(Some(7), 3), End(7, true)]), (Some(3), true));
}

#[test]
fn the_later_offset_in_the_log_wins() {
    let (first, second) = (Commit(Some(7), 1), Commit(Some(8), 2));
    assert_eq!(outcome(&[first, Commit(None, 2), End(7, true)]), (Some(2), true));
    assert_eq!(outcome(&[first, second, End(8, true), End(7, true)]), (Some(2), true));
    assert_eq!(outcome(&[first, second, End(7, true)]), (Some(1), false));
    assert_eq!(outcome(&[first, second, End(8, false), End(7, true)]), (Some(1), true));
}

#[test]
fn deleting_takes_pending_offsets_too_and_expiry_does_not() {
    assert_eq!(outcome(&[Commit(Some(7), 1), DeleteGroup, End(7, true)]), (None, true));
    assert_eq!(outcome(&[Commit(Some(7), 1), DeleteTopic, End(7, true), Expire]), (None, true));
    assert_eq!(outcome(&[Commit(None, 1), Commit(Some(7), 2), Expire, End(7, true)]), (Some(2), true));
}
