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
    };
}

mod files;
mod sockets;
mod support;
mod tasks;
