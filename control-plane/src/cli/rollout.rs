//! `redan rollout` and `redan rollback`.

use clap::{Args, ValueEnum};
use redan_config::text::{self, counted, number, printable};
use redan_fleet::clock::{self, date, roughly};
use redan_fleet::rollout::{Command, Stage};

use super::Output;
use super::change::Target;
use super::instance::Instance;
use crate::admin::rollout::{Compared, Status};

/// `history` shows the rest.
const RECENT_EVENTS: usize = 8;

#[derive(Args)]
pub struct Rollout {
    #[arg(value_enum, default_value_t = Action::Status)]
    action: Action,
    #[command(flatten)]
    instance: Instance,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Action {
    /// Show what is live, and what is on trial
    Status,
    /// Show what was live when
    History,
    /// Try the file's policy from the first stage, also after a rollback
    Start,
    /// Go to the next stage now
    Advance,
    /// Make the policy on trial live now, without further checks
    Finish,
    /// Stay in this stage; it can still roll back
    Pause,
    /// Go on after a pause
    Resume,
}

#[derive(Args)]
pub struct Rollback {
    /// Make this release live [default: end the roll-out, or without one, the release before]
    #[arg(long, value_name = "RELEASE")]
    to: Option<String>,
    #[command(flatten)]
    instance: Instance,
    #[command(flatten)]
    output: Output,
}

impl Rollout {
    pub async fn run(self) -> anyhow::Result<()> {
        let command = match self.action {
            Action::Status | Action::History => None,
            Action::Start => Some(Command::Start),
            Action::Advance => Some(Command::Advance),
            Action::Finish => Some(Command::Finish),
            Action::Pause => Some(Command::Pause),
            Action::Resume => Some(Command::Resume),
        };
        let status = ask(&self.instance, command).await?;
        let text = match self.action {
            Action::History => history(&status, usize::MAX),
            _ => overview(&status),
        };
        self.output.print(&status, &text)
    }
}

impl Rollback {
    pub async fn run(self) -> anyhow::Result<()> {
        let status = ask(&self.instance, Some(Command::Rollback { to: self.to })).await?;
        self.output.print(&status, &overview(&status))
    }
}

async fn ask(instance: &Instance, command: Option<Command>) -> anyhow::Result<Status> {
    let target = Target::find(instance, "use").await?;
    match command {
        Some(command) => target.post("/rollout", &command, "change", 0).await,
        None => target.get("/rollout").await,
    }
}

fn overview(status: &Status) -> String {
    let (true, Some(live)) = (status.enabled, &status.live) else {
        return "The file has no [rollout], so every change is live at once.".to_owned();
    };
    let mut lines = vec![format!("Live: release {live}.")];
    if let Some(trial) = &status.trial {
        let role = if trial.stage == Stage::Shadow {
            "in shadow"
        } else {
            "enforced"
        };
        lines.push(format!(
            "On trial: release {}, {role} on {} of {} for {}.",
            trial.release,
            trial.nodes_on_trial,
            counted(trial.nodes, "node"),
            roughly(clock::now().saturating_sub(trial.since)),
        ));
        lines.push(format!("Compared: {}.", comparison(&trial.compared)));
        let stage = trial.stage.name();
        lines.extend(
            trial
                .waits_for
                .iter()
                .map(|what| format!("The {stage} stage waits for {what}.")),
        );
    }
    let on_trial = status.trial.as_ref().map(|trial| &trial.release);
    if let Some(file) = status
        .file
        .as_ref()
        .filter(|file| *file != live && Some(*file) != on_trial)
    {
        lines.push(format!(
            "The file has release {file}. `redan rollout start` tries it."
        ));
    }
    let lines = Vec::from_iter(lines.iter().map(|line| printable(line)));
    format!("{}\n\n{}", lines.join("\n"), history(status, RECENT_EVENTS))
}

fn comparison(compared: &Compared) -> String {
    format!(
        "{}, {} newly blocked, {} no longer blocked",
        counted(compared.requests, "request"),
        number(compared.blocked_by_new_only),
        number(compared.blocked_by_old_only),
    )
}

fn history(status: &Status, most: usize) -> String {
    let mut rows = vec![["TIME", "RELEASE", "BECAME", "CAUSE"].map(str::to_owned)];
    let skipped = status.history.len().saturating_sub(most);
    rows.extend(status.history[skipped..].iter().map(|event| {
        let compared = event
            .compared
            .as_ref()
            .filter(|compared| compared.requests > 0);
        let compared = compared.map(|compared| format!(" ({})", comparison(compared)));
        let cause = format!("{}{}", event.cause, compared.unwrap_or_default());
        [&date(event.at), &event.release, &event.became, &cause].map(|cell| printable(cell))
    }));
    text::table(&rows)
}
