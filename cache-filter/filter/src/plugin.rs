//! What happens outside any request: a new configuration, the timer, messages and calls' responses.

use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;
use std::{iter, mem};

use redan_cache_core::{CacheStatus, Forward, Hit, LockRelease};
use redan_filter_api::{CallId, CallResponse, Context, Family, Level, Plugin, Runtime, StreamId};

use crate::calls::PendingCall;
use crate::settings::Settings;
use crate::worker::Worker;

/// How closely deadlines are kept.
const TICK: Duration = Duration::from_millis(250);

pub struct CachePlugin {
    pub settings: Arc<Settings>,
}

/// Why a stream is woken.
pub enum Wake {
    /// The lock that it waits for is free, or without a release, its time is up.
    LookAgain(Option<LockRelease>),
    /// With the response for its client, or with a request that goes to the origin after all.
    CallEnded(Result<Hit, Forward>),
    /// No chunk of its response has come for a whole tick.
    Stalled,
}

type Cx<'a> = Context<'a, CachePlugin>;

impl Plugin for CachePlugin {
    type Config = Settings;
    /// It is there once a plugin has started.
    type Worker = Option<Worker>;
    type Message = Wake;

    const METRICS: &[Family] = crate::metrics::FAMILIES;

    fn configure(host: &impl Runtime, json: &[u8]) -> Option<Settings> {
        (Settings::from_json(host, json).map_err(|error| refuse(host, &error.to_string()))).ok()
    }

    fn start(
        host: &impl Runtime,
        settings: Arc<Settings>,
        worker: &mut Option<Worker>,
    ) -> Option<Self> {
        if apply(host, &settings, worker).is_none() {
            refuse(host, "the host's shared data failed");
            return None;
        }
        host.set_timer(Some(TICK));
        Some(Self { settings })
    }

    fn makes_calls(&self) -> bool {
        self.settings.config.refresh_cluster.is_some()
    }

    fn on_timer(cx: &mut Cx<'_>, host: &impl Runtime) {
        let Some(worker) = cx.worker else { return };
        let now = host.now();
        worker.maintain_if_due(host, now);
        let is_newest = Arc::as_ptr(&cx.plugin.settings) == worker.newest.as_ptr();
        for (caller, forward) in worker.calls.take_deferred(is_newest, now) {
            worker.call_now(host, caller, forward);
        }
        let lost = worker.calls.lost(now);
        let has_stalled = |_: &StreamId, has_moved: &mut bool| !mem::take(has_moved);
        for (stream, _) in Vec::from_iter(worker.fills.extract_if(.., has_stalled)) {
            cx.wake(stream, Wake::Stalled);
        }
        Self::on_queue_ready(cx, host);
        wake_waiters(cx, .., now, None);
        for call in lost {
            end_call(cx, host, call, None);
        }
    }

    fn on_queue_ready(cx: &mut Cx<'_>, host: &impl Runtime) {
        let queue = cx.worker.as_ref().and_then(|worker| worker.queue);
        let messages = iter::from_fn(|| host.dequeue(queue?));
        for release in messages.filter_map(|message| LockRelease::decode(&message)) {
            let [first, last] = [0, u32::MAX].map(|id| (release.lock_id, StreamId(id)));
            wake_waiters(cx, first..=last, Duration::MAX, Some(release));
        }
    }

    fn on_call_response(
        cx: &mut Cx<'_>,
        host: &impl Runtime,
        call: CallId,
        response: &impl CallResponse,
    ) {
        end_call(cx, host, call, Some(response));
    }
}

fn refuse(host: &impl Runtime, cause: &str) {
    let cause = cause.replace(char::is_control, " ");
    host.log(
        Level::Error,
        &format!("invalid cache configuration: {cause}"),
    );
}

/// Applies a configuration's budget and purges.
fn apply(host: &impl Runtime, settings: &Arc<Settings>, worker: &mut Option<Worker>) -> Option<()> {
    let worker = match worker {
        Some(worker) => worker,
        None => worker.insert(Worker::open(host)?),
    };
    worker.set_budget(host, settings.config.max_memory_mb);
    if let Some(log) = &settings.config.purges {
        let rules = settings.routes.key_rules();
        let count = worker.with_cache(host, |cache| cache.catch_up(log, rules))?;
        worker.metrics.purges.add(host, count as i64);
    }
    worker.newest = Arc::downgrade(settings);
    worker.metrics.version.set(host, settings.version);
    Some(())
}

fn wake_waiters(
    cx: &mut Cx<'_>,
    among: impl RangeBounds<(u64, StreamId)>,
    due_by: Duration,
    release: Option<LockRelease>,
) {
    let Some(worker) = cx.worker else { return };
    let due = (worker.waiters).extract_if(among, |_, wake_at| *wake_at <= due_by);
    for ((_, stream), _) in Vec::from_iter(due) {
        cx.wake(stream, Wake::LookAgain(release));
    }
}

fn end_call(cx: &mut Cx<'_>, host: &impl Runtime, id: CallId, response: Option<&dyn CallResponse>) {
    let Some(worker) = cx.worker else { return };
    let Some(PendingCall {
        caller,
        forward,
        waiter,
        ..
    }) = worker.calls.take(id)
    else {
        return;
    };
    let now = host.now();
    let (outcome, anonymous) = caller.with_request(worker.calls.can_call(now), |request| {
        worker.with_cache(host, |cache| {
            let outcome = cache.on_call_response(forward, request, response, now);
            (outcome, cache.take_anonymous_fetch())
        })
    });
    // The response has arrived whole, and was not too large.
    if let Some(anonymous) = anonymous {
        worker.call_in_background(host, caller, anonymous.forward);
    }
    match (waiter, outcome) {
        (Some(stream), outcome) => cx.wake(stream, Wake::CallEnded(outcome)),
        (None, Err(forward)) => worker.abandon(host, forward),
        (None, Ok(unsent)) => match unsent.cache_status() {
            CacheStatus::StaleIfError(..) => {}
            status => worker.metrics.served(host, status),
        },
    }
}
