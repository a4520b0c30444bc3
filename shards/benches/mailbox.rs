//! Letters between two real shards, each on a core of its own if there are two.

#[allow(unused_imports, reason = "a benchmark gets the module of its tests, but not the tests")]
#[path = "../src/mailbox.rs"]
mod mailbox;

use std::sync::mpsc;
use std::thread;

use divan::Bencher;
use divan::counter::ItemsCount;
use futures_channel::mpsc::unbounded;
use futures_util::StreamExt;
use quoll_io::runtime::Native;

use self::mailbox::Mailbox;

/// As in a node.
const CAPACITY: usize = 1024;

enum Letter {
    Note,
    Question,
    Farewell,
}

fn main() {
    divan::main();
}

/// Each letter wakes the other shard, and its answer wakes this one.
#[divan::bench]
fn single(bencher: Bencher) {
    exchange(bencher, 200, 1);
}

#[divan::bench]
fn bulk(bencher: Bencher) {
    exchange(bencher, 1, 100_000);
}

/// A sample is `bursts` of `letters` each, and the last letter of a burst is answered.
fn exchange(bencher: Bencher, bursts: usize, letters: usize) {
    let cpus = quoll_io::host::allowed_cpus().unwrap();
    let (there, back) = (&Mailbox::new(CAPACITY), &Mailbox::new(CAPACITY));
    let ((order, mut orders), (report, reports)) = (unbounded(), mpsc::channel());
    let ask = move || async move {
        while let Some(()) = orders.next().await {
            for _ in 0..bursts {
                for _ in 1..letters {
                    there.send(Letter::Note).await;
                }
                there.send(Letter::Question).await;
                back.drain(drop).await;
            }
            report.send(()).unwrap();
        }
        there.send(Letter::Farewell).await;
    };
    thread::scope(|scope| {
        scope.spawn(|| Native::run(cpus.first().copied(), ask).unwrap());
        scope.spawn(|| Native::run(cpus.last().copied(), || answer(there, back)).unwrap());
        let sample = move || {
            order.unbounded_send(()).unwrap();
            reports.recv().unwrap();
        };
        // The first one waits for the shards to start.
        sample();
        bencher.counter(ItemsCount::new(bursts * letters)).bench_local(sample);
    });
}

async fn answer(inbox: &Mailbox<Letter>, back: &Mailbox<()>) {
    loop {
        let mut last = Letter::Note;
        inbox.drain(|letter| last = letter).await;
        match last {
            Letter::Note => {}
            Letter::Question => back.send(()).await,
            Letter::Farewell => return,
        }
    }
}
