//! The cache's own requests, with which it refreshes stored responses.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::Duration;

use redan_cache_core::{Forward, Request};
use redan_filter_api::{Attribute, CallId, Level, Runtime, Stream, StreamId};

use crate::head::RequestHead;
use crate::settings::Settings;

/// Envoy buffers each response whole. Further refreshes go in line.
const MAX_CALLS: usize = 256;
/// How long refreshes go in line after Envoy refused a call.
const RETRY_AFTER: Duration = Duration::from_secs(60);
/// Envoy ends a call at its timeout, unless the plugin that made it is gone by then.
const MARGIN: Duration = Duration::from_secs(1);

/// The request on whose behalf a call is made. The response comes outside any stream, so this
/// holds all that only a stream can tell.
pub struct Caller {
    head: Rc<RequestHead>,
    is_authenticated: bool,
    /// Without its port.
    address: String,
}

impl Caller {
    pub fn new(stream: &impl Stream, head: &Rc<RequestHead>) -> Self {
        let address = stream.address(Attribute::SourceAddress);
        Self {
            head: head.clone(),
            is_authenticated: head.is_authenticated(stream),
            address: address.map_or_else(String::new, |peer| peer.ip().to_string()),
        }
    }

    pub fn has_settings(&self, settings: &Weak<Settings>) -> bool {
        Arc::as_ptr(&self.head.settings) == settings.as_ptr()
    }

    pub fn with_request<T>(&self, can_call: bool, action: impl FnOnce(&Request<'_>) -> T) -> T {
        (self.head).with_request(can_call, &|| self.is_authenticated, action)
    }
}

pub struct PendingCall {
    pub caller: Caller,
    pub forward: Forward,
    /// The stream that is paused until the response comes.
    pub waiter: Option<StreamId>,
    deadline: Duration,
}

/// One worker's calls that are under way.
#[derive(Default)]
pub struct PendingCalls {
    pending: BTreeMap<CallId, PendingCall>,
    /// Yet to be sent, each with the time from which any plugin may do that.
    deferred: Vec<(Caller, Forward, Duration)>,
    refused_until: Duration,
}

impl PendingCalls {
    pub fn can_call(&self, now: Duration) -> bool {
        now >= self.refused_until && self.pending.len() + self.deferred.len() < MAX_CALLS
    }

    /// Gives `forward` back if the call cannot be made.
    pub fn start(
        &mut self,
        host: &impl Runtime,
        caller: Caller,
        forward: Forward,
        waiter: Option<StreamId>,
    ) -> Result<CallId, Forward> {
        let now = host.now();
        let cluster = caller.head.settings.config.refresh_cluster.as_ref();
        let Some(cluster) = cluster.filter(|_| self.can_call(now)) else {
            return Err(forward);
        };
        let call = caller.with_request(true, |r| forward.call(r, caller.address.as_bytes()));
        let headers = Vec::from_iter(call.headers.iter().map(|(n, v)| (&n[..], &v[..])));
        // An HTTP/2 client can send bytes that Envoy would refuse from us over HTTP/1.
        if (headers.iter()).any(|(_, value)| str::from_utf8(value).is_err()) {
            return Err(forward);
        }
        let Ok(id) = host.call(cluster, &headers, call.timeout) else {
            self.refused_until = now + RETRY_AFTER;
            let message =
                format!("Envoy has no cluster {cluster:?}, so the cache refreshes in line");
            host.log(Level::Warn, &message);
            return Err(forward);
        };
        let pending = PendingCall {
            caller,
            forward,
            waiter,
            deadline: now + call.timeout + MARGIN,
        };
        self.pending.insert(id, pending);
        Ok(id)
    }

    pub fn defer(&mut self, caller: Caller, forward: Forward, now: Duration) {
        self.deferred.push((caller, forward, now + MARGIN));
    }

    /// The newest plugin takes them all. It may have left while an older one stays.
    pub fn take_deferred(&mut self, is_newest: bool, now: Duration) -> Vec<(Caller, Forward)> {
        let due = (self.deferred).extract_if(.., |(.., by)| is_newest || *by <= now);
        due.map(|(caller, forward, _)| (caller, forward)).collect()
    }

    pub fn take(&mut self, id: CallId) -> Option<PendingCall> {
        self.pending.remove(&id)
    }

    /// Those whose response will not come any more.
    pub fn lost(&self, now: Duration) -> Vec<CallId> {
        let lost = self.pending.iter().filter(|(_, call)| call.deadline <= now);
        lost.map(|(&id, _)| id).collect()
    }
}
