//! A request or response body: whole, or sent piece by piece.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::HeaderMap;
use hyper::body::{Frame, SizeHint};
use tokio::sync::mpsc;

type Piece = io::Result<Frame<Bytes>>;

pub struct Body(Content);

enum Content {
    Whole(Bytes),
    Stream(mpsc::UnboundedReceiver<Piece>),
}

/// Feeds a streaming body. Dropping it ends the body.
pub struct BodySender(mpsc::UnboundedSender<Piece>);

impl Body {
    pub fn empty() -> Self {
        Self::from("")
    }

    /// A body of unknown length: chunked in HTTP/1.1.
    pub fn channel() -> (BodySender, Self) {
        let (sender, pieces) = mpsc::unbounded_channel();
        (BodySender(sender), Self(Content::Stream(pieces)))
    }
}

impl<T: Into<Bytes>> From<T> for Body {
    fn from(bytes: T) -> Self {
        Self(Content::Whole(bytes.into()))
    }
}

// A peer may answer before it has read everything, so sending to one that has left is no error.
impl BodySender {
    pub fn data(&self, bytes: impl Into<Bytes>) {
        self.0.send(Ok(Frame::data(bytes.into()))).ok();
    }

    pub fn trailers(self, fields: &[(&'static str, &str)]) {
        let mut trailers = HeaderMap::new();
        for (name, value) in fields {
            trailers.append(*name, value.parse().unwrap());
        }
        self.0.send(Ok(Frame::trailers(trailers))).ok();
    }

    /// Cuts the body off, with a reset or a closed connection.
    pub fn abort(self) {
        self.0.send(Err(io::Error::other("aborted"))).ok();
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Piece>> {
        match &mut self.0 {
            Content::Whole(bytes) if bytes.is_empty() => Poll::Ready(None),
            Content::Whole(bytes) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Content::Stream(pieces) => pieces.poll_recv(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(&self.0, Content::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Content::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Content::Stream(_) => SizeHint::default(),
        }
    }
}
