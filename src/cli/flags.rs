//! Brings the spellings that people type into the one form that argh reads.

use argh::{ArgsInfo, CommandInfoWithArgs, EarlyExit, FlagInfo, FlagInfoKind, FromArgs, Optionality};

use crate::error::{Error, Result};

/// Other names of flags, as (command, alias, flag): those that Paddle's training scripts take.
const ALIASES: [(&str, &str, &str); 5] = [
    ("train", "--train-data-path", "--train-data"),
    ("train", "--test-data-path", "--test-data"),
    ("train", "--num-passes", "--passes"),
    ("train", "--model-output-dir", "--out"),
    ("train", "--cpu-count", "--threads"),
];

pub(super) enum ParsedFlags<A> {
    Args(A),
    Help(String),
}

/// One flag as it was given: its own name, and its value unless it is a switch.
pub(super) type Flag = (&'static str, Option<String>);

/// A command line, sorted out.
#[derive(Debug, Default, PartialEq)]
pub(super) struct SortedWords {
    pub flags: Vec<Flag>,
    pub positionals: Vec<String>,
}

/// Two groups of flags as one command, which argh cannot derive. `A` has the description and any positionals.
pub(super) struct And<A, B>(pub A, pub B);

/// One group of flags, or several.
pub(super) trait FlagGroups: FromArgs {
    fn infos() -> Vec<CommandInfoWithArgs>;

    fn flags() -> impl Iterator<Item = &'static FlagInfo<'static>> {
        Self::infos().into_iter().flat_map(|info| info.flags)
    }
}

impl<A: FromArgs + ArgsInfo> FlagGroups for A {
    fn infos() -> Vec<CommandInfoWithArgs> {
        vec![A::get_args_info()]
    }
}

impl<A: FlagGroups, B: FlagGroups> FlagGroups for And<A, B> {
    fn infos() -> Vec<CommandInfoWithArgs> {
        A::infos().into_iter().chain(B::infos()).collect()
    }
}

impl<A: FlagGroups, B: FlagGroups> FromArgs for And<A, B> {
    /// Takes the plain words that `parse` makes.
    fn from_args(command: &[&str], words: &[&str]) -> Result<Self, EarlyExit> {
        let (mut own, mut rest) = ([Vec::new(), Vec::new()], words);
        while let Some(flag) = Self::flags().find(|flag| rest.first() == Some(&flag.long)) {
            let group = usize::from(A::flags().all(|other| other.long != flag.long));
            let length = if flag.kind == FlagInfoKind::Switch { 1 } else { 2 };
            own[group].extend(rest.split_off(..length).unwrap_or_default());
        }
        own[0].extend(rest);
        match A::from_args(command, &own[0]) {
            Err(help) if help.status.is_ok() => {
                let more = B::from_args(command, &["--help"]).err().map(|more| more.output);
                Err(EarlyExit { output: join_help(help.output, &more.unwrap_or_default()), ..help })
            }
            first => Ok(Self(first?, B::from_args(command, &own[1])?)),
        }
    }
}

/// Adds the flags of one help text to another's usage line and list.
fn join_help(mut help: String, more: &str) -> String {
    let usage = more.lines().next().and_then(|line| Some(&line[line.find(" [")?..]));
    let list = more.split_once("Options:").and_then(|(_, list)| list.split("\n  --help").next());
    for (before, part) in [("\n  --help", list), (if help.contains(" [--]") { " [--]" } else { "\n" }, usage)]
    {
        help.insert_str(help.find(before).unwrap_or(0), part.unwrap_or_default());
    }
    help
}

pub(super) fn parse<A: FlagGroups>(command: &str, words: &[String]) -> Result<ParsedFlags<A>> {
    let line = sort_out::<A>(command, words)?;
    let mut plain = Vec::new();
    if line.flags.iter().any(|(name, _)| *name == "--help") {
        plain.push("--help");
    } else {
        for (name, value) in &line.flags {
            plain.push(*name);
            plain.extend(value.as_deref());
        }
        // After `--`, argh takes a lone `-` for a value.
        plain.push("--");
        plain.extend(line.positionals.iter().map(String::as_str));
    }
    match A::from_args(&["sculler", command], &plain) {
        Ok(args) => Ok(ParsedFlags::Args(args)),
        Err(exit) if exit.status.is_ok() => Ok(ParsedFlags::Help(exit.output)),
        Err(exit) => Err(misuse(command, &exit.output.trim_end().replace("\n    ", " "))),
    }
}

pub(super) fn sort_out<A: FlagGroups>(command: &str, words: &[String]) -> Result<SortedWords> {
    let mut line = SortedWords::default();
    let mut words = words.iter();
    // The shell turns `--data part-*` into several words, which all belong to the flag.
    let mut repeating = None;
    while let Some(word) = words.next() {
        if word == "--" {
            line.positionals.extend(words.by_ref().cloned());
        } else if word == "-" || !word.starts_with('-') {
            match repeating {
                Some(name) => line.flags.push((name, Some(word.clone()))),
                None => line.positionals.push(word.clone()),
            }
        } else {
            let (typed, attached) = word.split_once('=').map_or((word.as_str(), None), |(a, b)| (a, Some(b)));
            let name = own_name(command, typed);
            let Some(flag) = A::flags().find(|flag| flag.long == name) else {
                let hint = hint(&name, A::flags().map(|flag| flag.long));
                return Err(misuse(command, &format!("`{typed}` is not a flag of `{command}`.{hint}")));
            };
            let value = match (&flag.kind, attached) {
                (FlagInfoKind::Switch, None) => None,
                (FlagInfoKind::Switch, Some(_)) => {
                    return Err(misuse(command, &format!("`{typed}` takes no value")));
                }
                (_, Some(value)) => Some(value.to_owned()),
                (_, None) => match words.next().filter(|next| !next.starts_with("--")) {
                    None => return Err(misuse(command, &format!("`{typed}` needs a value"))),
                    value => value.cloned(),
                },
            };
            let takes_more =
                flag.optionality == Optionality::Repeating && A::infos()[0].positionals.is_empty();
            repeating = takes_more.then_some(flag.long);
            line.flags.push((flag.long, value));
        }
    }
    Ok(line)
}

fn own_name(command: &str, typed: &str) -> String {
    let name = if typed == "-h" { "--help".into() } else { typed.replace('_', "-") };
    ALIASES
        .iter()
        .find(|(of, alias, _)| *of == command && *alias == name)
        .map_or(name, |found| found.2.into())
}

fn misuse(command: &str, what: &str) -> Error {
    Error::input(format!("{what}\n`sculler {command} --help` lists the flags"))
}

/// A sentence that offers the nearest of `names`, or nothing when none is near.
pub(super) fn hint<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> String {
    let typed = typed.trim_start_matches('-').to_lowercase();
    let score = |name: &str| {
        let name = name.trim_start_matches('-');
        let abbreviates = typed.len() >= 3 && (name.starts_with(&typed) || typed.starts_with(name));
        edit_distance(&typed, name).min(if abbreviates { 2 } else { usize::MAX })
    };
    let nearest = names.min_by_key(|name| score(name)).filter(|name| score(name) <= 2);
    nearest.map(|name| format!(" Did you mean `{name}`?")).unwrap_or_default()
}

fn edit_distance(a: &str, b: &str) -> usize {
    let mut row: Vec<usize> = (0..=b.len()).collect();
    for (i, x) in a.bytes().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], i + 1);
        for (j, y) in b.bytes().enumerate() {
            let cost = (diagonal + usize::from(x != y)).min(row[j] + 1).min(row[j + 1] + 1);
            diagonal = std::mem::replace(&mut row[j + 1], cost);
        }
    }
    row[b.len()]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::InputOptions;

    /// A command with each kind of flag.
    #[derive(FromArgs, ArgsInfo, Debug, PartialEq)]
    struct Flags {
        /// repeats
        #[argh(option)]
        train_data: Vec<String>,
        /// a number
        #[argh(option)]
        batch_size: Option<i32>,
        /// a switch
        #[argh(switch)]
        json: bool,
    }

    /// A command with a positional argument.
    #[derive(FromArgs, ArgsInfo, Debug, PartialEq)]
    struct Positional {
        #[argh(positional)]
        data: String,
        /// a switch
        #[argh(switch)]
        json: bool,
    }

    fn read<A: FlagGroups>(line: &str) -> Result<A, String> {
        match parse("train", &line.split(' ').map(String::from).collect::<Vec<_>>()) {
            Ok(ParsedFlags::Args(args)) => Ok(args),
            Ok(ParsedFlags::Help(text)) => Err(text),
            Err(error) => Err(error.to_string()),
        }
    }

    #[test]
    fn spellings_are_alike() {
        for line in [
            "--train-data a_b=c --train-data - --batch-size -3",
            "--train_data=a_b=c --train_data=- --batch_size=-3",
            "--batch_size -3 --train_data_path a_b=c -",
        ] {
            let train_data = vec!["a_b=c".into(), "-".into()];
            assert_eq!(read(line), Ok(Flags { train_data, batch_size: Some(-3), json: false }), "{line}");
        }
    }

    #[test]
    fn joined_groups_each_get_their_own_flags() {
        let read = read::<And<Positional, InputOptions>>;
        let And(first, second) = read("--max_bad_rows 3 - --json --pipe-command=--json").unwrap();
        assert_eq!(first, Positional { data: "-".into(), json: true });
        assert_eq!((second.max_bad_rows, second.pipe_command.as_deref()), (3, Some("--json")));
        let help = read("--help").err().unwrap();
        assert_eq!(["--json", "--max-bad-rows", "--help"].map(|flag| help.matches(flag).count()), [2, 2, 1]);
    }

    #[test]
    fn a_lone_dash_is_a_positional_value() {
        assert_eq!(read("- --json"), Ok(Positional { data: "-".into(), json: true }));
    }

    #[test]
    fn mistakes_are_named() {
        for (line, expected) in [
            ("--batch_sise 3", "Did you mean `--batch-size`?"),
            ("--batch 3", "Did you mean `--batch-size`?"),
            ("-json", "Did you mean `--json`?"),
            ("--json=1", "`--json` takes no value"),
            ("--train-data --json", "`--train-data` needs a value"),
            ("--batch-size many", "'many'"),
            ("--json stray", "stray"),
            ("--batch-size many -h --json", "Usage: sculler train"),
        ] {
            let message = read::<Flags>(line).unwrap_err();
            assert!(message.contains(expected), "{line}: {message}");
        }
        assert!(!read::<Flags>("--colour").unwrap_err().contains("Did you mean"));
    }
}
