//! How a real shard starts and ends, which backend it takes, and what it says on a machine that cannot run it.

use std::future::pending;
use std::process::Command;
use std::{env, io, panic, thread};

use futures_channel::oneshot;
use quoll_core::settings::RuntimeChoice;
use quoll_io::host;
use quoll_io::runtime::{Native, Runtime};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::{sched_getaffinity, set_no_new_privs};

use crate::support::backends;

fn refusal(choice: RuntimeChoice, cpu: Option<usize>) -> String {
    let message = Native::run_with(choice, cpu, || async {}).unwrap_err().to_string();
    assert_eq!(message.lines().count(), 1, "{message}");
    message
}

async fn backend() -> (&'static str, Option<String>) {
    (Native::backend(), Native::refusal())
}

async fn backend_of_new_shard() -> io::Result<(&'static str, Option<String>)> {
    let (reply, taken) = oneshot::channel();
    Native::start_shard("other".into(), None, move || async move { reply.send(backend().await).unwrap() }).await?;
    Ok(taken.await.unwrap())
}

/// A shard that may fall back does, and one that may not fails. Both give the cause.
fn assert_refused(phrases: &[&str]) {
    let (taken, cause) = Native::run(None, backend).unwrap();
    let (cause, failure) = (cause.unwrap(), refusal(RuntimeChoice::IoUring, None));
    assert!(taken == "epoll" && phrases.iter().all(|phrase| cause.contains(phrase)), "{taken}: {cause}");
    assert!(failure.starts_with(&cause) && failure.contains("quoll.runtime=auto"), "{failure}");
}

/// Makes one system call fail on the calling thread, as the profile of a container does.
fn forbid(call: libc::c_long, errno: i32) {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, call as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | errno as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    set_no_new_privs(true).unwrap();
    // SAFETY: `program` and the filter that it points to outlive the call, which copies them.
    let result = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) };
    assert_eq!(result, 0, "{}", io::Error::last_os_error());
}

#[test]
fn io_uring_is_preferred_and_new_shards_follow_the_first() {
    use RuntimeChoice::{Auto, Epoll, IoUring};
    for (choice, name) in [(Auto, "io_uring"), (IoUring, "io_uring"), (Epoll, "epoll")] {
        let both = async || [backend().await, backend_of_new_shard().await.unwrap()];
        assert_eq!(Native::run_with(choice, None, both).unwrap(), [(name, None), (name, None)]);
    }
}

#[test]
fn blocked_io_uring_gives_epoll_or_one_line_with_the_remedy() {
    for call in [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register] {
        for errno in [libc::EPERM, libc::ENOSYS] {
            let blocked = thread::spawn(move || {
                forbid(call, errno);
                assert_refused(&["seccomp profile"]);
            });
            assert!(blocked.join().is_ok(), "call {call}, error {errno}");
        }
    }
}

#[test]
fn a_later_shard_that_gets_no_ring_falls_back_alone_if_it_may() {
    let start = |choice| {
        let test = async || {
            forbid(libc::SYS_io_uring_setup, libc::ENOMEM);
            backend_of_new_shard().await
        };
        thread::spawn(move || Native::run_with(choice, None, test)).join().unwrap().unwrap()
    };
    assert!(matches!(start(RuntimeChoice::Auto), Ok(("epoll", Some(_)))));
    assert_eq!(start(RuntimeChoice::IoUring).unwrap_err().kind(), io::ErrorKind::OutOfMemory);
}

#[test]
fn a_low_memlock_limit_gives_epoll_or_one_line_with_the_remedy() {
    // A hard limit cannot be raised again, so it is lowered in a process that runs this test alone.
    const ALONE: &str = "QUOLL_TEST_RUNS_ALONE";
    if env::var_os(ALONE).is_none() {
        let this_test = thread::current().name().unwrap().to_owned();
        let run = Command::new(env::current_exe().unwrap()).args(["--exact", &this_test]).env(ALONE, "").output();
        let report = String::from_utf8(run.unwrap().stdout).unwrap();
        return assert!(report.contains("1 passed"), "{report}");
    }
    setrlimit(Resource::Memlock, Rlimit { current: Some(64 << 10), maximum: Some(64 << 10) }).unwrap();
    assert_refused(&["64 KiB", "ulimit -l"]);
}

#[test]
fn a_cpu_that_is_not_allowed_gives_one_line_with_the_remedy() {
    for backend in backends() {
        assert!(refusal(backend, Some(1 << 20)).contains("quoll.cpus"));
        let start = || Native::start_shard("misplaced".into(), Some(1 << 20), pending);
        assert!(Native::run_with(backend, None, start).unwrap().unwrap_err().to_string().contains("quoll.cpus"));
    }
}

#[test]
fn each_shard_runs_on_its_own_cpu_whichever_shard_starts_it() {
    let allowed = host::allowed_cpus().unwrap();
    let own_cpus = || {
        let set = sched_getaffinity(None).unwrap();
        host::allowed_cpus().unwrap().into_iter().filter(|&cpu| set.is_set(cpu)).collect::<Vec<_>>()
    };
    let cpus_of_new_shard = async |cpu| {
        let (reply, cpus) = oneshot::channel();
        let main = move || async move { reply.send(own_cpus()).unwrap() };
        Native::start_shard("other".into(), cpu, main).await.unwrap();
        cpus.await.unwrap()
    };
    let (first, last) = (allowed[0], allowed[allowed.len() - 1]);
    let test = async || {
        assert_eq!(own_cpus(), [first]);
        assert_eq!(cpus_of_new_shard(Some(last)).await, [last]);
        assert_eq!(cpus_of_new_shard(None).await, allowed);
    };
    for backend in backends() {
        Native::run_with(backend, Some(first), test).unwrap();
        assert_eq!(own_cpus(), allowed);
    }
}

#[test]
fn a_panic_in_any_task_ends_the_shard() {
    let main = async || {
        Native::spawn(async { panic!("a broken invariant") });
        pending::<()>().await;
    };
    for backend in backends() {
        let panic = panic::catch_unwind(|| Native::run_with(backend, None, main)).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"a broken invariant"));
    }
}
