//! The contract of the `Runtime` seam, checked on each implementation, and what is particular to each.

/// Makes a test of each `async fn name<R: Runtime>(folder: &Path)` for each runtime. The folder is empty.
macro_rules! contract {
    (@on $module:ident, $backend:ident, $($name:ident),*) => {
        mod $module {
            use quoll_core::settings::RuntimeChoice;
            use quoll_io::runtime::Native;
            $(#[test]
            fn $name() {
                let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
                Native::run_with(RuntimeChoice::$backend, None, || super::$name::<Native>(folder.path())).unwrap();
            })*
        }
    };
    ($($name:ident),* $(,)?) => {
        contract!(@on on_io_uring, IoUring, $($name),*);
        contract!(@on on_epoll, Epoll, $($name),*);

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
mod native_startup;
mod native_traps;
mod simulated_disk;
mod simulated_network;
mod simulated_world;
mod sockets;
mod support;
mod tasks;
