//! What was acknowledged is still there, however the node has ended.

use std::cell::RefCell;
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use futures_util::future::{join, join_all};
use rustix::process::Signal;

use crate::client::{Acknowledged, Partition, assert_all_there, create_topic, in_time, mixed_record};
use crate::node::Node;

const PARTITIONS: i32 = 4;
const WRITERS: i32 = 8;
const WRITES_PER_LIFE: usize = 200;

/// Each life of the node has a number of shards, and ends by a signal while producers are writing.
async fn live_through(lives: &[(usize, Signal)]) {
    let mut node = Node::started();
    create_topic(node.address(), PARTITIONS).await;
    assert!(node.stop(Signal::TERM).success());
    let (mut acknowledged, numbers) = (Vec::new(), RefCell::new(0..));
    for &(shards, signal) in lives {
        node.set("quoll.shards", shards).start();
        assert_all_there(node.address(), PARTITIONS, &acknowledged).await;

        let writers = join_all((0..WRITERS).map(|writer| Partition::open(node.address(), writer % PARTITIONS))).await;
        let (written, is_signalled) = (RefCell::new(Vec::new()), RefCell::new(false));
        let write = async |writer: &Partition| loop {
            let number = numbers.borrow_mut().next().unwrap();
            let record = mixed_record(number);
            match writer.write(&record).await {
                Ok(offset) => {
                    written.borrow_mut().push(Acknowledged { partition: writer.0.partition(), offset, record })
                }
                Err(error) => return assert!(*is_signalled.borrow(), "{error}"),
            }
        };
        let stop = async {
            while written.borrow().len() < WRITES_PER_LIFE {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            is_signalled.replace(true);
            node.stop(signal)
        };
        let (_, status) = in_time(join(join_all(writers.iter().map(write)), stop)).await;
        assert_eq!(status.code(), (signal != Signal::KILL).then_some(0));
        acknowledged.append(&mut written.into_inner());
    }
    node.start();
    assert_all_there(node.address(), PARTITIONS, &acknowledged).await;
}

#[tokio::test]
async fn kill_9_under_load_loses_nothing() {
    live_through(&[(2, Signal::KILL); 5]).await;
}

#[tokio::test]
async fn sigterm_and_sigint_give_status_0_and_keep_the_data() {
    live_through(&[(2, Signal::TERM), (2, Signal::INT)]).await;
}

#[tokio::test]
async fn the_shard_count_may_change_at_any_restart() {
    live_through(&[(3, Signal::KILL), (1, Signal::TERM), (4, Signal::KILL), (2, Signal::KILL)]).await;
}

/// As it is after `kill -9`, when a supervisor restarts the node at once.
#[test]
fn a_start_waits_for_a_port_that_is_about_to_be_released() {
    let mut node = Node::new();
    let lingering = TcpListener::bind(node.address()).unwrap();
    node.spawn(|_| {});
    thread::sleep(Duration::from_millis(200));
    drop(lingering);
    node.await_ready();
}
