//! A response, whose body is still in the bundle.

use std::borrow::Cow;
use std::ops::Range;

use redan_http::Field;

#[derive(Debug)]
pub struct Response<'a> {
    pub status: u16,
    pub body: Body,
    headers: Vec<(&'static str, Cow<'a, str>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    Text(&'static str),
    /// A part of the bundle.
    Stored(Range<usize>),
}

impl<'a> Response<'a> {
    pub(crate) fn new(status: u16) -> Self {
        Self {
            status,
            body: Body::Text(""),
            headers: Vec::with_capacity(8),
        }
    }

    /// A few words of our own. The next build may make them untrue, so caches must ask again.
    pub fn plain(status: u16, text: &'static str) -> Self {
        let mut response = Self::new(status)
            .with("content-type", "text/plain; charset=utf-8")
            .with("cache-control", "no-cache");
        response.body = Body::Text(text);
        response
    }

    pub(crate) fn with(mut self, name: &'static str, value: impl Into<Cow<'a, str>>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub(crate) fn with_any(
        self,
        name: &'static str,
        value: Option<impl Into<Cow<'a, str>>>,
    ) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    pub fn headers(&self) -> Vec<Field<'_>> {
        let headers = self.headers.iter();
        (headers.map(|(name, value)| (name.as_bytes(), value.as_bytes()))).collect()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter();
        headers.find_map(|(own, value)| (*own == name).then_some(&**value))
    }
}
