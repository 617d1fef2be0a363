//! Logs refusals. Anyone who can reach a port can cause them, so their number is limited.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redan_config::ports::Port;
use redan_config::text::printable;

const WINDOW: Duration = Duration::from_secs(60);
const LINES_PER_WINDOW: usize = 20;
const MAX_CAUSE_CHARS: usize = 400;

pub fn log(port: Port, from: Option<SocketAddr>, cause: &str) {
    static WINDOWS: [Mutex<Window>; 2] = [const { Mutex::new(Window::new()) }; 2];
    let cause: String = printable(cause).chars().take(MAX_CAUSE_CHARS).collect();
    let ip = from.map(|address| address.ip());
    let room = WINDOWS[port as usize]
        .lock()
        .admit(ip, &cause, Instant::now());
    let Some(room) = room else { return };
    let who = ip.map_or("a client".to_owned(), |ip| ip.to_string());
    tracing::warn!("the {port} port refused {who}: {cause}");
    if room == 0 {
        tracing::warn!("further refusals on the {port} port are not logged for up to a minute");
    }
}

struct Window {
    start: Option<Instant>,
    logged: BTreeSet<(Option<IpAddr>, String)>,
}

impl Window {
    const fn new() -> Self {
        Self {
            start: None,
            logged: BTreeSet::new(),
        }
    }

    /// If this refusal gets a line, how many more there is room for. A client that retries gets
    /// one, and leaves the rest to others.
    fn admit(&mut self, from: Option<IpAddr>, cause: &str, now: Instant) -> Option<usize> {
        if self.start.is_none_or(|start| now >= start + WINDOW) {
            self.start = Some(now);
            self.logged.clear();
        }
        let room = LINES_PER_WINDOW.checked_sub(self.logged.len() + 1)?;
        self.logged.insert((from, cause.to_owned())).then_some(room)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_and_floods_are_dropped_until_the_next_window() {
        let (mut window, now) = (Window::new(), Instant::now());
        let mut admit = |n: u8, at| window.admit(Some([127, 0, 0, n].into()), "why", at);
        assert_eq!((0..100).filter_map(|_| admit(1, now)).count(), 1);
        let others = (2..100).filter_map(|n| admit(n, now)).count();
        assert_eq!(others, LINES_PER_WINDOW - 1);
        assert!(admit(1, now + WINDOW).is_some());
    }
}
