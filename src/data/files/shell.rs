//! What the system's shell makes of a command line.

use std::process::{Command, ExitStatus};

/// Words that begin a compound command, which a `|` does not divide.
const KEYWORDS: [&str; 4] = ["!", "[[", "if", "for"];

/// The stages of `a | b | c`. Anything but such a plain pipeline is one stage.
pub(super) fn stages(line: &str) -> Vec<&str> {
    let Some(bars) = find_bars(line.trim_end().as_bytes()) else { return vec![line] };
    let starts = [0].into_iter().chain(bars.iter().map(|bar| bar + 1));
    let ends = bars.iter().copied().chain([line.len()]);
    let stages: Vec<_> = starts.zip(ends).map(|(start, end)| &line[start..end]).collect();
    let is_simple = |stage: &&str| stage.split_whitespace().next().is_some_and(|it| !KEYWORDS.contains(&it));
    if stages.iter().all(is_simple) { stages } else { vec![line] }
}

/// The places of `|` outside quotes and brackets. `None` for a list of commands, or where only the shell can tell.
fn find_bars(line: &[u8]) -> Option<Vec<usize>> {
    let (mut bars, mut quote, mut depth, mut at) = (Vec::new(), None, 0usize, 0);
    let is_sh = cfg!(unix);
    while let Some(&byte) = line.get(at) {
        let before = at.checked_sub(1).map(|before| line[before]);
        match (quote, byte) {
            (Some(open), _) if byte == open => quote = None,
            (None | Some(b'"'), b'\\') if is_sh => at += 1,
            (None, b'^') if !is_sh => at += 1,
            (None | Some(b'"'), b'`') if is_sh => return None,
            (Some(b'"'), b'(' | b'{') if is_sh && before == Some(b'$') => return None,
            (Some(_), _) => {}
            (None, b'"') => quote = Some(byte),
            (None, b'\'') if is_sh => quote = Some(byte),
            (None, b'(' | b'{') => depth += 1,
            (None, b')' | b'}') => depth = depth.checked_sub(1)?,
            (None, b'#' | b'\n') => return None,
            _ if depth > 0 => {}
            (None, b'&' | b'|') if matches!(before, Some(b'<' | b'>')) => {}
            (None, b';') if is_sh => return None,
            (None, b'&') => return None,
            (None, b'|') => bars.push(at),
            _ => {}
        }
        at += 1;
    }
    (quote.is_none() && depth == 0).then_some(bars)
}

/// Runs a stage so that a pipeline inside it fails when any of its own stages does.
#[cfg(unix)]
pub(super) fn command(stage: &str) -> Command {
    // Debian's sh lacks pipefail, but bash is always installed there. With xpg_echo its echo works as sh's does.
    const WITH_PIPEFAIL: &str = r#"if (set -o pipefail) 2>/dev/null; then exec /bin/sh -o pipefail -c "$0"
        else exec bash --posix -O xpg_echo -o pipefail -c "$0"; fi"#;
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").args(stage.contains('|').then_some(WITH_PIPEFAIL)).arg(stage);
    shell
}

#[cfg(windows)]
pub(super) fn command(stage: &str) -> Command {
    use std::os::windows::process::CommandExt;
    let mut shell = Command::new("cmd");
    // cmd has its own quoting: with /S it drops the outer quotes and takes the rest as typed.
    shell.raw_arg(format!("/D /S /C \"{stage}\""));
    shell
}

/// A pipeline inside a stage may end in `head`. SIGPIPE then ends what comes before, and sh reports 128 + 13.
pub(super) fn has_failed(stage: &str, status: ExitStatus) -> bool {
    !(status.success() || (cfg!(unix) && stage.contains('|') && status.code() == Some(141)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_pipeline_is_divided() {
        assert_eq!(stages(r#"a "x|y" 2>&1|(b | c) | d"#), [r#"a "x|y" 2>&1"#, "(b | c) ", " d"]);
        for whole in ["a || b", "a && b | c", "a | b & c", "a | b # c | d", "a | (b", "a |", "a | \"b"] {
            assert_eq!(stages(whole), [whole]);
        }
        if cfg!(unix) {
            assert_eq!(stages(r"awk -F'|' '{a;b}' | tr \| ,"), ["awk -F'|' '{a;b}' ", r" tr \| ,"]);
            assert_eq!(stages("{ a; b; } | c"), ["{ a; b; } ", " c"]);
            for whole in ["a; b | c", "! a | b", r#"a "$(b "|")" | c"#, "a `b | c`", "a\nb | c", "a >| b"] {
                assert_eq!(stages(whole), [whole]);
            }
        }
    }
}
