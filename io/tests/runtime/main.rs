//! The contract of the `Runtime` seam, checked on each implementation, and what is particular to each.

/// Makes a test of each `async fn name<R: Runtime>(folder: &Path)` for each runtime. The folder is empty.
macro_rules! contract {
    ($($name:ident),* $(,)?) => {
        mod on_glommio {
            use quoll_io::runtime::Glommio;
            $(#[test]
            fn $name() {
                let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
                Glommio::run(None, || super::$name::<Glommio>(folder.path())).unwrap();
            })*
        }

        mod in_simulation {
            use quoll_io::runtime::Runtime;
            use quoll_io::runtime::sim::{Sim, World};
            $(#[test]
            fn $name() {
                for seed in 0..10 {
                    World::run(seed, async |world| {
                        let test = || async {
                            Sim::create_dir("/data".as_ref()).await.unwrap();
                            super::$name::<Sim>("/data".as_ref()).await;
                        };
                        world.machine("node").run(test).await.unwrap();
                    });
                }
            })*
        }
    };
}

mod files;
mod glommio_startup;
mod glommio_traps;
mod simulated_disk;
mod simulated_network;
mod simulated_world;
mod sockets;
mod support;
mod tasks;
