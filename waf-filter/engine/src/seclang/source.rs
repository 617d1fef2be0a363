//! Where a variable's values come from.

use serde::{Deserialize, Serialize};

/// One table of names and values that a message is split into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    Query,
    Headers,
    Cookies,
    Path,
    BaseName,
    Uri,
    RawUri,
    Line,
    QueryString,

    BodyArguments,
    Files,
    FileSizes,
    FileContents,
    PartNames,
    PartHeaders,
    XmlText,
    XmlAttributes,
    Body,

    ResponseHeaders,
    ResponseBody,
}

impl Source {
    #[rustfmt::skip]
    pub const ALL: [Self; 20] = [
        Self::Query, Self::Headers, Self::Cookies, Self::Path, Self::BaseName, Self::Uri,
        Self::RawUri, Self::Line, Self::QueryString, Self::BodyArguments, Self::Files,
        Self::FileSizes, Self::FileContents, Self::PartNames, Self::PartHeaders, Self::XmlText, Self::XmlAttributes,
        Self::Body, Self::ResponseHeaders, Self::ResponseBody,
    ];

    pub fn is_request_body(self) -> bool {
        (Self::BodyArguments..=Self::Body).contains(&self)
    }

    pub fn first_phase(self) -> u8 {
        match self {
            Self::ResponseBody => 4,
            Self::ResponseHeaders => 3,
            _ if self.is_request_body() => 2,
            _ => 1,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Side {
    Name,
    Value,
}

/// Variables that outlive a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Collection {
    Global,
    Ip,
    Resource,
    Session,
    User,
}
