//! What several of these tests need.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::path::Path;
use std::task::Poll;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::FutureExt;
use quoll_core::settings::RuntimeChoice;
use quoll_io::runtime::sim::World;
use quoll_io::runtime::{File, Listener, OpenMode, Runtime, Stream};

/// Names each as it is taken, for the output of a test that fails.
pub(crate) fn backends() -> impl Iterator<Item = RuntimeChoice> {
    [RuntimeChoice::IoUring, RuntimeChoice::Epoll].into_iter().inspect(|backend| println!("on {backend:?}"))
}

pub(crate) const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Bytes in which a shift or a swap shows.
pub(crate) fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|index| (index % 251) as u8).collect()
}

pub(crate) async fn write(file: &impl File, position: usize, bytes: &[u8]) -> io::Result<()> {
    let mut buffer = file.buffer(bytes.len());
    buffer.as_mut().copy_from_slice(bytes);
    file.write_at(buffer, position as u64).await
}

pub(crate) async fn send(stream: &impl Stream, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let (front, back) = bytes.split_at(bytes.len() / 3);
        let slices = [front, &[], back].map(IoSlice::new);
        bytes = &bytes[poll_fn(|context| stream.poll_write(context, &slices)).await?..];
    }
    Ok(())
}

/// Reads `len` bytes, or fewer if the peer closes.
pub(crate) async fn receive(stream: &impl Stream, len: usize) -> io::Result<BytesMut> {
    let mut bytes = BytesMut::with_capacity(len);
    while bytes.len() < len && poll_fn(|context| stream.poll_read(context, &mut bytes)).await? > 0 {}
    Ok(bytes)
}

pub(crate) fn listen_on_loopback<R: Runtime>() -> R::Listener {
    R::listen(([127, 0, 0, 1], 0).into()).unwrap()
}

pub(crate) async fn connected_pair<R: Runtime>() -> (R::Stream, R::Stream) {
    let listener = listen_on_loopback::<R>();
    let client = R::connect(listener.local_addr()).await.unwrap();
    (client, R::attach(listener.accept().await.unwrap().0))
}

pub(crate) async fn create<R: Runtime>(path: impl AsRef<Path>, bytes: &[u8]) -> R::File {
    let file = R::open(path.as_ref(), OpenMode::Create).await.unwrap();
    write(&file, 0, bytes).await.unwrap();
    file
}

/// Polls once, and returns whether `work` still waits.
pub(crate) async fn is_pending(mut work: impl Future + Unpin) -> bool {
    poll_fn(|context| Poll::Ready(work.poll_unpin(context).is_pending())).await
}

/// What `scenario` returns for each of many seeds, without repeats.
pub(crate) fn outcomes<T: Ord>(scenario: impl AsyncFn(World) -> T) -> Vec<T> {
    (0..200).map(|seed| World::run(seed, &scenario)).collect::<BTreeSet<_>>().into_iter().collect()
}
