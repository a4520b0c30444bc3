//! What only the real runtime can get wrong, on each backend. Most of these are faults of glommio.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::io::{ErrorKind, IoSlice};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;
use std::{fs, thread};

use quoll_io::runtime::{BLOCK_BYTES, File, Listener, Load, Native, OpenMode, Runtime, Stream};
use rustix::fs::{CWD, MemfdFlags, Mode, memfd_create, mkfifoat};
use socket2::{Domain, Socket, Type};

use crate::support::{
    backends, connected_pair, create, is_pending, listen_on_loopback, ms, pattern, receive, send, write,
};

thread_local! {
    static HELD_BYTES: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call is passed on unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD_BYTES.set(HELD_BYTES.get() + layout.size() as isize);
        // SAFETY: the caller has made the same promises to us.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HELD_BYTES.set(HELD_BYTES.get() - layout.size() as isize);
        // SAFETY: the caller has made the same promises to us.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

async fn assert_leaks_nothing(mut step: impl AsyncFnMut()) {
    const STEPS: isize = 20_000;
    step().await;
    let before = HELD_BYTES.get();
    for _ in 0..STEPS {
        step().await;
    }
    let grown = HELD_BYTES.get() - before;
    assert!(grown < STEPS, "{STEPS} steps have left {grown} bytes behind");
}

fn on_shard(test: impl AsyncFn(&Path)) {
    for backend in backends() {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        Native::run_with(backend, None, || test(folder.path())).unwrap();
    }
}

/// The value after `name` in a file under /proc.
fn proc_field(path: impl AsRef<Path>, name: &str) -> String {
    fs::read_to_string(path).unwrap().lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
}

#[test]
fn tasks_that_return_leak_nothing() {
    on_shard(async |_| {
        assert_leaks_nothing(async || {
            Native::spawn(Native::yield_now());
            Native::yield_now().await;
        })
        .await;
    });
}

#[test]
fn tasks_that_still_wait_are_freed_with_their_shard() {
    let held = Rc::new(());
    on_shard(async |_| {
        let held = held.clone();
        Native::spawn(async move {
            pending::<()>().await;
            drop(held);
        });
        Native::yield_now().await;
    });
    assert_eq!(Rc::strong_count(&held), 1);
}

#[test]
fn sleeps_that_are_polled_again_or_dropped_leak_nothing() {
    on_shard(async |_| {
        let hour = Duration::from_secs(3600);
        let mut kept = Native::sleep(hour);
        assert_leaks_nothing(async || assert!(is_pending(&mut kept).await && is_pending(Native::sleep(hour)).await))
            .await;
    });
}

#[test]
fn polling_a_quiet_connection_leaks_nothing() {
    on_shard(async |_| {
        let (client, _server) = connected_pair::<Native>().await;
        assert_leaks_nothing(async || assert!(is_pending(pin!(receive(&client, 1))).await)).await;
    });
}

#[test]
fn a_busy_task_starves_neither_sockets_nor_files() {
    on_shard(async |folder| {
        Native::spawn(async {
            loop {
                Native::yield_if_needed().await;
            }
        });
        let (client, server) = connected_pair::<Native>().await;
        assert!(is_pending(pin!(receive(&server, 4))).await);
        send(&client, b"ping").await.unwrap();
        assert_eq!(receive(&server, 4).await.unwrap(), b"ping"[..]);
        assert_eq!(create::<Native>(folder.join("a"), &[1; BLOCK_BYTES]).await.read_at(0, 1).await.unwrap(), [1][..]);
    });
}

#[test]
fn an_idle_shard_sleeps_through() {
    let naps = || proc_field("/proc/thread-self/status", "voluntary_ctxt_switches:").parse::<u32>().unwrap();
    on_shard(async |_| {
        // The second sleep finds a timer that has fired before.
        Native::sleep(ms(1)).await;
        let before = naps();
        Native::sleep(ms(500)).await;
        let naps = naps() - before;
        assert!((1..20).contains(&naps), "it went to sleep {naps} times");
    });
}

#[test]
fn load_counts_work_and_stalls_but_not_sleep() {
    on_shard(async |_| {
        for _ in 0..2 {
            thread::sleep(Load::STALL + ms(1));
            Native::yield_now().await;
        }
        let stalled = Native::load();
        assert!(stalled.busy > 2 * Load::STALL && stalled.stalls >= 2, "{stalled:?}");

        // The kernel may take the core away during some of these, which counts as work.
        for _ in 0..1000 {
            let before = Native::load();
            Native::sleep(2 * Load::STALL).await;
            let after = Native::load();
            if after.busy - before.busy < Load::STALL && after.stalls == before.stalls {
                return assert!(after.busy > before.busy);
            }
        }
        panic!("every sleep has counted as work");
    });
}

#[test]
fn a_call_that_blocks_does_not_block_the_shard() {
    on_shard(async |folder| {
        let pipe = folder.join("pipe");
        mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
        // Opening a pipe to read waits for a writer.
        let mut blocked = pin!(Native::sync_dir(&pipe));
        assert!(Native::before(Native::now() + ms(10), &mut blocked).await.is_none());
        assert_eq!(Native::list_dir(folder).await.unwrap(), ["pipe"]);
        fs::write(&pipe, b"").unwrap();
        blocked.await.unwrap_err();
    });
}

#[test]
fn a_port_is_not_shared_even_with_a_socket_that_offers_to() {
    on_shard(async |_| {
        let listener = listen_on_loopback::<Native>();
        let rival = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        rival.set_reuse_port(true).unwrap();
        assert_eq!(rival.bind(&listener.local_addr().into()).unwrap_err().kind(), ErrorKind::AddrInUse);
    });
}

#[test]
fn accepted_connections_have_no_nagle_delay() {
    on_shard(async |_| {
        let (client, server) = connected_pair::<Native>().await;
        assert!(client.detach().tcp_nodelay().unwrap() && server.detach().tcp_nodelay().unwrap());
    });
}

#[test]
fn a_vectored_write_sends_as_many_slices_as_the_kernel_takes() {
    on_shard(async |_| {
        let (client, _server) = connected_pair::<Native>().await;
        let slices = [IoSlice::new(b"x"); 2000];
        assert_eq!(poll_fn(|context| client.poll_write(context, &slices)).await.unwrap(), libc::UIO_MAXIOV as usize);
    });
}

#[test]
fn writes_are_flushed_and_a_file_knows_whether_it_is_direct() {
    on_shard(async |folder| {
        let path = folder.canonicalize().unwrap().join("a");
        let file = create::<Native>(&path, &[1; BLOCK_BYTES]).await;
        let mut descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten();
        let ours = descriptors.find(|entry| fs::read_link(entry.path()).is_ok_and(|target| target == path)).unwrap();
        let flags = proc_field(Path::new("/proc/self/fdinfo").join(ours.file_name()), "flags:");
        let flags = i32::from_str_radix(&flags, 8).unwrap();
        assert_ne!(flags & libc::O_DSYNC, 0);
        assert_eq!(flags & libc::O_DIRECT != 0, file.is_direct());
    });
}

#[test]
fn file_systems_without_direct_io_work_and_say_so() {
    on_shard(async |_| {
        // Its file system is tmpfs, which takes O_DIRECT and ignores it.
        let in_memory = memfd_create("test", MemfdFlags::CLOEXEC).unwrap();
        let bytes = pattern(2 * BLOCK_BYTES);
        let file = create::<Native>(format!("/proc/self/fd/{}", in_memory.as_raw_fd()), &bytes).await;
        assert!(!file.is_direct());
        assert_eq!(file.read_at(5, 5000).await.unwrap(), bytes[5..5005]);

        // This one refuses it.
        let file = Native::open("/proc/self/comm".as_ref(), OpenMode::Existing).await.unwrap();
        assert!(!file.is_direct());
        assert_eq!(file.read_at(0, 100).await.unwrap(), fs::read("/proc/self/comm").unwrap());
    });
}

#[test]
fn abandoned_writes_are_finished_before_their_shard_ends() {
    const PART_BYTES: usize = 64 << 10;
    for backend in backends() {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        // More parts than there are threads, so that some have not begun.
        let (path, bytes) = (folder.path().join("a"), pattern(100 * PART_BYTES));
        let abandon = async || {
            let file = Native::open(&path, OpenMode::Create).await.unwrap();
            let mut abandoned = 0;
            for (index, part) in bytes.chunks(PART_BYTES).enumerate() {
                abandoned += usize::from(is_pending(pin!(write(&file, index * PART_BYTES, part))).await);
            }
            assert!(abandoned > 0);
        };
        Native::run_with(backend, None, abandon).unwrap();
        assert!(fs::read(path).unwrap() == bytes);
    }
}
