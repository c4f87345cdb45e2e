//! Copies files to hosts and runs `train` there, with the system's ssh and scp.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader};
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use log::info;

use super::hosts::Host;
use super::process::LOGGED_IN;
use crate::error::{Error, Result};
use crate::os;

/// Nothing may prompt, and a dead connection must be noticed.
const SSH_OPTIONS: [&str; 3] = ["BatchMode=yes", "ConnectTimeout=20", "ServerAliveInterval=15"];
const FORWARDED_VARIABLES: [&str; 2] = ["RUST_LOG", "SCULLER_KERNEL"];
const HOSTS_AT_ONCE: usize = 8;
/// The exit status of ssh itself.
const SSH_FAILED: i32 = 255;

pub(crate) struct Remote {
    pub hosts: PathBuf,
    pub ssh_config: Option<PathBuf>,
    /// The binary for the hosts, when it is not this one.
    pub binary: Option<PathBuf>,
    pub workdir: Option<String>,
    /// How long a host may allow no login before its processes move.
    pub move_after: Duration,
}

/// The files that every host needs.
pub(super) struct Uploads {
    binary: Upload,
    net: Option<Upload>,
}

/// A file, and its place under a host's login folder. The place is named after the content, so a
/// copy never disturbs a running job, and hosts may share their home.
struct Upload {
    source: PathBuf,
    folder: String,
    target: String,
}

impl Upload {
    fn new(source: &Path, name: &str) -> Result<Self> {
        let refuse = |error| Error::input(format!("cannot read {}: {error}", source.display()));
        let folder = format!(".sculler/{}", hex(&digest(source).map_err(refuse)?[..8]));
        // scp would take a relative path with a colon for a host.
        let source = path::absolute(source).map_err(refuse)?;
        Ok(Self { source, target: format!("{folder}/{name}"), folder })
    }
}

fn digest(path: &Path) -> io::Result<[u8; 32]> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("only an ordinary file can be copied to the hosts"));
    }
    let (mut file, mut hash) = (BufReader::new(fs::File::open(path)?), hmac_sha256::Hash::new());
    while let bytes @ [_, ..] = file.fill_buf()? {
        let count = bytes.len();
        hash.update(bytes);
        file.consume(count);
    }
    Ok(hash.finalize())
}

impl Remote {
    pub(super) fn copy_to<'a>(
        &self,
        hosts: impl Iterator<Item = &'a Host>,
        binary: &Path,
        net: Option<&Path>,
    ) -> Result<Uploads> {
        let uploads = Uploads {
            binary: Upload::new(binary, "sculler")?,
            net: net.map(|net| Upload::new(net, "job.net")).transpose()?,
        };
        for group in distinct(hosts).chunks(HOSTS_AT_ONCE) {
            let prepare = |host: &Host| self.prepare(host, &uploads).map_err(|error| error.at(&host.login));
            side_by_side(group, prepare).into_iter().flatten().collect::<Result<()>>()?;
        }
        Ok(uploads)
    }

    pub(super) fn out_of_reach<'a>(&self, hosts: impl Iterator<Item = &'a Host>) -> Vec<&'a Host> {
        let fails = |host: &Host| {
            let output = self.ssh(host, "true").stdin(Stdio::null()).output();
            output.is_ok_and(|output| output.status.code() == Some(SSH_FAILED))
        };
        let hosts = distinct(hosts);
        let failed = hosts.chunks(HOSTS_AT_ONCE).flat_map(|group| side_by_side(group, fails));
        hosts.iter().zip(failed).filter(|(_, failed)| *failed == Some(true)).map(|(host, _)| *host).collect()
    }

    pub(super) fn prepare(&self, host: &Host, uploads: &Uploads) -> Result<()> {
        for Upload { source, folder, target } in [&uploads.binary].into_iter().chain(&uploads.net) {
            let probe = format!("mkdir -p {folder} && if test -f {target}; then echo present; fi");
            if !run_to_end(self.ssh(host, &probe), "log in without a prompt and make a folder")?
                .ends_with("present")
            {
                let random = os::random_bytes::<8>().map_err(|error| Error::failure(error.to_string()))?;
                let temporary = format!("{target}.{}", hex(&random));
                let login = match host.name() {
                    name if name.contains(':') => host.login.replace(name, &format!("[{name}]")),
                    _ => host.login.clone(),
                };
                let mut scp = self.client("scp");
                scp.arg("-q").arg(source).arg(format!("{login}:{temporary}"));
                run_to_end(scp, &format!("copy {}", source.display()))?;
                let install = format!("chmod 700 {temporary} && mv {temporary} {target}");
                run_to_end(self.ssh(host, &install), "put the copy in place")?;
            }
        }
        let check = format!("{} --version && {} && pwd", uploads.binary.target, self.enter_workdir());
        let purpose = "run the binary (--binary names one for that system) or enter the folder";
        let printed = run_to_end(self.ssh(host, &check), purpose)?;
        info!("{} is ready, and works in {}", host.login, printed.lines().last().unwrap_or_default());
        Ok(())
    }

    /// The command that runs `sculler train ARGS` on the host.
    pub(super) fn train(&self, host: &Host, uploads: &Uploads, args: &[String]) -> Command {
        let mut script =
            format!("echo {LOGGED_IN} >&2 && login=$PWD && {} && exec env", self.enter_workdir());
        for name in FORWARDED_VARIABLES {
            script.extend(env::var(name).map(|value| format!(" {name}={}", quote(&value))));
        }
        script += &format!(" \"$login\"/{} train", uploads.binary.target);
        script.extend(args.iter().map(|word| format!(" {}", quote_flag(word))));
        script.extend(uploads.net.iter().map(|net| format!(" --net \"$login\"/{}", net.target)));
        self.ssh(host, &script)
    }

    /// As under mpirun, a host works in the folder that `launch` is in, or else in its login folder.
    fn enter_workdir(&self) -> String {
        match (&self.workdir, env::current_dir()) {
            (Some(folder), _) => format!("mkdir -p -- {0} && cd -- {0}", quote_path(folder)),
            (None, Ok(here)) => {
                format!("{{ cd -- {} 2>/dev/null || true; }}", quote(&here.to_string_lossy()))
            }
            (None, Err(_)) => "true".into(),
        }
    }

    fn ssh(&self, host: &Host, script: &str) -> Command {
        let mut ssh = self.client("ssh");
        // A terminal would echo the token, and hide the end of input.
        ssh.args(["-T", &host.login, script]);
        ssh
    }

    fn client(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        if let Some(config) = &self.ssh_config {
            command.arg("-F").arg(config);
        }
        command.args(SSH_OPTIONS.iter().flat_map(|option| ["-o", option]));
        command
    }
}

fn distinct<'a>(hosts: impl Iterator<Item = &'a Host>) -> Vec<&'a Host> {
    hosts.map(|host| (&host.login, host)).collect::<BTreeMap<_, _>>().into_values().collect()
}

fn side_by_side<T: Send>(hosts: &[&Host], work: impl Fn(&Host) -> T + Sync) -> Vec<Option<T>> {
    thread::scope(|scope| {
        let threads: Vec<_> = hosts.iter().map(|host| scope.spawn(|| work(host))).collect();
        threads.into_iter().map(|thread| thread.join().ok()).collect()
    })
}

/// Runs a command to its end, and returns its output.
fn run_to_end(mut command: Command, purpose: &str) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output();
    let output = output
        .map_err(|error| Error::failure(format!("cannot run {program}, which --hosts needs: {error}")))?;
    if !output.status.success() {
        let (status, why) = (output.status, String::from_utf8_lossy(&output.stderr).replace('\r', ""));
        return Err(Error::failure(format!("{program} could not {purpose} ({status}): {}", why.trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The word as a POSIX shell reads it back, whatever it holds.
fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// Like `quote`, but a leading `~` or `~USER` is that home on the host.
fn quote_path(path: &str) -> String {
    let (first, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    let is_name = |user: &str| user.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    match first.strip_prefix('~') {
        // A shell expands `~` only at the start of a word.
        Some(user) if is_name(user) => format!("\"$(printf %s {first})\"{}", quote(rest)),
        _ => quote(path),
    }
}

/// Quotes `--flag=VALUE`, where the value may be a path, or `NAME=PATH`.
fn quote_flag(word: &str) -> String {
    let Some(at) = word.find("=~") else { return quote(word) };
    let (head, value) = word.split_at(at + 1);
    // A command is for a shell of its own, and a lone `~` may be a column's name or a cell's text.
    let is_path = !head.starts_with("--pipe-command=") && (value.contains('/') || head == "--out=");
    if is_path { quote(head) + &quote_path(value) } else { quote(word) }
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_a_quoted_word_back() {
        for word in
            ["", "a b", "it's", "$(echo x) `echo y` $HOME", "*;&|<>\\\"", "two\nlines", "数据/{id}", "~"]
        {
            let output =
                Command::new("sh").arg("-c").arg(format!("printf %s {}", quote(word))).output().unwrap();
            assert_eq!(output.stdout, word.as_bytes());
        }
    }

    #[test]
    fn a_leading_tilde_in_a_path_is_the_hosts_home_and_the_rest_stays_text() {
        for (word, expected) in [
            ("--out=~", "--out=/my home"),
            ("--train-data=~/$(a) b/*", "--train-data=/my home/$(a) b/*"),
            ("--join=item=~/items.csv", "--join=item=/my home/items.csv"),
            ("--out=~no-such-user/a", "--out=~no-such-user/a"),
            ("--out=~$(a)/b", "--out=~$(a)/b"),
            ("--out=a/~/b", "--out=a/~/b"),
            ("--label=~", "--label=~"),
            ("--pipe-command=~/bin/cut", "--pipe-command=~/bin/cut"),
        ] {
            let script = format!("printf '%s|' {}", quote_flag(word));
            let output = Command::new("sh").args(["-c", &script]).env("HOME", "/my home").output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), format!("{expected}|"));
        }
    }
}
