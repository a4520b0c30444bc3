//! A data folder that is not ours is refused, and left as it was.

use quoll_core::ids::NodeId;
use quoll_core::metadata::Founding;
use quoll_io::runtime::sim::{Machine, Sim};
use quoll_io::store::Folder;
use quoll_wire::crc32c;
use uuid::Uuid;

use crate::support::{NODE, ROOT, on_a_machine, with_node};

const IDENTITY: &str = "/data/identity";

async fn assert_refused(machine: &Machine, node: NodeId, cluster_id: Option<&'static str>, reason: &str) {
    let contents = || machine.files().into_iter().map(|path| (machine.read(&path), path)).collect::<Vec<_>>();
    let before = contents();
    let open = async move || Folder::<Sim>::open(ROOT.as_ref(), node, cluster_id).await.map(drop);
    let message = machine.run(open).await.unwrap().unwrap_err().to_string();
    assert!(message.contains(reason), "{message}");
    assert!(contents() == before, "the folder was changed");
}

#[test]
fn a_folder_in_use_is_refused() {
    on_a_machine(async |machine| {
        let second =
            with_node(&machine, async |_| Folder::<Sim>::open(ROOT.as_ref(), NODE, None).await.map(drop)).await;
        assert!(second.unwrap_err().to_string().contains("is in use by another process"));
    });
}

#[test]
fn a_folder_keeps_its_id_node_and_cluster() {
    on_a_machine(async |machine| {
        let founding = Founding { cluster_id: "ours".into(), id: Uuid::max(), feature_level: 1, seeds: Vec::new() };
        let open = async || Folder::<Sim>::open(ROOT.as_ref(), NODE, Some("ours")).await.unwrap();
        let joined = founding.clone();
        let join = async move || {
            let mut folder = open().await;
            folder.join(joined).await.unwrap();
            folder.id()
        };
        let id = machine.run(join).await.unwrap();
        machine.cut_power();

        assert_refused(&machine, NodeId(2), None, "belongs to node 1, not 2").await;
        assert_refused(&machine, NODE, Some("theirs"), r#"belongs to cluster "ours", not "theirs""#).await;
        let reopen = async move || {
            let folder = open().await;
            assert_eq!((folder.id(), folder.founding()), (id, Some(&founding)));
        };
        machine.run(reopen).await.unwrap();
    });
}

#[test]
fn a_newer_format_is_refused() {
    on_a_machine(async |machine| {
        let envelope = quoll_io::encode(&(*b"QUOLLDIR", 2u32, vec![7u8; 40]));
        machine.overwrite(IDENTITY, 0, &[&envelope[..], &crc32c(0, &envelope).to_le_bytes()].concat());
        assert_refused(&machine, NODE, None, "has format 2, and this release reads format 1").await;
    });
}

#[test]
fn a_damaged_identity_is_mended_from_its_copy_and_else_refused() {
    on_a_machine(async |machine| {
        with_node(&machine, async |_| ()).await;
        let intact = machine.read(IDENTITY);
        let copies = [12, 12 + intact.len() as u64 / 2];
        for position in copies {
            machine.overwrite(IDENTITY, position, &[0xff; 4]);
            with_node(&machine, async |_| ()).await;
            assert!(machine.read(IDENTITY) == intact);
        }
        copies.into_iter().for_each(|position| machine.overwrite(IDENTITY, position, &[0xff; 4]));
        assert_refused(&machine, NODE, None, "is damaged").await;
        machine.delete(IDENTITY);
        assert_refused(&machine, NODE, None, r#"holds "journals" but no "identity" file"#).await;
    });
}

#[test]
fn kafkas_folder_is_refused() {
    on_a_machine(async |machine| {
        machine.overwrite("/data/meta.properties", 0, b"version=1\nnode.id=1\n");
        assert_refused(&machine, NODE, None, "belongs to Apache Kafka").await;
    });
}

#[test]
fn the_root_of_a_fresh_file_system_is_taken() {
    on_a_machine(async |machine| {
        machine.overwrite("/data/lost+found/file", 0, b"x");
        machine.overwrite("/data/.snapshot", 0, b"x");
        assert!(with_node(&machine, async |node| node.logs.is_empty()).await);
    });
}
