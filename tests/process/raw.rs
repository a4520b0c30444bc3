//! Single requests, for what the Kafka client of these tests cannot ask.

use std::io::{Read, Write};
use std::net::TcpStream;

use quoll_wire::client::{decode_response, encode_request};
use quoll_wire::protocol::Request;

use crate::node::{Node, PATIENCE};

pub(crate) fn ask<T: Request>(node: &Node, version: i16, request: &T) -> T::Response {
    let mut stream = TcpStream::connect(node.address()).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(&encode_request(1, "test", version, request).unwrap()).unwrap();
    let mut length = [0; 4];
    stream.read_exact(&mut length).unwrap();
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame).unwrap();
    decode_response::<T>(version, frame.into()).unwrap().1
}
