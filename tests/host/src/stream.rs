//! One request, step by step: Envoy's rules for calling a filter and obeying its answers.

use std::cell::RefCell;
use std::rc::Rc;

use crate::exchange::{Deferred, Event, Exchange, Flow, Hold, LocalReply, Phase, Side};
use crate::message::Content;
use crate::vm::Vm;
use crate::{Headers, Outcome, Proxy, Request, Response};

const CONTINUE: u32 = 0;

/// A request in flight. Dropping it is the client going away.
pub struct Stream<'a> {
    proxy: &'a Proxy,
    vm: Rc<RefCell<Vm>>,
    id: u32,
}

impl Proxy {
    /// Runs a request to its end. The origin answers with `response` if the request reaches it.
    pub fn send(&self, request: &Request, response: &Response) -> Outcome {
        let stream = self.open(request);
        let so_far = stream.request_body(request).outcome();
        if !so_far.upstream.saw_nothing() && so_far.details.is_none() {
            stream.respond(response);
        }
        stream.close()
    }

    /// Sends only the headers of `request`. They end it if it has no body and is not unfinished.
    pub fn open(&self, request: &Request) -> Stream<'_> {
        Stream::open(self, self.vm(request.worker), request)
    }
}

impl<'a> Stream<'a> {
    fn open(proxy: &'a Proxy, vm: Rc<RefCell<Vm>>, request: &Request) -> Self {
        let id = vm.borrow_mut().open(request);
        let stream = Self { proxy, vm, id };
        stream.headers(Side::Request, &request.content);
        stream
    }

    /// Sends the chunks and trailers of `request`, and ends it unless it is unfinished.
    pub fn request_body(&self, request: &Request) -> &Self {
        self.body(Side::Request, &request.content)
    }

    /// Sends one chunk, after which more will come.
    pub fn request_chunk(&self, chunk: impl AsRef<[u8]>) -> &Self {
        self.step(Side::Request, Event::Data(chunk.as_ref().into(), false))
    }

    /// Sends the last chunk, which may be empty.
    pub fn end_request(&self, chunk: impl AsRef<[u8]>) -> &Self {
        self.step(Side::Request, Event::Data(chunk.as_ref().into(), true))
    }

    /// The origin sends all of `response`.
    pub fn respond(&self, response: &Response) -> &Self {
        self.response_headers(response).response_body(response)
    }

    /// The origin sends only the headers of `response`.
    pub fn response_headers(&self, response: &Response) -> &Self {
        let asked = !self.outcome().upstream.saw_nothing();
        assert!(asked, "the origin cannot answer what it has not seen");
        self.vm.borrow_mut().exchange(self.id).code_details = Some(response.code_details);
        self.headers(Side::Response, &response.content)
    }

    pub fn response_body(&self, response: &Response) -> &Self {
        self.body(Side::Response, &response.content)
    }

    pub fn response_chunk(&self, chunk: impl AsRef<[u8]>) -> &Self {
        self.step(Side::Response, Event::Data(chunk.as_ref().into(), false))
    }

    pub fn end_response(&self, chunk: impl AsRef<[u8]>) -> &Self {
        self.step(Side::Response, Event::Data(chunk.as_ref().into(), true))
    }

    /// What has happened so far.
    pub fn outcome(&self) -> Outcome {
        self.vm.borrow_mut().exchange(self.id).outcome()
    }

    /// Ends the stream where it stands. For a message that is not complete, this is a reset.
    pub fn close(self) -> Outcome {
        let outcome = self.vm.borrow_mut().close(self.id);
        outcome.expect("only `close` and `drop` end a stream")
    }

    fn headers(&self, side: Side, content: &Content) -> &Self {
        let end = content.ends_with_headers();
        self.step(side, Event::Headers(content.headers.clone(), end))
    }

    fn body(&self, side: Side, content: &Content) -> &Self {
        for (index, chunk) in content.chunks.iter().enumerate() {
            let end = index + 1 == content.chunks.len() && content.ends_with_body();
            self.step(side, Event::Data(chunk.clone(), end));
        }
        if let Some(trailers) = &content.trailers {
            self.step(side, Event::Trailers(trailers.clone()));
        }
        self
    }

    fn step(&self, side: Side, event: Event) -> &Self {
        self.vm.borrow_mut().receive(self.id, side, event);
        self.proxy.deliver_queues();
        self
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.vm.borrow_mut().close(self.id);
            self.proxy.deliver_queues();
        }
    }
}

impl Vm {
    fn exchange(&mut self, id: u32) -> &mut Exchange {
        self.state().exchanges.get_mut(&id).expect("an open stream")
    }

    fn open(&mut self, request: &Request) -> u32 {
        let root = *self.state().roots.last().expect("a configured VM");
        let id = self.create_context(root);
        let mut exchange = Exchange {
            root,
            sent_headers: request.content.headers.clone(),
            properties: request.properties.clone(),
            ..Exchange::default()
        };
        exchange.response.earlier_filter = request.earlier_filter.clone();
        self.state().exchanges.insert(id, exchange);
        id
    }

    fn close(&mut self, id: u32) -> Option<Outcome> {
        let now = self.state().shared.borrow().now;
        let exchange = self.state().exchanges.get_mut(&id)?;
        exchange.abort();
        exchange.start_logging(now);
        self.call("proxy_on_log", &[id]);
        self.exchange(id).phase = Phase::Over;
        self.delete_context(id);
        let exchange = self.state().exchanges.remove(&id)?;
        self.run_deferred();
        self.retire_roots();
        Some(exchange.outcome())
    }

    /// An event from the client or the origin.
    fn receive(&mut self, id: u32, side: Side, event: Event) {
        let exchange = self.exchange(id);
        if exchange.phase == Phase::Proxying {
            self.filter(id, side, event);
            self.run_deferred();
        }
    }

    /// Shows an event to the filter, and holds or releases as it answers.
    fn filter(&mut self, id: u32, side: Side, event: Event) {
        let settings = self.settings;
        let flow = self.exchange(id).flow(side);
        if flow.hold == Hold::Everything {
            return flow.backlog.push_back(event);
        }
        flow.steps += 1;
        let (part, args, hold) = match event {
            Event::Headers(headers, end) => {
                let args = vec![id, headers.0.len() as u32, end.into()];
                (flow.headers, flow.ended) = (Some(headers), end);
                ("headers", args, settings.header_hold)
            }
            Event::Data(chunk, end) => {
                flow.body.extend(chunk);
                flow.ended = end;
                // A chunk that joins held ones counts before the filter can release them.
                if flow.hold == Hold::Body && flow.body.len() > settings.buffer_limit {
                    return self.overflow(id, side);
                }
                let args = vec![id, flow.body.len() as u32, end.into()];
                ("body", args, Hold::Body)
            }
            Event::Trailers(trailers) => {
                let args = vec![id, trailers.0.len() as u32];
                (flow.trailers, flow.ended) = (Some(trailers), true);
                ("trailers", args, Hold::Body)
            }
        };
        let callback = match side {
            Side::Request => format!("proxy_on_request_{part}"),
            Side::Response => format!("proxy_on_response_{part}"),
        };
        let action = self.call(&callback, &args);
        let stopped = (self.state().deferred.iter())
            .any(|(to, deferred)| *to == id && !matches!(deferred, Deferred::Resume(_)));
        let flow = self.exchange(id).flow(side);
        if action == CONTINUE && !stopped {
            return flow.release();
        }
        flow.hold = hold;
        if flow.body.len() > settings.buffer_limit && !stopped {
            self.overflow(id, side);
        }
    }

    fn overflow(&mut self, id: u32, side: Side) {
        let reply = match side {
            Side::Request => LocalReply::from_envoy(413, "request_payload_too_large"),
            Side::Response => LocalReply::from_envoy(500, "response_payload_too_large"),
        };
        self.reply(id, reply);
    }

    pub(crate) fn run_deferred(&mut self) {
        while let Some((id, deferred)) = self.state().deferred.pop_front() {
            let exchange = self.state().exchanges.get_mut(&id);
            let Some(exchange) = exchange.filter(|e| e.phase == Phase::Proxying) else {
                continue;
            };
            match deferred {
                Deferred::Reply(reply) => self.reply(id, reply),
                Deferred::Reset => exchange.abort(),
                Deferred::Resume(side) => {
                    let flow = exchange.flow(side);
                    flow.release();
                    for event in std::mem::take(&mut flow.backlog) {
                        self.receive(id, side, event);
                    }
                }
            }
        }
    }

    fn reply(&mut self, id: u32, reply: LocalReply) {
        let exchange = self.exchange(id);
        exchange.details = Some(reply.details.clone());
        exchange.abort();
        if !exchange.response.received.saw_nothing() {
            return;
        }
        let (headers, body) = reply.frame(&exchange.sent_headers);
        // A reply that replaces a response skips the response callbacks.
        if exchange.response.steps > 0 {
            exchange.response = whole(headers, body);
            return exchange.response.release();
        }
        self.filter(id, Side::Response, Event::Headers(headers, body.is_empty()));
        if !body.is_empty() {
            self.filter(id, Side::Response, Event::Data(body, true));
        }
    }
}

fn whole(headers: Headers, body: Vec<u8>) -> Flow {
    Flow {
        headers: Some(headers),
        body,
        ended: true,
        ..Flow::default()
    }
}
