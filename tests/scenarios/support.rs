//! Runs the real binary in scratch folders, with a deadline on every wait.
//!
//! `SCULLER_TEST_RUNNER`, such as `qemu-aarch64`, is put before the binary's command line.

mod client;
mod cluster;
mod results;
mod rng;

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::Value;

pub use client::Client;
pub use cluster::{Cluster, all_ok};
pub use results::{largest_difference, number};
pub use rng::Rng;

/// Only a hang reaches this, even on a busy machine or under an emulator.
pub const DEADLINE: Duration = Duration::from_secs(180);

/// Variables of these families would give the binary a role that the test did not ask for.
const ROLE_VARIABLES: [&str; 14] = [
    "TF_CONFIG",
    "WORLD_SIZE",
    "RANK",
    "PET_",
    "DMLC_",
    "PADDLE_",
    "TRAINING_ROLE",
    "OMPI_",
    "PMI_",
    "MPI_",
    "SLURM_",
    "CPU_NUM",
    "SCULLER_TOKEN",
    "RUST_LOG",
];

/// A scratch folder, which is the working folder of the commands that it runs.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }

    #[track_caller]
    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// Copies a net of `examples/nets`, such as `ctr-dnn.net`, here under the same name.
    pub fn copy_net(&self, name: &str) {
        self.write(name, fs::read(repository().join("examples/nets").join(name)).unwrap());
    }

    /// Writes learnable rows of the layout `criteo`, `dense` or `pairs`.
    pub fn synth(&self, name: &str, layout: &str, rows: usize, seed: u64) {
        self.write(
            name,
            self.run(&format!("synth --layout {layout} --rows {rows} --seed {seed}")).ok().stdout,
        );
    }

    /// Prepares `sculler LINE`. The line is split at white space; `arg` adds a word that holds some.
    pub fn sculler(&self, line: &str) -> Invocation {
        let runner = env::var("SCULLER_TEST_RUNNER").unwrap_or_default();
        let mut words = runner.split_whitespace().chain([env!("CARGO_BIN_EXE_sculler")]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args(line.split_whitespace()).current_dir(self.0.path());
        for (name, _) in env::vars_os() {
            if ROLE_VARIABLES.iter().any(|family| name.to_string_lossy().starts_with(family)) {
                command.env_remove(name);
            }
        }
        Invocation { command, input: Vec::new() }
    }

    /// Runs `sculler LINE` to its end.
    #[track_caller]
    pub fn run(&self, line: &str) -> Output {
        self.sculler(line).run()
    }

    /// Starts `sculler LINE` in the background.
    pub fn start(&self, line: &str) -> Process {
        self.sculler(line).start()
    }
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A command that has not started yet.
pub struct Invocation {
    command: Command,
    input: Vec<u8>,
}

impl Invocation {
    pub fn arg(mut self, word: impl AsRef<OsStr>) -> Self {
        self.command.arg(word);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Sets the variables of a line such as `A=1 B=2`.
    pub fn envs(mut self, line: &str) -> Self {
        self.command.envs(line.split_whitespace().map(|pair| pair.split_once('=').unwrap()));
        self
    }

    /// What `run` feeds to standard input.
    pub fn stdin(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    #[track_caller]
    pub fn run(mut self) -> Output {
        let input = std::mem::take(&mut self.input);
        let mut process = self.start();
        let mut stdin = process.take_stdin();
        // The command may rightly exit before it has read everything.
        thread::spawn(move || stdin.write_all(&input));
        process.wait()
    }

    /// Standard input stays open until the process is waited for.
    pub fn start(mut self) -> Process {
        let command = self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let stdout = Capture::new(child.stdout.take().unwrap());
        let stderr = Capture::new(child.stderr.take().unwrap());
        let words: Vec<_> = command.get_args().map(OsStr::to_string_lossy).collect();
        Process { line: words.join(" "), child, stdout, stderr }
    }
}

/// Everything that has come out of a pipe so far.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn new(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = bytes.clone();
        let reader = thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                sink.lock().unwrap().extend_from_slice(&buffer[..count]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}

/// A running command, which is killed when dropped.
pub struct Process {
    line: String,
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Process {
    #[cfg(unix)]
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn take_stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        self.stderr.text()
    }

    #[cfg(target_os = "linux")]
    pub fn resident_bytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let kib = status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap();
        kib.parse::<u64>().unwrap() << 10
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for a whole line of standard error that holds `text`, and returns the first such line.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        let find = || {
            let log = self.log();
            let mut lines = log.split_inclusive('\n');
            lines
                .find(|line| line.ends_with('\n') && line.contains(text))
                .map(|line| line.trim_end().to_owned())
        };
        eventually(|| self.stderr.reader.is_finished() || find().is_some());
        match find() {
            Some(line) => line,
            None => panic!("`sculler {}` never logged {text:?}:\n{}", self.line, self.log()),
        }
    }

    /// Ends it as `kill -9` does.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Sends a signal, such as `libc::SIGTERM`.
    #[cfg(unix)]
    pub fn signal(&self, signal: i32) {
        send_signal(self.id(), signal);
    }

    /// Waits for its end, and for that of any child that holds its output open.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        drop(self.child.stdin.take());
        let ended = eventually(|| {
            self.stdout.reader.is_finished() && self.stderr.reader.is_finished() && !self.is_running()
        });
        let (line, stdout, stderr) = (self.line.clone(), self.stdout.text(), self.log());
        assert!(ended, "`sculler {line}` hangs:\n{stderr}");
        assert!(!stderr.contains("panicked at"), "`sculler {line}` panicked:\n{stderr}");
        Output { line, code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("---- the log of `sculler {}`\n{}", self.line, self.log());
        }
    }
}

#[cfg(unix)]
pub fn send_signal(id: u32, signal: i32) {
    // SAFETY: `kill` takes no pointer.
    assert_eq!(unsafe { libc::kill(id as i32, signal) }, 0, "cannot signal process {id}");
}

/// What a command left behind.
#[derive(Debug)]
pub struct Output {
    line: String,
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Demands exit status 0.
    #[track_caller]
    pub fn ok(self) -> Self {
        self.ended(0, "")
    }

    /// Demands exit status 2, for a wrong flag, net or input, with `text` on standard error.
    #[track_caller]
    pub fn refused(self, text: &str) -> Self {
        self.ended(2, text)
    }

    /// Demands exit status 1, with `text` on standard error.
    #[track_caller]
    pub fn failed(self, text: &str) -> Self {
        self.ended(1, text)
    }

    /// Demands `text` on standard error.
    #[track_caller]
    pub fn logged(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "`sculler {}` did not log {text:?}:\n{}", self.line, self.stderr);
        self
    }

    /// The last line of standard output.
    #[track_caller]
    pub fn json(&self) -> Value {
        let last = self.stdout.lines().last().unwrap_or_default();
        serde_json::from_str(last)
            .unwrap_or_else(|error| panic!("{last:?} is not JSON: {error}\n{}", self.stderr))
    }

    #[track_caller]
    fn ended(self, code: i32, text: &str) -> Self {
        assert_eq!(self.code, Some(code), "the exit status of `sculler {}`:\n{}", self.line, self.stderr);
        self.logged(text)
    }
}

/// Whether the condition came to hold before the deadline.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > DEADLINE {
            return false;
        }
        thread::sleep((start.elapsed() / 16).clamp(Duration::from_millis(1), Duration::from_millis(25)));
    }
    true
}

/// A loopback port that no other test gets, in this process or another.
///
/// It lies below the range that systems hand to outgoing connections. The claim on it is a UDP socket
/// of the same number, which is held until this process ends.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let claim = |_| {
        let turn = TRIED.fetch_add(1, Ordering::Relaxed);
        let port = (20_000 + (std::process::id() % 120 * 100 + turn) % 12_000) as u16;
        std::mem::forget(UdpSocket::bind(("127.0.0.1", port)).ok()?);
        TcpListener::bind(("127.0.0.1", port)).ok().map(|_| port)
    };
    (0..12_000).find_map(claim).expect("no free port")
}

/// `127.0.0.1:PORT`, with a free port.
pub fn free_endpoint() -> String {
    format!("127.0.0.1:{}", free_port())
}
