//! Has every core work on a stream of recordings, and hands the results over in order.

use std::fs::File;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::{mem, thread};

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use redan_config::text::printable;
use serde::Serialize;

use super::{Piece, Place, Record, file};

/// Three batches are in memory at most: one is cut, one waits and one is worked on.
const BATCH_PIECES: usize = 4096;
const BATCH_BYTES: usize = 8 << 20;
const SHOWN: usize = 10;

type Batch = Vec<(Place, Piece)>;

/// What could not be read. The first few are shown.
#[derive(Default, Serialize)]
pub struct Unreadable {
    pub count: u64,
    /// Files that broke off, with any number of requests unread.
    pub cut_files: u64,
    pub first: Vec<Fault>,
}

#[derive(Serialize)]
pub struct Fault {
    pub place: String,
    pub cause: String,
    pub start: String,
}

/// One for each core.
pub fn workers<W>(make: impl Fn() -> anyhow::Result<W>) -> anyhow::Result<Vec<W>> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    (0..cores).map(|_| make()).collect()
}

/// `work` runs on one thread for each of `workers`, and `take` on this one. The path `-` is
/// standard input.
pub fn for_each<W: Send, T: Send>(
    paths: &[PathBuf],
    workers: &mut [W],
    work: impl Fn(&mut W, Record) -> T + Sync,
    mut take: impl FnMut(&Place, T),
) -> anyhow::Result<Unreadable> {
    let size = paths
        .iter()
        .map(|path| size_of(path))
        .sum::<anyhow::Result<u64>>()?;
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let progress = ProgressBar::new(size).with_style(style);
    let mut unreadable = Unreadable::default();
    let (queue, batches) = mpsc::sync_channel(1);
    thread::scope(|scope| {
        let reader = scope.spawn(|| read(paths, &progress, queue));
        for batch in batches {
            for (index, result) in in_parallel(&batch, workers, &work) {
                let (place, piece) = &batch[index];
                match result {
                    Ok(result) => take(place, result),
                    Err(cause) => unreadable.add(place, piece, cause),
                }
            }
        }
        progress.finish_and_clear();
        reader.join().expect("the reader does not panic")
    })?;
    Ok(unreadable)
}

/// Without opening it, since a pipe can be opened only once.
fn size_of(path: &Path) -> anyhow::Result<u64> {
    if path == Path::new("-") {
        return Ok(0);
    }
    let facts = path.metadata().with_context(|| cannot_read(path))?;
    ensure!(
        !facts.is_dir(),
        "{}: it is a folder; name the files in it",
        cannot_read(path)
    );
    Ok(facts.len())
}

fn open(path: &Path) -> anyhow::Result<Box<dyn Read>> {
    Ok(match path == Path::new("-") {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path).with_context(|| cannot_read(path))?),
    })
}

fn cannot_read(path: &Path) -> String {
    printable(&format!("cannot read {}", path.display()))
}

fn read(
    paths: &[PathBuf],
    progress: &ProgressBar,
    queue: mpsc::SyncSender<Batch>,
) -> anyhow::Result<()> {
    let (mut batch, mut bytes) = (Batch::new(), 0);
    let mut emit = |place, piece: Piece| {
        bytes += piece.size();
        batch.push((place, piece));
        if batch.len() == BATCH_PIECES || bytes >= BATCH_BYTES {
            bytes = 0;
            if queue.send(mem::take(&mut batch)).is_err() {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    };
    for path in paths {
        let input = progress.wrap_read(open(path)?);
        file::cut(&path.to_string_lossy(), input, &mut emit);
    }
    queue.send(batch).ok();
    Ok(())
}

fn in_parallel<W: Send, T: Send>(
    batch: &Batch,
    workers: &mut [W],
    work: &(impl Fn(&mut W, Record) -> T + Sync),
) -> Vec<(usize, Result<T, String>)> {
    let next = AtomicUsize::new(0);
    let share = |worker: &mut W| {
        let mut results = Vec::new();
        while let index = next.fetch_add(1, Relaxed)
            && let Some((_, piece)) = batch.get(index)
        {
            results.push((index, piece.parse().map(|record| work(worker, record))));
        }
        results
    };
    let mut results: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (workers.iter_mut())
            .map(|worker| scope.spawn(|| share(worker)))
            .collect();
        let shares = threads.into_iter().map(|thread| thread.join());
        shares
            .flat_map(|share| share.expect("a worker does not panic"))
            .collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results
}

impl Unreadable {
    fn add(&mut self, place: &Place, piece: &Piece, cause: String) {
        self.count += 1;
        let is_cut = matches!(piece, Piece::Damage(_, start) if start.is_empty());
        self.cut_files += u64::from(is_cut);
        if self.first.len() < SHOWN || is_cut {
            let (place, cause) = (place.to_string(), printable(&cause));
            self.first.push(Fault {
                place,
                cause,
                start: piece.excerpt(),
            });
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        let shown = self.first.iter().map(
            |Fault {
                 place,
                 cause,
                 start,
             }| match start.is_empty() {
                true => format!("{place}: {cause}"),
                false => format!("{place}: {cause}: {start}"),
            },
        );
        let more = self.count - self.first.len() as u64;
        shown.chain((more > 0).then(|| format!("and {more} more")))
    }
}
