//! The client against scripted brokers on loopback.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use quoll_io::runtime::{Instant, Listener, Native, Runtime};
use quoll_net::client::{Address, Cluster, Connection, Error, Target};
use quoll_net::frames::{FrameReader, write_chunks};
use quoll_wire::ResponseError;
use quoll_wire::messages::api_versions_response::ApiVersion;
use quoll_wire::messages::metadata_response::*;
use quoll_wire::messages::*;
use quoll_wire::protocol::{Encodable, decode_request_header_from_buffer};
use quoll_wire::response::{self, ReplyTo};

fn answer(request: &RequestHeader, body: impl Encodable) -> Option<Bytes> {
    let (key, version) = (request.request_api_key.try_into().unwrap(), request.request_api_version);
    Some(response::encode(ReplyTo { key, version, correlation_id: request.correlation_id }, &body).unwrap())
}

/// A broker that offers Metadata up to 9 and InitProducerId up to 99, and leaves their answers to `script`.
fn broker(script: impl Fn(&RequestHeader) -> Option<Bytes> + 'static) -> Address {
    let listener = Native::listen(([127, 0, 0, 1], 0).into()).unwrap();
    let (address, script) = (listener.local_addr().into(), Rc::new(script));
    let offer = |key: ApiKey, max| ApiVersion::default().with_api_key(key as i16).with_max_version(max);
    Native::spawn(async move {
        loop {
            let (stream, script) = (Native::attach(listener.accept().await.unwrap().0), script.clone());
            Native::spawn(async move {
                let mut frames = FrameReader::default();
                while let Ok(mut frame) = frames.next(&stream, 1 << 20).await {
                    let request = decode_request_header_from_buffer(&mut frame).unwrap();
                    let offers = vec![offer(ApiKey::Metadata, 9), offer(ApiKey::InitProducerId, 99)];
                    let reply = match request.request_api_key {
                        18 => answer(&request, ApiVersionsResponse::default().with_api_keys(offers)),
                        _ => script(&request),
                    };
                    let _ = write_chunks(&stream, &mut reply.into_iter().collect()).await;
                }
            });
        }
    });
    address
}

fn run(test: impl AsyncFnOnce(Instant)) {
    Native::run(None, async || test(Native::now() + Duration::from_secs(60)).await).unwrap();
}

#[test]
fn pipelined_requests_get_their_own_answers_in_the_agreed_or_forced_version() {
    run(async |deadline| {
        let echo = |request: &RequestHeader| {
            answer(
                request,
                MetadataResponse::default().with_controller_id(i32::from(request.request_api_version).into()),
            )
        };
        let connection = Connection::<Native>::open(&broker(echo), deadline).await.unwrap();
        let request = MetadataRequest::default();
        let agreed = connection.send(&request, deadline);
        drop(connection.send_version(2, &request, deadline));
        let forced = connection.send_version(4, &request, deadline);
        assert_eq!(forced.await.unwrap().controller_id, 4);
        assert_eq!(agreed.await.unwrap().controller_id, 9);
        assert_eq!(connection.version::<InitProducerIdRequest>(), Ok(5));
        assert!(matches!(connection.send(&FetchRequest::default(), deadline).await, Err(Error::Protocol { .. })));
        assert!(connection.is_open());
    });
}

#[test]
fn a_missed_deadline_fails_every_request_on_the_connection() {
    run(async |deadline| {
        let address = broker(|_| None);
        let connection = Connection::<Native>::open(&address, deadline).await.unwrap();
        let request = MetadataRequest::default();
        let (first, second) = (connection.send(&request, Native::now()), connection.send(&request, deadline));
        assert_eq!(first.await, Err(Error::TimedOut { address: address.clone() }));
        assert_eq!(second.await, Err(Error::TimedOut { address }));
        assert!(!connection.is_open());
    });
}

#[test]
fn what_is_not_an_answer_to_the_request_is_not_retried() {
    run(async |deadline| {
        let web = broker(|_| Some(Bytes::from_static(b"HTTP/1.1 400 Bad Request\r\n\r\n")));
        let muddled = broker(|request| answer(&request.clone().with_correlation_id(77), MetadataResponse::default()));
        for address in [web, muddled] {
            let cluster = Cluster::<Native>::new(vec![address], Duration::from_secs(60));
            assert!(matches!(cluster.new_producer_id(deadline).await, Err(Error::Protocol { .. })));
        }
    });
}

#[test]
fn a_request_follows_the_leader_past_a_silent_bootstrap_broker() {
    run(async |deadline| {
        let (leader, addresses) = (Rc::new(Cell::new(0)), Rc::new(RefCell::new(Vec::<Address>::new())));
        for node in 0..2 {
            let (leader, listed) = (leader.clone(), addresses.clone());
            let address = broker(move |request| {
                if request.request_api_key == ApiKey::InitProducerId as i16 {
                    let code = if leader.get() == node { 0 } else { ResponseError::NotLeaderOrFollower.code() };
                    let response = InitProducerIdResponse::default().with_producer_id(i64::from(node).into());
                    return answer(request, response.with_error_code(code));
                }
                let brokers = (0..).zip(listed.borrow().clone()).map(|(id, Address { host, port })| {
                    MetadataResponseBroker::default()
                        .with_node_id(id.into())
                        .with_host(host.into())
                        .with_port(port.into())
                });
                let partition = MetadataResponsePartition::default().with_leader_id(leader.get().into());
                let topic = MetadataResponseTopic::default().with_partitions(vec![partition]);
                answer(request, MetadataResponse::default().with_brokers(brokers.collect()).with_topics(vec![topic]))
            });
            addresses.borrow_mut().push(address);
        }
        let cluster = Cluster::<Native>::new(vec![broker(|_| None), addresses.borrow()[0].clone()], Duration::MAX);
        let (target, request) = (Target::Leader { topic: "t", partition: 0 }, InitProducerIdRequest::default());
        for node in [0, 1, 0, 1] {
            leader.set(node);
            let response = cluster.ask(target, &request, deadline, |response| response.error_code).await;
            assert_eq!(response.unwrap().producer_id, i64::from(node));
        }
        leader.set(-1);
        let response = cluster.ask(target, &request, Native::now(), |response| response.error_code).await;
        assert_eq!(response, Err(ResponseError::NotLeaderOrFollower.into()));
    });
}
