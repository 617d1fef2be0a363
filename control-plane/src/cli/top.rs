//! `redan top`.

use clap::Args;

#[derive(Args)]
pub struct Top {}

impl Top {
    pub async fn run(self) -> anyhow::Result<()> {
        Ok(())
    }
}
