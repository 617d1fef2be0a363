//! `redan completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use redan_offline::terminal::emit;

use super::Cli;

#[derive(Args)]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn print(self) -> anyhow::Result<()> {
        // `generate` panics when it cannot write, so it gets a buffer.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "redan", &mut script);
        emit(String::from_utf8(script)?.trim_end())
    }
}
