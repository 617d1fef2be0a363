//! `redan top`: reads snapshots, and draws what changed between them.

mod history;
mod panels;
mod screen;
#[cfg(test)]
mod tests;
mod text;

use std::io;
use std::time::Duration;

use anyhow::Context;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, sleep};

use crate::admin::snapshot::Snapshot;
use history::History;
use screen::{Palette, Screen};

/// How many events are listed at most.
pub const LATEST_EVENTS: usize = 10;

/// Nodes of `redan serve` report every 2 s, and a rate takes two reports.
const SECOND_REPORT: Duration = Duration::from_secs(5);

pub trait Source: AsyncFn() -> anyhow::Result<Snapshot> {}

impl<F: AsyncFn() -> anyhow::Result<Snapshot>> Source for F {}

/// The figures of one interval, as text.
pub async fn once(read: impl Source, interval: Duration) -> anyhow::Result<String> {
    let (mut history, deadline) = (History::default(), Instant::now() + SECOND_REPORT);
    let first = read().await?;
    let reports = first.nodes.iter().any(|node| node.traffic.is_some());
    history.record(Ok(first));
    while reports && history.rate().is_none() && Instant::now() < deadline {
        sleep(interval).await;
        history.record(Ok(read().await?));
    }
    Ok(text::report(&history))
}

/// Takes over the terminal until the user quits or a signal comes.
pub async fn watch(address: String, read: impl Source, interval: Duration) -> anyhow::Result<()> {
    let screen = Screen {
        address,
        palette: match anstream::AutoStream::choice(&io::stdout()) {
            anstream::ColorChoice::Never => Palette::Monochrome,
            _ => Palette::Colour,
        },
        live: History::default(),
        paused: None,
    };
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let (readings, inbox) = mpsc::channel(1);
    let mut terminal = ratatui::try_init().context("cannot take over the terminal")?;
    // Reading is apart from drawing, so that keys work while the port is slow to answer.
    let outcome = tokio::select! {
        outcome = attend(&mut terminal, screen, inbox) => outcome,
        () = poll(read, interval, readings) => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        _ = hangup.recv() => Ok(()),
    };
    let restored = terminal.show_cursor().and(ratatui::try_restore());
    Ok(outcome.and(restored)?)
}

type Reading = Result<Snapshot, String>;

async fn poll(read: impl Source, interval: Duration, readings: mpsc::Sender<Reading>) {
    let mut ticks = tokio::time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !readings.is_closed() {
        ticks.tick().await;
        let reading = read().await.map_err(|error| format!("{error:#}"));
        readings.send(reading).await.ok();
    }
}

async fn attend(
    terminal: &mut DefaultTerminal,
    mut screen: Screen,
    mut readings: mpsc::Receiver<Reading>,
) -> io::Result<()> {
    let (sender, mut events) = mpsc::channel(1);
    // Not a task of the runtime, which would wait for the next key before it ends.
    std::thread::spawn(move || while sender.blocking_send(event::read()).is_ok() {});
    loop {
        terminal.draw(|frame| screen.draw(frame))?;
        tokio::select! {
            Some(reading) = readings.recv() => screen.live.record(reading),
            Some(event) = events.recv() => match event? {
                Event::Key(key) if is_quit(key) => return Ok(()),
                Event::Key(key) => screen.press(key.code),
                _ => {}
            },
        }
    }
}

fn is_quit(key: KeyEvent) -> bool {
    match key.code {
        KeyCode::Char('c') => key.modifiers.contains(KeyModifiers::CONTROL),
        code => matches!(code, KeyCode::Char('q' | 'Q')),
    }
}

impl Screen {
    fn press(&mut self, key: KeyCode) {
        match key {
            KeyCode::Char('p' | 'P') if self.paused.is_some() => self.paused = None,
            KeyCode::Char('p' | 'P') => self.paused = Some(self.live.clone()),
            KeyCode::Char('r' | 'R') => {
                self.live.reset();
                self.paused = None;
            }
            _ => {}
        }
    }
}
