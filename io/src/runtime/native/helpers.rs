//! Threads for the calls that block. They start on demand, run on any allowed CPU, and end when idle.
//!
//! Each kind of slow call has a pool of its own, so that it cannot hold up the others.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;
use std::{io, thread};

use async_lock::Semaphore;
use futures_channel::oneshot;

use crate::runtime::{Native, Runtime};

pub(super) static FILE_WORK: LazyLock<Arc<Pool>> = LazyLock::new(|| Pool::new("quoll-files", 8));
pub(super) static REMOVALS: LazyLock<Arc<Pool>> = LazyLock::new(|| Pool::new("quoll-removals", 4));
pub(super) static FREEING: LazyLock<Arc<Pool>> = LazyLock::new(|| Pool::new("quoll-freeing", 1));
pub(super) static LOOK_UPS: LazyLock<Arc<Pool>> = LazyLock::new(|| Pool::new("quoll-look-ups", 16));
pub(super) static CALLS: LazyLock<Arc<Pool>> = LazyLock::new(|| Pool::new("quoll-calls", 16));

const IDLE_LIFETIME: Duration = Duration::from_secs(10);
const SHORTAGE_PAUSE: Duration = Duration::from_millis(20);
static HAS_WARNED: Once = Once::new();

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Pool {
    name: &'static str,
    max_threads: usize,
    /// Callers wait here and not in the queue, so one that gives up leaves nothing behind.
    admission: Arc<Semaphore>,
    state: Mutex<State>,
    job_queued: Condvar,
}

struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    idle_threads: usize,
}

impl Pool {
    pub(super) fn new(name: &'static str, max_threads: usize) -> Arc<Self> {
        let state = Mutex::new(State { jobs: VecDeque::new(), threads: 0, idle_threads: 0 });
        let admission = Arc::new(Semaphore::new(max_threads));
        Arc::new(Self { name, max_threads, admission, state, job_queued: Condvar::new() })
    }

    pub(super) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        call: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let admitted = self.admission.acquire_arc().await;
        let (reply, result) = oneshot::channel();
        let mut job: Job = Box::new(move || {
            let _ = reply.send(call());
            drop(admitted);
        });
        // An error here would be taken for the disk's.
        while let Err((error, returned)) = self.queue(job) {
            HAS_WARNED.call_once(|| tracing::warn!("waiting for a thread: {error}; raise the limit on processes"));
            job = returned;
            Native::sleep(SHORTAGE_PAUSE).await;
        }
        result.await.map_err(|_| io::Error::other("a blocking call panicked"))?
    }

    pub(super) async fn run_on<T: Send + 'static>(
        self: &Arc<Self>,
        path: &Path,
        call: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let path = path.to_owned();
        self.run(move || call(&path)).await
    }

    /// Queues a job that nobody waits for. The caller bounds their number.
    pub(super) fn submit(self: &Arc<Self>, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        self.queue(Box::new(job)).map_err(|(error, _)| error)
    }

    /// Gives the job back if there is no thread, and none can be started.
    fn queue(self: &Arc<Self>, job: Job) -> Result<(), (io::Error, Job)> {
        let mut state = self.state();
        if state.jobs.len() >= state.idle_threads && state.threads < self.max_threads {
            let pool = self.clone();
            match thread::Builder::new().name(self.name.to_owned()).spawn(move || pool.serve()) {
                Ok(_) => state.threads += 1,
                Err(error) if state.threads == 0 => return Err((error, job)),
                Err(_) => {}
            }
        }
        state.jobs.push_back(job);
        drop(state);
        self.job_queued.notify_one();
        Ok(())
    }

    fn serve(&self) {
        // The thread has inherited the CPU of the shard that started it. If it must stay there, it still works.
        let _ = crate::host::pin_thread(None);
        loop {
            let mut state = self.state();
            state.idle_threads += 1;
            let waited = self.job_queued.wait_timeout_while(state, IDLE_LIFETIME, |state| state.jobs.is_empty());
            let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            state.idle_threads -= 1;
            let Some(job) = state.jobs.pop_front() else {
                state.threads -= 1;
                return;
            };
            drop(state);
            job();
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use futures_util::future::join_all;

    use super::*;
    use crate::host;

    #[test]
    fn calls_run_side_by_side_and_off_the_core_of_the_shard() {
        let pool = Pool::new("test", 3);
        let allowed = host::allowed_cpus().unwrap();
        let all_running = Arc::new(Barrier::new(3));
        let call = |_| {
            let all_running = all_running.clone();
            pool.run(move || {
                all_running.wait();
                Ok(rustix::thread::sched_getaffinity(None)?.count() as usize)
            })
        };
        for cpus in Native::run(Some(allowed[0]), || join_all((0..9).map(call))).unwrap() {
            assert_eq!(cpus.unwrap(), allowed.len());
        }
        assert_eq!(pool.state().threads, 3);
    }
}
