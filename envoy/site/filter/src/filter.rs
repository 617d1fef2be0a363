//! One request's callbacks.

use std::ops::Range;

use redan_filter_api::{
    Action, Attribute, Context, Direction, HeaderMap, HttpFilter, Reply, Stream, StreamId,
};
use redan_http::Fields;
use redan_http::pacing::{self, MAX_UNPACED_LEN, NODE_MARK, Progress};

use crate::answer::answer;
use crate::plugin::Sites;
use crate::response::{Body, Response};

/// The filter and the key in a route's metadata that name its site. Without them, it has the
/// route's name.
pub const NAME_IN_METADATA: (&str, &str) = ("redan.site", "name");

#[derive(Default)]
pub struct Filter {
    /// The type and length of a body that we did not pass on. Envoy drops both from such a reply.
    omitted: Option<(String, usize)>,
    /// A large file, which goes at the client's pace: its status, and its place in the bundle.
    paced: Option<(u16, Range<usize>)>,
    progress: Progress,
}

impl HttpFilter for Filter {
    type Plugin = Sites;

    fn new(_: StreamId) -> Self {
        Self::default()
    }

    fn on_request_headers(
        &mut self,
        cx: &mut Context<'_, Sites>,
        stream: &impl Stream,
        end_of_stream: bool,
    ) -> Action {
        // Without a reply or a mark, the route itself answers 503.
        (self.serve(cx, stream, !end_of_stream)).unwrap_or(Action::Continue)
    }

    /// The response is usable without these edits, so a failure is no reason to stop.
    fn on_response_headers(
        &mut self,
        _: &mut Context<'_, Sites>,
        stream: &impl Stream,
        _: usize,
        _: bool,
    ) -> Action {
        let set =
            |name, value: &str| stream.set_header(HeaderMap::Response, name, value.as_bytes());
        // Anything but the pacer's answer is an error, and passes as it is.
        let mark = || stream.header(HeaderMap::Response, pacing::HEADER);
        (self.paced).take_if(|_| mark().is_none_or(|mark| mark.is_empty()));
        if let Some((status, file)) = &self.paced {
            let _ = stream.remove_header(HeaderMap::Response, pacing::HEADER.as_bytes());
            let _ = set(":status", &status.to_string());
            let _ = set("content-length", &file.len().to_string());
        }
        if let Some((content_type, length)) = self.omitted.take() {
            let _ = set("content-type", &content_type);
            let _ = set("content-length", &length.to_string());
        }
        Action::Continue
    }

    fn on_body(
        &mut self,
        _: &mut Context<'_, Sites>,
        stream: &impl Stream,
        direction: Direction,
        size: usize,
        _: bool,
    ) -> Action {
        if let (Direction::Response, Some((_, file))) = (direction, &self.paced) {
            let part = self.progress.advance(size, file.len());
            let bytes = stream.vm_configuration(file.start + part.start..file.start + part.end);
            let _ = stream.replace_body(direction, size, &bytes.unwrap_or_default());
        }
        Action::Continue
    }
}

impl Filter {
    fn serve<S: Stream>(
        &mut self,
        cx: &mut Context<'_, Sites>,
        stream: &S,
        has_body: bool,
    ) -> Option<Action> {
        let headers = stream.headers(HeaderMap::Request).ok()?;
        let request = Fields(&headers.to_vec());
        let (filter, key) = NAME_IN_METADATA;
        let site = (stream.route_metadata(filter, key))
            .or_else(|| stream.attribute(Attribute::RouteName))?;
        let response = answer(&cx.plugin.index, str::from_utf8(&site).ok()?, request)?;
        let reply = |body: Vec<u8>| {
            let headers = response.headers();
            Action::Reply(Reply::new(response.status, "redan_site", &headers, body))
        };
        let is_omitted =
            |part: &Range<usize>| part.is_empty() || request.first(":method") == Some(b"HEAD");
        // A reply that its filter never sees cannot get its type and length back.
        let needs_pacer = |part: &Range<usize>| match S::STREAMS_REPLIES {
            true => is_omitted(part) || part.len() > MAX_UNPACED_LEN && !has_body,
            false => {
                part.len() > MAX_UNPACED_LEN
                    && !has_body
                    && !is_omitted(part)
                    && stream.node_metadata(NODE_MARK).is_some()
            }
        };
        let action = match response.body.clone() {
            Body::Text(text) => reply(text.into()),
            Body::Stored(part) if needs_pacer(&part) => {
                route_to_pacer(stream, &response).ok()?;
                self.paced = Some((response.status, part));
                Action::Continue
            }
            Body::Stored(part) if is_omitted(&part) => {
                self.omitted = Some((response.header("content-type")?.to_owned(), part.len()));
                reply(Vec::new())
            }
            Body::Stored(part) => reply(stream.vm_configuration(part).ok()?),
        };
        cx.worker.count(stream, response.status);
        Some(action)
    }
}

fn route_to_pacer(stream: &impl Stream, response: &Response<'_>) -> redan_filter_api::Result<()> {
    let mark = pacing::HEADER.as_bytes();
    for (name, value) in response.headers() {
        stream.add_header(HeaderMap::Request, &[mark, b"-", name].concat(), value)?;
    }
    stream.add_header(HeaderMap::Request, mark, b"1")
}
