//! The cache's own requests, with which it refreshes stored responses.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use proxy_wasm::hostcalls::dispatch_http_call;
use redan_cache_core::{Answer, Call, Fields, Forward, Source};
use redan_filter_support::{HeaderMap, Level, answer_body, log, now};

use crate::asked::Asked;
use crate::exchange::Handle;
use crate::{metrics, worker};

/// Envoy buffers each answer whole. Further refreshes go in line.
const MAX_CALLS: usize = 256;
/// How long refreshes go in line after Envoy refused a call.
const RETRY_AFTER: Duration = Duration::from_secs(60);
/// Envoy ends a call at its timeout, unless the root context that made it is gone by then.
const MARGIN: Duration = Duration::from_secs(1);

thread_local! {
    static CALLS: RefCell<BTreeMap<u32, Pending>> = RefCell::default();
    static BACKLOG: RefCell<Vec<(Rc<Asked>, Forward, Call)>> = RefCell::default();
    static REFUSED_UNTIL: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

struct Pending {
    asked: Rc<Asked>,
    forward: Forward,
    deadline: Duration,
    /// The request that waits for the answer.
    client: Option<Handle>,
}

pub fn are_possible(now: Duration) -> bool {
    now >= REFUSED_UNTIL.get() && CALLS.with_borrow(BTreeMap::len) < MAX_CALLS
}

/// Refreshes for a paused request, and returns the call's token.
pub fn start(asked: &Rc<Asked>, forward: Forward, client: Handle) -> Result<u32, Forward> {
    match prepare(asked, &forward) {
        Some(call) => dispatch(asked.clone(), forward, &call, Some(client)),
        None => Err(forward),
    }
}

/// Refreshes for a request that is being answered. The SDK would drop the answer to a call made
/// now, so the root context makes it.
pub fn start_later(asked: &Rc<Asked>, forward: Forward) {
    if let Some(call) = prepare(asked, &forward) {
        BACKLOG.with_borrow_mut(|backlog| backlog.push((asked.clone(), forward, call)));
        worker::queue().map(|queue| queue.send(b"refresh"));
    }
}

pub fn start_backlog() {
    for (asked, forward, call) in BACKLOG.take() {
        if let Err(forward) = dispatch(asked, forward, &call, None) {
            abandon(forward);
        }
    }
}

fn prepare(asked: &Asked, forward: &Forward) -> Option<Call> {
    // The answer may come to the root context, which knows nothing of the request.
    asked.is_authenticated();
    let address = asked.client_address();
    asked.with_cache(|_, request, _| forward.call(request, address.as_bytes()))
}

fn dispatch(
    asked: Rc<Asked>,
    forward: Forward,
    call: &Call,
    client: Option<Handle>,
) -> Result<u32, Forward> {
    // Only the SDK's own function tells it where the answer belongs, and that takes text.
    let text = |bytes| str::from_utf8(bytes).ok();
    let headers = (call.headers.iter()).map(|(name, value)| Some((text(name)?, text(value)?)));
    let (Some(headers), Some(cluster), Ok(now)) =
        (headers.collect(), &asked.settings.refresh_cluster, now())
    else {
        return Err(forward);
    };
    if !are_possible(now) {
        return Err(forward);
    }
    let Ok(token) = dispatch_http_call(cluster, headers, None, Vec::new(), call.timeout) else {
        REFUSED_UNTIL.set(now + RETRY_AFTER);
        let message = format!("Envoy has no cluster {cluster:?}, so the cache refreshes in line");
        log(Level::Warn, message);
        return Err(forward);
    };
    let pending = Pending {
        asked,
        forward,
        deadline: now + call.timeout + MARGIN,
        client,
    };
    CALLS.with_borrow_mut(|calls| calls.insert(token, pending));
    Ok(token)
}

pub fn answered(token: u32, header_count: usize, length: usize) {
    let Some(Pending {
        asked,
        forward,
        client,
        ..
    }) = CALLS.with_borrow_mut(|calls| calls.remove(&token))
    else {
        return;
    };
    let headers = (header_count > 0).then(|| HeaderMap::Answer.read().ok());
    let headers = headers.flatten().unwrap_or_default();
    let answer = Answer {
        headers: Fields(&headers.to_vec()),
        length,
        read_body: || answer_body(length).ok(),
    };
    let outcome =
        asked.with_cache(|cache, request, now| cache.on_answer(forward, request, answer, now));
    // The answer has arrived whole, and was not too large.
    if let Some(Some(due)) = worker::with_cache(|cache, _| cache.take_anonymous_fetch()) {
        start_later(&asked, due.forward);
    }
    match (client, outcome) {
        (Some(client), outcome) => client.conclude(outcome),
        (None, Some(Err(forward))) => abandon(forward),
        (None, Some(Ok(unsent))) if !matches!(unsent.source(), Source::Rescued(..)) => {
            metrics::served(unsent.source());
        }
        (None, _) => {}
    }
}

/// For a request that has ended.
pub fn cancel(token: u32) {
    if let Some(pending) = CALLS.with_borrow_mut(|calls| calls.remove(&token)) {
        abandon(pending.forward);
    }
}

pub fn expire(now: Duration) {
    let overdue = |(&token, pending): (&u32, &Pending)| (pending.deadline <= now).then_some(token);
    let lost: Vec<_> = CALLS.with_borrow(|calls| calls.iter().filter_map(overdue).collect());
    for token in lost {
        answered(token, 0, 0);
    }
}

fn abandon(forward: Forward) {
    worker::with_cache(|cache, now| cache.abandon(forward, now));
}
