//! A new password. It is never an argument, which other users of the machine and the shell's history would see.

use std::io::{self, BufRead, IsTerminal, Read};

use anyhow::{Context, Result, ensure};

use crate::output::escape;

const MAX_LINE_BYTES: u64 = 64 << 10;

pub(super) fn read(user: &str) -> Result<String> {
    if !io::stdin().is_terminal() {
        return first_line().context("cannot read a password from standard input");
    }
    let ask = |prompt: &str| rpassword::prompt_password(prompt).context("cannot read a password from the terminal");
    let password = ask(&format!("New password for \"{}\": ", escape(user.as_bytes())))?;
    ensure!(!password.is_empty(), "the password is empty");
    ensure!(password == ask("The same again: ")?, "the two passwords differ");
    Ok(password)
}

fn first_line() -> Result<String> {
    let mut line = Vec::new();
    io::stdin().lock().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line)?;
    ensure!(line.len() as u64 <= MAX_LINE_BYTES, "its first line is longer than {MAX_LINE_BYTES} bytes");
    let line = str::from_utf8(&line).ok().filter(|line| !line.contains('\0')).context("it is not UTF-8 text")?;
    let password = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    ensure!(!password.is_empty(), "its first line is empty");
    Ok(password.to_owned())
}
