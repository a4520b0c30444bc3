//! A data folder that is not ours is refused, and left as it was.

use std::path::PathBuf;

use quoll_core::ids::NodeId;
use quoll_core::metadata::Founding;
use quoll_io::runtime::sim::{Machine, Sim};
use quoll_io::store::{Folder, Folders};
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

/// The home's id, and how many folders are missing.
async fn open_all(machine: &Machine, roots: &str) -> Result<(Uuid, usize), String> {
    let roots = Vec::from_iter(roots.split(' ').map(PathBuf::from));
    let open = async move || {
        let folders = Folders::<Sim>::open(&roots, NODE, None).await.map_err(|error| error.to_string())?;
        Ok((folders.home().id(), folders.missing_count()))
    };
    machine.run(open).await.unwrap()
}

#[test]
fn a_home_knows_which_folders_are_missing() {
    on_a_machine(async |machine| {
        let (id, _) = open_all(&machine, "/a /b /c").await.unwrap();
        machine.break_drive("/c", true);
        for (roots, missing) in [("/c /b /a", 1), ("/a", 2), ("/d /a", 2), ("/b /a", 2), ("/b /d /a", 1)] {
            machine.cut_power();
            assert_eq!(open_all(&machine, roots).await, Ok((id, missing)), "{roots}");
        }
    });
}

#[test]
fn no_folder_is_changed_if_one_does_not_belong_or_the_home_is_not_there() {
    on_a_machine(async |machine| {
        for roots in ["/a /b", "/x /y"] {
            open_all(&machine, roots).await.unwrap();
        }
        machine.overwrite("/copy/identity", 0, &machine.read("/b/identity"));
        machine.break_drive("/broken", true);
        let contents = || Vec::from_iter(machine.files().into_iter().map(|path| (machine.read(&path), path)));
        let before = contents();
        for (roots, reason) in [
            ("/new /a /x", "belongs to another node"),
            ("/new /a /y", "belongs to another node"),
            ("/new /a /b /copy", "is a copy"),
            ("/new /a /b /a/../b", "each listed once"),
            ("/new /b", "needs the folder with this node's metadata"),
            ("/new /broken", "os error 5"),
        ] {
            let message = open_all(&machine, roots).await.unwrap_err();
            assert!(message.contains(reason) && contents() == before, "{roots}: {message}");
        }
    });
}

#[test]
fn a_first_start_may_be_cut_off_at_any_point() {
    for count in 1..40 {
        on_a_machine(async |machine| {
            machine.cut_power_after_io(count);
            machine.run(async || Folders::<Sim>::open(&["/a".into(), "/b".into()], NODE, None).await.is_ok()).await;
            machine.cut_power();
            assert_eq!(open_all(&machine, "/b /a").await.unwrap().1, 0);
        });
    }
}
