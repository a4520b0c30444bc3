//! `quoll completions`: prints what a shell needs to complete commands and options.

use anyhow::Result;
use clap::CommandFactory;

use crate::output::show;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    shell: Shell,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let shell = match arguments.shell {
        Shell::Bash => clap_complete::Shell::Bash,
        Shell::Zsh => clap_complete::Shell::Zsh,
        Shell::Fish => clap_complete::Shell::Fish,
    };
    // The generator would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Command::command(), "quoll", &mut script);
    show(&String::from_utf8(script)?)
}
