use std::ffi::{c_int, c_void};
use std::io::{self, IoSlice, Read, Write};

use bytes::{Buf, BytesMut};
use openssl::ssl::{Ssl, SslContext, SslMethod, SslStream};
use quoll_tls::Session;

use crate::support::*;

const RECORD_BYTES: usize = 16 << 10;
const TLS13_OVERHEAD_BYTES: usize = 22;

fn pair(version: &str) -> (Session, Session) {
    connect(&client(&[]), &server(&[("enabled.protocols", version)]), "localhost").unwrap()
}

fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

#[test]
fn a_handshake_may_arrive_a_byte_at_a_time() {
    for version in VERSIONS {
        let mut from = client(&[]).connect("localhost").unwrap();
        let mut to = server(&[("enabled.protocols", version)]).accept().unwrap();
        from.handshake().unwrap();
        for _ in 0..4 {
            for byte in from.outgoing().split() {
                to.incoming().extend_from_slice(&[byte]);
                to.handshake().unwrap();
            }
            std::mem::swap(&mut from, &mut to);
        }
        assert!(from.handshake().unwrap() && to.handshake().unwrap());
    }
}

#[test]
fn records_may_be_cut_at_every_byte() {
    for version in VERSIONS {
        let (mut client, mut server) = pair(version);
        let (sent, mut plain) = (pattern(RECORD_BYTES + 100), room());
        send(&mut client, &sent);
        let mut held_bytes = 0;
        for byte in client.outgoing().split() {
            server.incoming().extend_from_slice(&[byte]);
            held_bytes = if server.read(&mut plain).unwrap().is_some() { 0 } else { held_bytes + 1 };
            server.release_buffers();
            assert_eq!(server.buffered_bytes(), held_bytes);
        }
        assert_eq!(plain, sent);
    }
}

#[test]
fn reading_fills_only_the_spare_capacity() {
    let (mut client, mut server) = pair("TLSv1.3");
    let sent = pattern(50_000);
    for capacity in [7, RECORD_BYTES - 1, RECORD_BYTES, RECORD_BYTES + 1, 50_000] {
        send(&mut client, &sent);
        deliver(&mut client, &mut server);
        for (index, expected) in sent.chunks(capacity).enumerate() {
            assert!(server.buffered_bytes() >= sent.len() - index * capacity);
            let mut plain = BytesMut::with_capacity(capacity);
            assert_eq!(server.read(&mut plain).unwrap(), Some(expected.len()));
            assert_eq!((&plain[..], plain.capacity()), (expected, capacity));
        }
        assert_eq!(server.read(&mut room()).unwrap(), None);
    }
}

#[test]
fn slices_of_any_size_make_full_records() {
    let (mut client, mut server) = pair("TLSv1.3");
    let sent = pattern(100_000);
    for slice_bytes in [3, 1000, RECORD_BYTES - 1, RECORD_BYTES, RECORD_BYTES + 1, 40_000, 100_000] {
        let slices: Vec<_> = sent.chunks(slice_bytes).flat_map(|slice| [slice, &[]]).map(IoSlice::new).collect();
        for max_bytes in [0, 1, RECORD_BYTES, RECORD_BYTES + 1, 70_000, usize::MAX] {
            let (len, mut plain) = (max_bytes.min(sent.len()), room());
            assert_eq!(client.write(&slices, max_bytes).unwrap(), len);
            assert_eq!(client.outgoing().len(), len + len.div_ceil(RECORD_BYTES) * TLS13_OVERHEAD_BYTES);
            deliver(&mut client, &mut server);
            server.read(&mut plain).unwrap();
            assert_eq!(plain, sent[..len]);
        }
    }
}

#[test]
fn plaintext_is_returned_before_the_damage_that_follows_it() {
    let (mut client, mut server) = pair("TLSv1.3");
    send(&mut client, b"good");
    send(&mut client, b"damaged");
    *client.outgoing().last_mut().unwrap() ^= 1;
    deliver(&mut client, &mut server);
    assert_eq!(server.read(&mut room()).unwrap(), Some(4));
    assert_eq!(server.read(&mut room()).unwrap_err().kind(), io::ErrorKind::InvalidData);
}

#[test]
fn unused_buffers_are_released() {
    let (mut client, _) = pair("TLSv1.3");
    send(&mut client, &pattern(100_000));
    let tail = client.outgoing()[100_000..].to_vec();
    client.outgoing().advance(100_000);
    let old_address = client.outgoing().as_ptr();
    client.release_buffers();
    assert_ne!(client.outgoing().as_ptr(), old_address);
    assert_eq!(client.outgoing(), &tail);
    assert_eq!(client.incoming().capacity(), 0);
}

/// A server's session, as the socket of a client that can do what `Session` cannot.
struct Socket(Session);

impl Read for Socket {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.handshake()?;
        self.0.outgoing().reader().read(into)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.incoming().extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn openssl_client(version: &str) -> SslStream<Socket> {
    let context = SslContext::builder(SslMethod::tls()).unwrap().build();
    let socket = Socket(server(&[("enabled.protocols", version)]).accept().unwrap());
    let mut stream = SslStream::new(Ssl::new(&context).unwrap(), socket).unwrap();
    stream.connect().unwrap();
    assert!(stream.get_mut().0.handshake().unwrap());
    stream
}

#[test]
fn plaintext_is_returned_before_the_close_that_follows_it() {
    for version in VERSIONS {
        let mut client = openssl_client(version);
        assert!(client.get_mut().0.outgoing().is_empty(), "no tickets");
        client.write_all(b"last").unwrap();
        client.shutdown().unwrap();
        assert_eq!([(); 3].map(|()| client.get_mut().0.read(&mut room()).unwrap()), [Some(4), Some(0), Some(0)]);
    }
}

unsafe extern "C" {
    fn SSL_key_update(ssl: *const c_void, asks_for_reply: c_int) -> c_int;
}

#[test]
fn a_flood_of_key_updates_does_not_fill_memory() {
    let (mut client, mut plain) = (openssl_client("TLSv1.3"), room());
    for _ in 0..2000 {
        // SAFETY: an `SslRef` is at the address of its `SSL`, which nothing else is using.
        assert_eq!(unsafe { SSL_key_update(std::ptr::from_ref(client.ssl()).cast(), 1) }, 1);
        client.write_all(b"x").unwrap();
        if client.get_mut().0.read(&mut plain).is_err() {
            break;
        }
    }
    assert!(plain.len() > 100);
    assert!(client.get_mut().0.outgoing().len() < 8 << 10);
}
