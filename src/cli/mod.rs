//! The command line: one file a command, which turns flags into a call and holds no logic of its own.

mod check;
mod eval;
mod export;
mod flags;
mod init;
mod inspect;
mod launch;
mod predict;
mod serve;
mod status;
mod synth;
mod terminal;
mod topk;
mod train;
mod values;

use std::process::{ExitCode, Termination};

use crate::error::{Error, ErrorKind, Result};
use crate::{math, os};
use terminal::print;

/// Every command, in the order of `--help`.
fn commands() -> Vec<Command> {
    vec![
        command("train", train::run),
        command("eval", eval::run),
        command("predict", predict::run),
        command("topk", topk::run),
        command("export", export::run),
        command("init", init::run),
        command("check", check::run),
        command("inspect", inspect::run),
        command("synth", synth::run),
        command("launch", launch::run),
        command("status", status::run),
        command("serve", serve::run),
    ]
}

type RunCommand = Box<dyn Fn(&[String]) -> Result<ExitCode>>;

struct Command {
    name: &'static str,
    description: &'static str,
    run: RunCommand,
}

/// A command's `Args` derive both `argh::FromArgs` and `argh::ArgsInfo`.
fn command<A: flags::FlagGroups + 'static, T: Termination + 'static>(
    name: &'static str,
    run: fn(A) -> Result<T>,
) -> Command {
    let run = move |words: &[String]| match flags::parse(name, words)? {
        flags::ParsedFlags::Args(args) => run(args).map(T::report),
        flags::ParsedFlags::Help(text) => print(text.trim_end()).map(Termination::report),
    };
    Command { name, description: A::infos()[0].description, run: Box::new(run) }
}

/// The whole of the `sculler` binary. It is not part of the library's API.
#[doc(hidden)]
pub fn run_command_line() -> ExitCode {
    os::init();
    terminal::start_logging();
    match math::select_kernel().and_then(|_| arguments()).and_then(|words| dispatch(&words)) {
        Ok(status) => status,
        Err(error) => {
            terminal::report(&error);
            ExitCode::from(if error.kind() == ErrorKind::Input { 2 } else { 1 })
        }
    }
}

fn arguments() -> Result<Vec<String>> {
    let refuse = |word| {
        Error::input(format!("the argument {word:?} is not valid Unicode; rename the file or retype it"))
    };
    std::env::args_os().skip(1).map(|word| word.into_string().map_err(refuse)).collect()
}

fn dispatch(words: &[String]) -> Result<ExitCode> {
    let commands = commands();
    let Some((first, rest)) = words.split_first() else {
        return Err(Error::input(format!("a command is needed\n\n{}", overview(&commands))));
    };
    match (first.as_str(), rest) {
        ("--version" | "-V", _) => {
            print(concat!("sculler ", env!("CARGO_PKG_VERSION"))).map(Termination::report)
        }
        ("--help" | "-h" | "help", []) => print(overview(&commands)).map(Termination::report),
        ("--help" | "-h" | "help", [name, ..]) => (find(&commands, name)?.run)(&["--help".into()]),
        (name, _) => (find(&commands, name)?.run)(rest),
    }
}

fn find<'a>(commands: &'a [Command], name: &str) -> Result<&'a Command> {
    commands.iter().find(|command| command.name == name).ok_or_else(|| {
        let hint = flags::hint(name, commands.iter().map(|command| command.name));
        Error::input(format!("`{name}` is not a command.{hint} `sculler --help` lists the commands"))
    })
}

fn overview(commands: &[Command]) -> String {
    let mut text = format!("{}.\n\nUsage: sculler COMMAND [FLAGS]\n\n", env!("CARGO_PKG_DESCRIPTION"));
    for Command { name, description, .. } in commands {
        text += &format!("  {name:<9}{}\n", description.lines().next().unwrap_or_default());
    }
    text + "\n`sculler COMMAND --help` lists a command's flags, and `sculler --version` prints the version."
}
