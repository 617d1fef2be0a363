//! Standard output and standard error of a long-running process.
//!
//! Whoever reads them may stop, and a full pipe would then block the task that logs. So a thread
//! writes for all, and lines that it has no room for are dropped.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

/// Bytes that may wait for a slow reader.
const BACKLOG: usize = 16 << 20;
const FLUSH: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct LogWriter {
    lines: Sender<Vec<u8>>,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    waiting_bytes: AtomicUsize,
    dropped_lines: AtomicU64,
}

impl LogWriter {
    pub fn new(mut stream: impl Write + Send + 'static) -> Self {
        let (lines, queue) = channel::<Vec<u8>>();
        let counts = Arc::<Counts>::default();
        let own = counts.clone();
        thread::spawn(move || {
            for line in queue {
                if stream.write_all(&line).is_err() {
                    own.dropped_lines.fetch_add(1, Relaxed);
                }
                own.waiting_bytes.fetch_sub(line.len(), Relaxed);
            }
        });
        Self { lines, counts }
    }

    pub fn send(&self, line: Vec<u8>) {
        if self.counts.waiting_bytes.load(Relaxed) > BACKLOG {
            self.counts.dropped_lines.fetch_add(1, Relaxed);
        } else {
            self.counts.waiting_bytes.fetch_add(line.len(), Relaxed);
            _ = self.lines.send(line);
        }
    }

    pub fn dropped(&self) -> u64 {
        self.counts.dropped_lines.load(Relaxed)
    }

    pub fn is_blocked(&self) -> bool {
        self.counts.waiting_bytes.load(Relaxed) > 0
    }

    /// Gives the reader a moment to take what waits.
    pub fn drain(&self) {
        let deadline = Instant::now() + FLUSH;
        while self.is_blocked() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Each write is one line.
impl Write for LogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.send(line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
