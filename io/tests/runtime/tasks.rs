//! The contract on time, tasks and shards.

use std::cell::{Cell, RefCell};
use std::future::{pending, ready};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use futures_channel::{mpsc, oneshot};
use futures_util::StreamExt;
use futures_util::future::join_all;
use quoll_io::runtime::Runtime;

use crate::support::ms;

contract! {
    sleeps_end_in_order_and_never_early,
    ready_work_wins_over_a_deadline,
    yielding_lets_ready_tasks_run_in_order,
    a_busy_loop_that_offers_to_yield_starves_no_timer,
    wakers_work_across_shards,
    a_shard_that_ends_drops_its_tasks_and_those_they_spawn_meanwhile,
}

async fn sleeps_end_in_order_and_never_early<R: Runtime>(_: &Path) {
    let (start, order) = (R::now(), RefCell::new(Vec::new()));
    let sleep = async |span| {
        R::sleep_until(start + ms(span)).await;
        assert!(R::now() - start >= ms(span));
        order.borrow_mut().push(span);
    };
    join_all([1, 10, 20].map(sleep)).await;
    assert_eq!(*order.borrow(), [1, 10, 20]);
    assert!(R::wall_clock_ms() > 1_700_000_000_000);
    assert_ne!(R::random(), R::random());
}

async fn ready_work_wins_over_a_deadline<R: Runtime>(_: &Path) {
    assert_eq!(R::before(R::now(), ready(1)).await, Some(1));
    assert_eq!(R::before(R::now() + ms(1), R::sleep(Duration::MAX)).await, None);
    assert_eq!(R::before(R::now() + Duration::MAX, R::sleep(ms(1))).await, Some(()));
}

async fn yielding_lets_ready_tasks_run_in_order<R: Runtime>(_: &Path) {
    let order = Rc::new(RefCell::new(Vec::new()));
    for number in 0..5 {
        let order = order.clone();
        R::spawn(async move { order.borrow_mut().push(number) });
    }
    assert!(order.borrow().is_empty());
    R::yield_now().await;
    assert_eq!(*order.borrow(), [0, 1, 2, 3, 4]);
}

async fn a_busy_loop_that_offers_to_yield_starves_no_timer<R: Runtime>(_: &Path) {
    let rang = Rc::new(Cell::new(false));
    let bell = rang.clone();
    R::spawn(async move {
        R::sleep(ms(2)).await;
        bell.set(true);
    });
    while !rang.get() {
        R::yield_if_needed().await;
    }
}

async fn wakers_work_across_shards<R: Runtime>(_: &Path) {
    let (ask, mut questions) = mpsc::unbounded::<(u32, oneshot::Sender<u32>)>();
    let double = move || async move {
        while let Some((number, reply)) = questions.next().await {
            reply.send(number * 2).unwrap();
        }
    };
    R::start_shard("doubler".into(), None, double).await.unwrap();
    for number in 0..2000 {
        let (reply, answer) = oneshot::channel();
        ask.unbounded_send((number, reply)).unwrap();
        assert_eq!(answer.await, Ok(number * 2));
    }
}

async fn a_shard_that_ends_drops_its_tasks_and_those_they_spawn_meanwhile<R: Runtime>(_: &Path) {
    struct SpawnsWhenDropped<R: Runtime>(Option<oneshot::Sender<()>>, std::marker::PhantomData<R>);

    impl<R: Runtime> Drop for SpawnsWhenDropped<R> {
        fn drop(&mut self) {
            let held = (self.0.take(), R::sleep(ms(1)));
            R::spawn(async move {
                pending::<()>().await;
                drop(held);
            });
        }
    }

    let (held, dropped) = oneshot::channel();
    let main = move || async move {
        let held = SpawnsWhenDropped::<R>(Some(held), std::marker::PhantomData);
        R::spawn(async move {
            R::sleep(Duration::MAX).await;
            drop(held);
        });
        R::yield_now().await;
    };
    R::start_shard("brief".into(), None, main).await.unwrap();
    assert_eq!(dropped.await, Err(oneshot::Canceled));
}
