//! Brings the spellings that people type into the one form that argh reads.

use argh::{ArgsInfo, CommandInfoWithArgs, FlagInfoKind, FromArgs, Optionality};

use crate::error::{Error, Result};

/// Other names of flags, as (command, alias, flag): those that Paddle's training scripts take.
const ALIASES: [(&str, &str, &str); 5] = [
    ("train", "--train-data-path", "--train-data"),
    ("train", "--test-data-path", "--test-data"),
    ("train", "--num-passes", "--passes"),
    ("train", "--model-output-dir", "--out"),
    ("train", "--cpu-count", "--threads"),
];

pub(super) enum Parsed<A> {
    Args(A),
    Help(String),
}

/// One flag as it was given: its own name, and its value unless it is a switch.
pub(super) type Flag = (&'static str, Option<String>);

/// A command line, sorted out.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Line {
    pub flags: Vec<Flag>,
    pub positionals: Vec<String>,
}

pub(super) fn parse<A: FromArgs + ArgsInfo>(command: &str, words: &[String]) -> Result<Parsed<A>> {
    let line = sort_out(command, &A::get_args_info(), words)?;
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
        Ok(args) => Ok(Parsed::Args(args)),
        Err(exit) if exit.status.is_ok() => Ok(Parsed::Help(exit.output)),
        Err(exit) => Err(misuse(command, &exit.output.trim_end().replace("\n    ", " "))),
    }
}

pub(super) fn sort_out(command: &str, info: &CommandInfoWithArgs, words: &[String]) -> Result<Line> {
    let mut line = Line::default();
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
            let Some(flag) = info.flags.iter().find(|flag| flag.long == name) else {
                let hint = hint(&name, info.flags.iter().map(|flag| flag.long));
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
            let takes_more = flag.optionality == Optionality::Repeating && info.positionals.is_empty();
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

    fn read<A: FromArgs + ArgsInfo>(line: &str) -> Result<A, String> {
        match parse("train", &line.split(' ').map(String::from).collect::<Vec<_>>()) {
            Ok(Parsed::Args(args)) => Ok(args),
            Ok(Parsed::Help(text)) => Err(text),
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
