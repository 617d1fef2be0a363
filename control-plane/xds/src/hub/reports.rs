//! What streams tell the hub: who comes and goes, and what each node accepts or rejects.

use redan_config::text::printable;
use redan_translate::Feed;

use super::Hub;
use crate::registry::{Client, FeedStatus, Report};
use crate::subscription::Rejections;
use crate::{Progress, Refusal, Rejection};

const MAX_REJECTING_NODES: usize = 10_000;

impl Hub {
    /// Returns the stream's number.
    pub(crate) fn connect(&self, client: Client) -> u64 {
        self.state().registry.connect(client)
    }

    pub(crate) fn disconnect(&self, stream: u64) {
        self.state().registry.streams.remove(&stream);
        self.news.send_replace(());
    }

    pub(crate) fn rejections_of(&self, client: &Client) -> Rejections {
        let known = self.state().rejections.get(&client.place()).cloned();
        known.unwrap_or_default()
    }

    /// Replaces what is known of the filters with these names.
    pub(crate) fn note_rejections<'a>(
        &self,
        client: &Client,
        names: impl Iterator<Item = &'a str>,
        rejections: &Rejections,
    ) {
        let all = &mut self.state().rejections;
        let mut own = all.remove(&client.place()).unwrap_or_default();
        for name in names {
            own.remove(name);
            own.extend(rejections.get(name).map(|r| (name.to_owned(), r.clone())));
        }
        if !own.is_empty() {
            if all.len() >= MAX_REJECTING_NODES {
                all.pop_first();
            }
            all.insert(client.place(), own);
        }
    }

    pub(crate) fn refuse(&self, node: &str, reason: &str) {
        let refusal = Refusal {
            node: node.to_owned(),
            reason: printable(reason),
        };
        if self.state().registry.refuse(refusal) {
            tracing::warn!("node {node} gets nothing: {}", printable(reason));
        }
    }

    /// Takes one report for each feed that the stream now follows.
    pub(crate) fn report(&self, stream: u64, reports: Vec<Report<'_>>) {
        let state = &mut *self.state();
        let Some(stream) = state.registry.streams.get_mut(&stream) else {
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
            let status = stream.feeds.entry(feed.clone()).or_insert(FeedStatus {
                progress: Progress::Updating,
                accepted: None,
                trial: None,
            });
            status.trial = of.snapshot.trial.zip(waf);
            // The roll-out answers for that, on every replica.
            let is_trial_rejected = matches!(status.trial, Some((_, Progress::Rejected { .. })));
            let is_news = std::mem::replace(&mut status.progress, progress.clone()) != progress;
            let Some(history) = state.feeds.get_mut(feed) else {
                continue;
            };
            match progress {
                Progress::Updating => {}
                Progress::Accepted => {
                    status.accepted = Some((of.generation, of.snapshot.policies));
                    history.accept(of);
                }
                Progress::Rejected { kind, message } => {
                    let rejection = Rejection {
                        node: stream.client.id.clone(),
                        generation: of.generation,
                        service: kind.service().to_owned(),
                        message: printable(message.trim()),
                    };
                    if is_news {
                        tracing::error!("{rejection}");
                    }
                    // A node that never ran a filter from us may just lack the module's file.
                    let is_witness = *feed == Feed::Gateway || status.accepted.is_some();
                    if is_witness
                        && !is_trial_rejected
                        && let Some(good) = history.reject(of, kind, rejection)
                    {
                        tracing::warn!("serving generation {} again", good.generation);
                        history.served = good;
                        history.served.apply(feed, &state.overlays, 0);
                        withdrew = true;
                    }
                }
            }
        }
        if withdrew {
            self.served.send_replace(state.served());
        }
    }
}
