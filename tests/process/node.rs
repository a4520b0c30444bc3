//! Nodes in temporary folders and on free loopback ports, which can be killed and started again.

use std::fs::{self, File};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit, setrlimit};
use rustix::thread::set_no_new_privs;
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

/// Only ends a test that would hang.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Bound without listening, so that a node can use it and the kernel gives it to nobody else, even between restarts.
pub(crate) struct Port(Socket);

impl Port {
    pub(crate) fn reserve() -> Self {
        Self::reserve_on(Ipv4Addr::LOCALHOST.into())
    }

    pub(crate) fn reserve_on(host: IpAddr) -> Self {
        Self::at((host, 0).into()).unwrap()
    }

    /// `None` if any other socket has it.
    pub(crate) fn at(address: SocketAddr) -> Option<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None).unwrap();
        socket.bind(&address.into()).ok()?;
        socket.set_reuse_address(true).unwrap();
        Some(Self(socket))
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap().as_socket().unwrap()
    }
}

/// What the tests run on: `QUOLL_TEST_RUNTIME`, or else io_uring.
pub(crate) fn backend() -> &'static str {
    match env::var("QUOLL_TEST_RUNTIME").as_deref() {
        Ok("epoll") => "epoll",
        Ok("io_uring") | Err(env::VarError::NotPresent) => "io_uring",
        other => panic!("QUOLL_TEST_RUNTIME must be io_uring or epoll, not {other:?}"),
    }
}

/// The binary, without any `KAFKA_*` variables that the tests' own shell may have.
pub(crate) fn quoll() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_quoll"));
    command.env_clear().stdin(Stdio::null());
    if backend() == "epoll" {
        // Nodes take the setting. The other commands have none, and fall back.
        filter_io_uring(command.env("KAFKA_QUOLL_RUNTIME", "epoll"), REFUSE);
    }
    command
}

/// As the default profile of a container does.
pub(crate) const REFUSE: u32 = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;

/// Answers each io_uring call of the process and its children with a seccomp `action`.
pub(crate) fn filter_io_uring(command: &mut Command, action: u32) {
    let install = move || {
        let step = |code: u32, jt, k| libc::sock_filter { code: code as u16, jt, jf: 0, k };
        let mut filter = [
            step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
            step(libc::BPF_JMP | libc::BPF_JEQ, 3, libc::SYS_io_uring_setup as u32),
            step(libc::BPF_JMP | libc::BPF_JEQ, 2, libc::SYS_io_uring_enter as u32),
            step(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_io_uring_register as u32),
            step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
            step(libc::BPF_RET, 0, action),
        ];
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        set_no_new_privs(true)?;
        // SAFETY: `program` and the filter that it points to outlive the call, which copies them.
        let result = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(install) };
}

pub(crate) fn limit(command: &mut Command, resource: Resource, most: u64) {
    let lower = move || Ok(setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })?);
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(lower) };
}

pub(crate) struct Node {
    home: TempDir,
    port: Port,
    overrides: Vec<String>,
    process: Option<Child>,
}

impl Node {
    /// Not started yet. It has two unpinned shards, however many cores there are.
    pub(crate) fn new() -> Self {
        Self::under(Path::new(env!("CARGO_TARGET_TMPDIR")))
    }

    pub(crate) fn on(host: IpAddr) -> Self {
        let mut node = Self::new();
        node.port = Port::reserve_on(host);
        node.set("listeners", format!("PLAINTEXT://{}", node.address()));
        node
    }

    pub(crate) fn under(parent: &Path) -> Self {
        let home = tempfile::tempdir_in(parent).unwrap();
        let mut node = Self { home, port: Port::reserve(), overrides: Vec::new(), process: None };
        node.set("listeners", format!("PLAINTEXT://{}", node.address()));
        node.set("log.dirs", node.data().display()).set("quoll.cpus", "any").set("quoll.shards", 2);
        node
    }

    pub(crate) fn started() -> Self {
        let mut node = Self::new();
        node.start();
        node
    }

    /// Holds from the next start on.
    pub(crate) fn set(&mut self, key: &str, value: impl std::fmt::Display) -> &mut Self {
        self.unset(key).overrides.push(format!("{key}={value}"));
        self
    }

    pub(crate) fn unset(&mut self, key: &str) -> &mut Self {
        let prefix = format!("{key}=");
        self.overrides.retain(|setting| !setting.starts_with(&prefix));
        self
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.path("data")
    }

    /// Standard error since the last start.
    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap_or_default()).into_owned()
    }

    pub(crate) fn start(&mut self) {
        self.start_with(|_| {});
    }

    /// Returns once the node says that it is ready.
    pub(crate) fn start_with(&mut self, adjust: impl FnOnce(&mut Command)) {
        self.spawn(adjust);
        self.await_ready();
    }

    pub(crate) fn await_ready(&mut self) {
        self.await_log("is ready\n");
    }

    pub(crate) fn await_log(&mut self, phrase: &str) {
        wait_for(&format!("the node to log {phrase:?}"), || {
            assert_eq!(self.process().try_wait().unwrap(), None, "the node has ended");
            self.log().contains(phrase).then_some(())
        });
    }

    pub(crate) fn spawn(&mut self, adjust: impl FnOnce(&mut Command)) {
        assert!(self.process.is_none(), "the node is running already");
        let mut command = quoll();
        command.arg("start").args(self.overrides.iter().flat_map(|setting| ["--override", setting]));
        adjust(command.current_dir(&self.home).stderr(File::create(self.path("log")).unwrap()));
        self.process = Some(command.spawn().unwrap());
    }

    pub(crate) fn stop(&mut self, signal: Signal) -> ExitStatus {
        assert_eq!(self.process().try_wait().unwrap(), None, "the node has ended by itself");
        kill_process(Pid::from_child(self.process()), signal).unwrap();
        self.wait()
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        let status = wait_for("the node to end", || self.process().try_wait().unwrap());
        self.process = None;
        status
    }

    /// Of the running process.
    pub(crate) fn limit_open_files(&mut self, most: Option<u64>) {
        let maximum = getrlimit(Resource::Nofile).maximum;
        let pid = Pid::from_child(self.process());
        prlimit(Some(pid), Resource::Nofile, Rlimit { current: most.or(maximum), maximum }).unwrap();
    }

    pub(crate) fn open_sockets(&mut self) -> usize {
        let files = fs::read_dir(format!("/proc/{}/fd", self.process().id())).unwrap();
        let targets = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
        targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
    }

    fn process(&mut self) -> &mut Child {
        self.process.as_mut().expect("the node was started")
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).ok();
        }
        if thread::panicking() {
            eprintln!("The log of the node on {}:\n{}", self.address(), self.log());
        }
    }
}
