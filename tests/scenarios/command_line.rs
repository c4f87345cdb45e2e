//! What every command shares: help, the version, and how a mistake is answered.

use crate::support::Folder;

#[test]
fn the_version_and_the_help_go_to_stdout() {
    let folder = Folder::new();
    assert_eq!(folder.run("--version").ok().stdout, format!("sculler {}\n", env!("CARGO_PKG_VERSION")));
    assert!(folder.run("--help").ok().stdout.contains("Usage: sculler COMMAND"));
}

#[test]
fn a_missing_or_unknown_command_is_refused() {
    let folder = Folder::new();
    folder.run("").refused("Usage: sculler COMMAND");
    folder.run("fly").refused("`fly` is not a command");
}

#[test]
fn an_argument_cannot_drive_the_terminal() {
    let output = Folder::new().run("\x1b[2J").refused("\\u{1b}[2J");
    assert!(!output.stderr.contains('\x1b'));
}

#[cfg(unix)]
#[test]
fn an_argument_that_is_not_unicode_is_refused() {
    use std::os::unix::ffi::OsStrExt;
    Folder::new()
        .sculler("train --net")
        .arg(std::ffi::OsStr::from_bytes(b"caf\xe9"))
        .run()
        .refused("Unicode");
}
