//! One HTTP/1 request and its response, after which the connection is closed.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use httparse::Status::{Complete, Partial};
use quoll_io::runtime::{Runtime, Stream};
use quoll_shards::Grant;

use crate::frames::write_chunks;

pub(super) const OK: &str = "200 OK";
pub(super) const NOT_FOUND: &str = "404 Not Found";
pub(super) const UNAVAILABLE: &str = "503 Service Unavailable";
const BAD_REQUEST: &str = "400 Bad Request";
const BAD_METHOD: &str = "405 Method Not Allowed";
const TOO_LARGE: &str = "431 Request Header Fields Too Large";

const MAX_REQUEST_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 100;
const READ_TIMEOUT: Duration = Duration::from_secs(5);
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Response {
    status: &'static str,
    content_type: &'static str,
    body: Vec<Bytes>,
    /// Held until the body is written.
    room: Option<Rc<Grant>>,
}

struct Request {
    /// Without its query.
    path: String,
    wants_body: bool,
}

impl Response {
    pub(super) fn line(status: &'static str, text: &str) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: vec![format!("{text}\n").into()], room: None }
    }

    pub(super) fn metrics(body: Vec<Bytes>, room: Rc<Grant>) -> Self {
        Self { status: OK, content_type: "text/plain; version=0.0.4; charset=utf-8", body, room: Some(room) }
    }

    fn encode(self, with_body: bool) -> (VecDeque<Bytes>, Option<Rc<Grant>>) {
        let Self { status, content_type, body, room } = self;
        let length: usize = body.iter().map(Bytes::len).sum();
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {length}\r\n\
             Allow: GET, HEAD\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n"
        );
        ([head.into()].into_iter().chain(body.into_iter().filter(|_| with_body)).collect(), room)
    }
}

/// `answer` is given the path.
pub(super) async fn serve<R: Runtime>(stream: R::Stream, answer: impl AsyncFnOnce(&str) -> Response) {
    let (mut chunks, _room) = match R::before(R::now() + READ_TIMEOUT, read::<R>(&stream)).await.flatten() {
        Some(Ok(Request { path, wants_body })) => answer(&path).await.encode(wants_body),
        Some(Err(refusal)) => refusal.encode(true),
        None => return,
    };
    R::before(R::now() + WRITE_TIMEOUT, write_chunks(&stream, &mut chunks)).await;
}

/// `None` if the client has gone.
async fn read<R: Runtime>(stream: &R::Stream) -> Option<Result<Request, Response>> {
    let mut buffer = BytesMut::with_capacity(MAX_REQUEST_BYTES);
    loop {
        poll_fn(|context| stream.poll_read(context, &mut buffer)).await.ok().filter(|read| *read > 0)?;
        if let Some(outcome) = parse(&buffer).transpose() {
            return Some(outcome);
        }
        R::yield_if_needed().await;
    }
}

/// `None` if more is to come.
fn parse(bytes: &[u8]) -> Result<Option<Request>, Response> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    match (request.parse(bytes), request.method, request.path) {
        (Ok(Partial), ..) if bytes.len() < MAX_REQUEST_BYTES => Ok(None),
        (Ok(Partial) | Err(httparse::Error::TooManyHeaders), ..) => {
            Err(Response::line(TOO_LARGE, "the request is too large"))
        }
        (Ok(Complete(_)), Some(method @ ("GET" | "HEAD")), Some(target)) => {
            let path = target.split_once('?').map_or(target, |(path, _)| path).to_owned();
            Ok(Some(Request { path, wants_body: method == "GET" }))
        }
        (Ok(Complete(_)), ..) => Err(Response::line(BAD_METHOD, "use GET or HEAD")),
        (Err(_), ..) => Err(Response::line(BAD_REQUEST, "this listener speaks HTTP/1, without TLS")),
    }
}
