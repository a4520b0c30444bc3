use super::*;

fn with_one_partition() -> (Cluster, GroupName, Arc<Placement>) {
    let mut cluster = Cluster::of(&[None; 3]);
    let topic = cluster.create("t", assigned(&[&[1, 2, 3]])).unwrap();
    (cluster, GroupName::Partition(topic.id, 0), topic.partitions[0].clone())
}

#[test]
fn a_replica_is_renewed_once_and_its_heir_is_the_one_that_resumes() {
    let (mut cluster, group, old) = with_one_partition();
    let doubted = old.voters[2];
    for _ in 0..2 {
        cluster.change(Change::Renew(group, doubted)).unwrap();
    }
    let new = cluster.metadata.placement(group).unwrap().clone();
    let heir = new.voters[2];
    assert_eq!((new.revision, &new.leaving, new.member_in(doubted.folder)), (1, &vec![doubted], Some(&heir)));
    assert!(heir.replica > doubted.replica && cluster.metadata.has_issued(heir.replica));

    cluster.facts.live.clear();
    cluster.change(Change::Register(Node { folder: Uuid::max(), ..node(3, None) })).unwrap();
    cluster.change(Change::Register(node(3, None))).unwrap();
    assert_eq!(cluster.metadata.placement(group).unwrap().voters, new.voters);
}

#[test]
fn a_group_is_refounded_once_with_new_ids_and_a_later_term() {
    let (mut cluster, group, old) = with_one_partition();
    for survivor in [old.voters[1], old.voters[2]] {
        cluster
            .change(Change::Refound(Refounding { group, revision: 0, survivor, has_all: false, known_term: Term(7) }))
            .unwrap();
    }
    let new = cluster.metadata.placement(group).unwrap();
    assert_eq!((&new.founders, new.founders[0].node, new.first_term), (&vec![new.voters[1]], NodeId(2), Term(1031)));
    assert_eq!(tally(old.members().chain(new.members()).map(|member| member.replica)), [1; 6]);
}

#[test]
fn a_refounded_controller_gives_out_no_id_that_its_lost_records_did() {
    let (mut cluster, ..) = with_one_partition();
    let mut survivor = cluster.metadata.clone();
    let lost = cluster.create("lost", counts(50, 3)).unwrap();
    let Ok(Outcome::ProducerIds(block)) = cluster.change(Change::TakeProducerIds) else { panic!("no ids") };

    assert_eq!(survivor.refound_controller(node(2, None).folder, Term(5)), None);
    let me = survivor.refound_controller(node(1, None).folder, Term(5)).unwrap();
    assert_eq!(survivor.controller.founders, [me]);
    assert!(lost.partitions.iter().all(|lost| lost.group < survivor.next_group && lost.voters[2].replica < me.replica));
    assert!(survivor.next_producer_id >= block.end);
}
