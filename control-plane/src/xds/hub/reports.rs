//! What streams tell the hub: who comes and goes, and what each node accepts or rejects.

use super::Hub;
use crate::config::printable;
use crate::stats::Stats;
use crate::xds::roster::{Caller, Reporter, Standing};
use crate::xds::subscription::Rejections;
use crate::xds::{Feed, Progress, Publication, Refusal, Rejection, Topic};

const MAX_REJECTING_NODES: usize = 10_000;

/// What a stream's node has made of one publication.
pub(in crate::xds) struct Report<'a> {
    pub feed: &'a Feed,
    pub of: &'a Publication,
    /// Nothing if the stream has only filters of the overlay.
    pub progress: Option<Progress>,
    /// With the WAF alone.
    pub waf: Option<Progress>,
    /// The topics that the node follows through this feed, and whether it has each as published.
    pub topics: Vec<(Topic, bool)>,
}

impl Hub {
    /// Returns the stream's number.
    pub(in crate::xds) fn connect(&self, caller: Caller) -> u64 {
        self.state().roster.connect(caller)
    }

    pub(in crate::xds) fn disconnect(&self, stream: u64) {
        self.state().roster.disconnect(stream);
        self.news.send_replace(());
    }

    pub(in crate::xds) fn rejections_of(&self, caller: &Caller) -> Rejections {
        let known = self.state().rejections.get(&caller.place()).cloned();
        known.unwrap_or_default()
    }

    /// Replaces what is known of the filters with these names.
    pub(in crate::xds) fn note_rejections<'a>(
        &self,
        caller: &Caller,
        names: impl Iterator<Item = &'a str>,
        rejections: &Rejections,
    ) {
        let all = &mut self.state().rejections;
        let mut own = all.remove(&caller.place()).unwrap_or_default();
        for name in names {
            own.remove(name);
            own.extend(rejections.get(name).map(|r| (name.to_owned(), r.clone())));
        }
        if !own.is_empty() {
            if all.len() >= MAX_REJECTING_NODES {
                all.pop_first();
            }
            all.insert(caller.place(), own);
        }
    }

    pub(in crate::xds) fn refuse(&self, node: &str, reason: &str) {
        let refusal = Refusal {
            node: node.to_owned(),
            reason: printable(reason),
        };
        if self.state().roster.refuse(refusal) {
            tracing::warn!("node {node} gets nothing: {}", printable(reason));
        }
    }

    /// Takes one report for each feed that the stream now follows.
    pub(in crate::xds) fn report(&self, stream: u64, reports: Vec<Report<'_>>) {
        let state = &mut *self.state();
        let Some(stream) = state.roster.streams.get_mut(&stream) else {
            return;
        };
        (stream.feeds).retain(|feed, _| {
            reports
                .iter()
                .any(|r| r.feed == feed && r.progress.is_some())
        });
        if stream.note_topics(&reports) {
            self.news.send_replace(());
        }
        let mut withdrew = false;
        for Report {
            feed,
            of,
            progress,
            waf,
            ..
        } in reports
        {
            let Some(progress) = progress else { continue };
            let standing = stream.feeds.entry(feed.clone()).or_insert(Standing {
                progress: Progress::Updating,
                accepted: None,
                trial: None,
            });
            standing.trial = of.snapshot.trial.zip(waf);
            // The roll-out answers for that, on every replica.
            let is_trial_rejected = matches!(standing.trial, Some((_, Progress::Rejected { .. })));
            let is_news = std::mem::replace(&mut standing.progress, progress.clone()) != progress;
            let Some(history) = state.feeds.get_mut(feed) else {
                continue;
            };
            match progress {
                Progress::Updating => {}
                Progress::Accepted => {
                    standing.accepted = Some((of.generation, of.snapshot.policies));
                    history.accept(of);
                }
                Progress::Rejected { kind, message } => {
                    let rejection = Rejection {
                        node: stream.caller.id.clone(),
                        generation: of.generation,
                        service: kind.service().to_owned(),
                        message: printable(message.trim()),
                    };
                    if is_news {
                        tracing::error!("{rejection}");
                    }
                    // A node that never ran a filter from us may just lack the module's file.
                    let is_witness = *feed == Feed::Gateway || standing.accepted.is_some();
                    if is_witness
                        && !is_trial_rejected
                        && let Some(good) = history.reject(of, kind, rejection)
                    {
                        tracing::warn!("serving generation {} again", good.generation);
                        history.served = Publication::new(
                            feed,
                            good.generation,
                            good.configured,
                            &state.overlay,
                        );
                        withdrew = true;
                    }
                }
            }
        }
        if withdrew {
            self.served.send_replace(state.served());
        }
    }

    pub(in crate::xds) fn record_stats(&self, node: Reporter, stats: Stats) {
        self.state().roster.record_stats(&node, stats);
    }
}
