//! A topic's life.

use rskafka::client::error::{Error, ProtocolError};
use rskafka::client::partition::{Compression, OffsetAt};
use rustix::process::Signal;

use crate::client::{Partition, TIMEOUT_MS, TOPIC, connect, create_topic, first_use, in_time, record};
use crate::node::Node;

#[tokio::test]
async fn a_topic_is_created_written_read_trimmed_and_deleted() {
    let node = Node::started();
    let client = connect(node.address()).await;
    let topics = async || {
        let topics = client.list_topics().await.unwrap();
        topics.into_iter().map(|topic| (topic.name, topic.partitions.len())).collect::<Vec<_>>()
    };
    in_time(async {
        create_topic(node.address(), 3).await;
        assert_eq!(topics().await, [(TOPIC.to_owned(), 3)]);

        for index in 0..3 {
            let partition = Partition::open(node.address(), index).await;
            let records: Vec<_> = (0..4).map(|number| record(10 * index as usize + number, 100)).collect();
            assert_eq!(partition.0.produce(records.clone(), Compression::NoCompression).await.unwrap(), [0, 1, 2, 3]);
            assert_eq!(partition.read_all().await, records);

            let offset = async |at| partition.0.get_offset(at).await.unwrap();
            assert_eq!((offset(OffsetAt::Earliest).await, offset(OffsetAt::Latest).await), (0, 4));
            assert_eq!(offset(OffsetAt::Timestamp(records[2].timestamp)).await, 2);
            partition.0.delete_records(3, TIMEOUT_MS).await.unwrap();
            assert_eq!(offset(OffsetAt::Earliest).await, 3);
            let gone = partition.0.fetch_records(0, 0..1000, 0).await.unwrap_err();
            assert!(
                matches!(gone, Error::ServerError { protocol_error: ProtocolError::OffsetOutOfRange, .. }),
                "{gone}"
            );
        }

        client.controller_client().unwrap().delete_topic(TOPIC, TIMEOUT_MS).await.unwrap();
        assert_eq!(topics().await, []);
        create_topic(node.address(), 1).await;
        assert_eq!(Partition::open(node.address(), 0).await.read_all().await, []);
    })
    .await;
}

#[tokio::test]
async fn with_less_free_space_than_the_reserve_records_are_read_but_not_taken() {
    let mut node = Node::started();
    first_use(node.address()).await;
    node.stop(Signal::TERM);
    node.set("quoll.shards", 1).set("quoll.disk.reserve.bytes", i64::MAX).start();
    node.await_log("producers are refused");

    let partition = Partition::open(node.address(), 0).await;
    let refusal = partition.write(&record(0, 100)).await.unwrap_err();
    assert!(format!("{refusal:?}").contains("KafkaStorageError"), "{refusal:?}");
    assert_eq!(partition.read_all().await.len(), 1);
}
