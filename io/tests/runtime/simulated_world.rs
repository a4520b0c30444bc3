//! Seeds replay, failures name their seed, and processes end safely.

use std::cell::RefCell;
use std::future::pending;
use std::pin::pin;
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use futures_channel::{mpsc, oneshot};
use futures_util::{FutureExt, StreamExt};
use quoll_io::runtime::sim::{Sim, World};
use quoll_io::runtime::{BLOCK_BYTES, Listener, OpenMode, Runtime};

use crate::support::{create, is_pending, ms, outcomes, receive, send};

/// Runs a closure when it is dropped.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Stores what each connection sends, on a shard of its own.
async fn store_messages() {
    let listener = Sim::listen("[::]:1".parse().unwrap()).unwrap();
    loop {
        let (socket, peer) = listener.accept().await.unwrap();
        let store = move || async move {
            let mut block = receive(&Sim::attach(socket), 8).await.unwrap_or_default();
            block.resize(BLOCK_BYTES, 0);
            create::<Sim>(peer.port().to_string(), &block).await;
        };
        Sim::start_shard("store".into(), None, store).await.unwrap();
    }
}

/// The trace and the files of a run with many faults.
fn eventful_run(seed: u64, salt: u64) -> (u64, Vec<Vec<u8>>) {
    World::run(seed, async |world| {
        let (own, node) = (world.machine("scenario"), world.machine("node"));
        for _ in 0..300 {
            if !node.is_up() {
                node.boot(store_messages);
            }
            let address = (node.ip(), 1).into();
            Sim::spawn(async move {
                if let Ok(stream) = Sim::connect(address).await {
                    let _ = send(&stream, &(Sim::random() ^ salt).to_le_bytes()).await;
                }
            });
            Sim::sleep(Duration::from_micros(Sim::random() % 2000)).await;
            match Sim::random() % 40 {
                0 => node.kill(),
                1 => node.cut_power(),
                2 => node.cut_power_after_io(3),
                3 => node.freeze(true),
                4 => world.cut(&own, &node),
                5 => world.cut(&node, &own),
                6 => world.reset_connections(&own, &node),
                7..14 => node.freeze(false),
                14..24 => world.heal_all(),
                _ => {}
            }
        }
        (world.trace_hash(), node.files().iter().map(|path| node.read(path)).collect())
    })
}

#[test]
fn a_seed_replays_on_any_thread_and_the_trace_shows_any_difference() {
    for seed in 0..20 {
        let beside = thread::spawn(move || eventful_run(seed, 0));
        let run = eventful_run(seed, 0);
        assert!(!run.1.is_empty());
        assert!(run == beside.join().unwrap());
        assert_ne!(run.0, eventful_run(seed + 1, 0).0);
        assert_ne!(run.0, eventful_run(seed, 1).0);
    }
}

#[test]
fn the_order_across_shards_varies_by_seed() {
    let orders = outcomes(async |world| {
        let order = Rc::new(RefCell::new(String::new()));
        for name in ["a", "b", "c"] {
            let order = order.clone();
            world.machine(name).boot(move || async move { order.borrow_mut().push_str(name) });
        }
        Sim::sleep(ms(10)).await;
        order.take()
    });
    assert_eq!(orders, ["abc", "acb", "bac", "bca", "cab", "cba"]);
}

#[test]
fn a_process_ends_with_its_first_shard_and_takes_the_others_along() {
    World::run(0, async |world| {
        let node = world.machine("node");
        let (held, dropped) = oneshot::channel::<()>();
        let other = move || pending().map(|()| drop(held));
        node.run(|| Sim::start_shard("other".into(), None, other)).await.unwrap().unwrap();
        assert!(!node.is_up());
        assert_eq!(dropped.await, Err(oneshot::Canceled));
    });
}

#[test]
fn the_destructors_of_a_killed_process_may_call_the_runtime_but_achieve_nothing() {
    World::run(0, async |world| {
        let node = world.machine("node");
        let listener = Sim::listen("[::]:1".parse().unwrap()).unwrap();
        let (tell, mut told) = mpsc::unbounded();
        node.boot(|| async {
            let stream = Sim::connect(Sim::resolve("scenario", 1).await.unwrap()[0]).await.unwrap();
            let _guard = OnDrop(move || {
                Sim::spawn(async { panic!("a killed process has run a task") });
                assert!(Sim::sleep(ms(1)).now_or_never().is_none());
                assert!(Sim::open("/a".as_ref(), OpenMode::Create).now_or_never().is_none());
                assert!(send(&stream, b"last words").now_or_never().unwrap().is_err());
                tell.unbounded_send(()).unwrap();
            });
            pending().await
        });
        let stream = Sim::attach(listener.accept().await.unwrap().0);
        let mut waiting = pin!(told.next());
        assert!(is_pending(&mut waiting).await);
        Sim::sleep(ms(10)).await;
        node.kill();
        assert_eq!(waiting.now_or_never(), Some(Some(())));
        assert!(receive(&stream, 1).await.unwrap().is_empty());
        assert_eq!(node.io_count(), 0);
    });
}

#[test]
fn a_process_may_kill_itself_while_it_holds_what_its_destructors_need() {
    World::run(0, async |world| {
        let (node, dropped) = (world.machine("node"), Rc::new(RefCell::new(false)));
        let (own, shared) = (node.clone(), dropped.clone());
        let main = move || async move {
            let needed = shared.clone();
            let guard = OnDrop(move || *needed.borrow_mut() = true);
            Sim::spawn(pending().map(|()| drop(guard)));
            shared.replace_with(|_| {
                own.kill();
                false
            });
            Sim::yield_now().await;
        };
        assert_eq!(node.run(main).await, None);
        assert!(*dropped.borrow());
    });
}

#[test]
fn a_clock_jump_moves_the_wall_clock_of_one_machine() {
    World::run(0, async |world| {
        let node = world.machine("node");
        node.jump_clock(-5000);
        let (start, wall_clock_ms) = (Sim::now(), Sim::wall_clock_ms());
        let (now, jumped_ms) = node.run(|| async { (Sim::now(), Sim::wall_clock_ms()) }).await.unwrap();
        assert!(now >= start && (4990..=5000).contains(&(wall_clock_ms - jumped_ms)));
    });
}

#[test]
#[should_panic(expected = "seed 42 failed at 1000 ms, with node the last to run: a broken invariant")]
fn a_panic_names_the_seed_the_time_and_the_machine() {
    World::run(42, async |world| {
        world.machine("node").run(|| Sim::sleep(ms(1000)).map(|()| panic!("a broken invariant"))).await
    });
}

#[test]
#[should_panic(expected = "deadlock")]
fn a_deadlock_panics() {
    World::run(0, async |_| pending::<()>().await);
}

#[test]
#[should_panic(expected = "time limit of 10s")]
fn passing_the_time_limit_panics() {
    World::run(0, async |world| {
        world.set_time_limit(ms(10_000));
        Sim::sleep(ms(10_001)).await;
    });
}

#[test]
fn a_thread_can_run_another_world_after_one_has_panicked() {
    let failing = async |_| {
        let guard = OnDrop(|| panic!("so does a destructor"));
        Sim::spawn(pending().map(|()| drop(guard)));
        panic!("the scenario fails");
    };
    let panic = std::panic::catch_unwind(|| World::run(1, failing)).unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().ends_with("the scenario fails"));
    assert_eq!(World::run(1, async |_| 5), 5);
}
