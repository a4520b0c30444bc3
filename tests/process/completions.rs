//! `quoll completions`.

use std::process::Command;

use crate::node::quoll;

fn completions(shell: &str) -> String {
    let output = quoll().args(["completions", shell]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn bash_completes_commands_and_options() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, completions("bash")).unwrap();
    let complete = r#". "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _quoll quoll "${@: -1}" "${@: -2:1}"
        echo "${COMPREPLY[*]}""#;
    for (typed, offered) in
        [("quoll doc", "doctor\n"), ("quoll tune --ap", "--apply\n"), ("quoll topic cr", "create\n")]
    {
        let output = Command::new("bash").args(["-c", complete]).arg(file.path()).args(typed.split(' ')).output();
        assert_eq!(String::from_utf8(output.unwrap().stdout).unwrap(), offered);
    }
}

#[test]
fn zsh_and_fish_get_their_own_and_other_shells_are_refused() {
    assert!(completions("zsh").starts_with("#compdef quoll\n"));
    assert!(completions("fish").lines().any(|line| line.starts_with("complete -c quoll") && line.contains("-l undo")));
    assert_eq!(quoll().args(["completions", "csh"]).output().unwrap().status.code(), Some(2));
}
