//! Variables with one value.

use serde::{Deserialize, Serialize};

use super::Collection;
use crate::body::Oddities;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scalar {
    Method,
    Protocol,
    ClientAddress,
    ClientPort,
    ServerAddress,
    ServerPort,
    ServerName,
    AuthType,
    RemoteUser,
    UniqueId,
    WebAppId,
    /// The key under which a collection was opened.
    KeyOf(Collection),
    HighestSeverity,
    /// Milliseconds since the request began.
    Duration,

    ArgumentsSize,
    FilesSize,
    BodyLength,
    FullRequest,
    RequestLength,
    Processor,
    BodyError,
    BodyErrorMessage,
    BodyTooLarge,
    UrlEncodedError,
    MultipartError,
    MultipartFileLimit,
    Multipart(Oddities),

    Status,
    ResponseLength,
    ResponseType,
    ResponseTooLarge,

    /// All times are UTC.
    Time,
    Epoch,
    Second,
    Minute,
    Hour,
    Day,
    Weekday,
    Month,
    Year,
}

impl Scalar {
    pub fn needs_body(self) -> bool {
        matches!(
            self,
            Self::ArgumentsSize
                | Self::FullRequest
                | Self::UrlEncodedError
                | Self::MultipartError
                | Self::MultipartFileLimit
        )
    }

    pub(crate) fn may_be_secret(self) -> bool {
        matches!(
            self,
            Self::KeyOf(_) | Self::FullRequest | Self::AuthType | Self::RemoteUser
        )
    }

    pub fn is_of_response(self) -> bool {
        matches!(
            self,
            Self::Status | Self::ResponseLength | Self::ResponseType | Self::ResponseTooLarge
        )
    }
}
