//! How a real shard starts and ends, and what it says on a machine that cannot run it.

use std::future::pending;
use std::process::Command;
use std::{env, io, thread};

use futures_channel::oneshot;
use quoll_io::host;
use quoll_io::runtime::{Glommio, Runtime};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::{sched_getaffinity, set_no_new_privs};

fn refusal(cpu: Option<usize>) -> String {
    let message = Glommio::run(cpu, || async {}).unwrap_err().to_string();
    assert_eq!(message.lines().count(), 1, "{message}");
    message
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
fn blocked_io_uring_gives_one_line_with_the_remedy() {
    for call in [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register] {
        for errno in [libc::EPERM, libc::ENOSYS] {
            let blocked = thread::spawn(move || {
                forbid(call, errno);
                refusal(None)
            });
            let message = blocked.join().unwrap();
            assert!(message.contains("seccomp profile"), "call {call}, error {errno}: {message}");
        }
    }
}

#[test]
fn a_low_memlock_limit_gives_one_line_with_the_remedy() {
    // A hard limit cannot be raised again, so it is lowered in a process that runs this test alone.
    const ALONE: &str = "QUOLL_TEST_RUNS_ALONE";
    if env::var_os(ALONE).is_none() {
        let this_test = thread::current().name().unwrap().to_owned();
        let run = Command::new(env::current_exe().unwrap()).args(["--exact", &this_test]).env(ALONE, "").output();
        let report = String::from_utf8(run.unwrap().stdout).unwrap();
        return assert!(report.contains("1 passed"), "{report}");
    }
    setrlimit(Resource::Memlock, Rlimit { current: Some(64 << 10), maximum: Some(64 << 10) }).unwrap();
    let message = refusal(None);
    assert!(message.contains("64 KiB") && message.contains("ulimit -l"), "{message}");
}

#[test]
fn a_cpu_that_is_not_allowed_gives_one_line_with_the_remedy() {
    assert!(refusal(Some(1 << 20)).contains("quoll.cpus"));
    let started = Glommio::run(None, || Glommio::start_shard("misplaced".into(), Some(1 << 20), pending));
    assert!(started.unwrap().unwrap_err().to_string().contains("quoll.cpus"));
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
        Glommio::start_shard("other".into(), cpu, main).await.unwrap();
        cpus.await.unwrap()
    };
    let (first, last) = (allowed[0], allowed[allowed.len() - 1]);
    let test = async || {
        assert_eq!(own_cpus(), [first]);
        assert_eq!(cpus_of_new_shard(Some(last)).await, [last]);
        assert_eq!(cpus_of_new_shard(None).await, allowed);
    };
    Glommio::run(Some(first), test).unwrap();
    assert_eq!(own_cpus(), allowed);
}

#[test]
#[should_panic(expected = "a broken invariant")]
fn a_panic_in_any_task_ends_the_shard() {
    let main = async || {
        Glommio::spawn(async { panic!("a broken invariant") });
        pending::<()>().await;
    };
    Glommio::run(None, main).unwrap();
}
