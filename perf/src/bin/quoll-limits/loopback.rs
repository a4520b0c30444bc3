//! One TCP stream between two threads.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use crate::{mib_per_second, pin};

const SPAN: Duration = Duration::from_millis(1500);
/// Large enough that system calls cost little, and small enough to stay in a core's cache.
const CHUNK_BYTES: usize = 256 << 10;

/// MiB a second, from the calling thread to one on `receiving_cpu`.
pub(crate) fn measure(receiving_cpu: usize) -> io::Result<f64> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let mut sending = TcpStream::connect(listener.local_addr()?)?;
    sending.set_nodelay(true)?;
    let mut receiving = listener.accept()?.0;
    let receiver = thread::spawn(move || {
        pin(receiving_cpu)?;
        let (mut chunk, mut total) = (vec![0; CHUNK_BYTES], 0);
        while let received @ 1.. = receiving.read(&mut chunk)? {
            total += received as u64;
        }
        io::Result::Ok(total)
    });
    let (chunk, start) = (vec![1; CHUNK_BYTES], Instant::now());
    while start.elapsed() < SPAN {
        sending.write_all(&chunk)?;
    }
    drop(sending);
    let total = receiver.join().expect("the receiver does not panic")?;
    Ok(mib_per_second(total, start.elapsed()))
}
