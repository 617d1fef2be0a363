//! What directives such as `SecRuleEngine` set, and `ctl` may change for one request.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    On,
    DetectionOnly,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Processor {
    Form,
    Multipart,
    Json,
    Xml,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub mode: Mode,
    pub request_body: bool,
    pub request_limit: u64,
    /// Bytes of a body outside its files.
    pub no_files_limit: u64,
    /// Whether a body past a limit is refused, or only flagged.
    pub rejects_large_request: bool,
    pub file_limit: u32,
    pub response_body: bool,
    pub response_limit: u32,
    pub rejects_large_response: bool,
    pub response_types: Vec<String>,
    pub web_app_id: String,
    /// How long a collection outlives its last change, in seconds.
    pub collection_timeout: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mode: Mode::On,
            request_body: true,
            request_limit: u64::MAX,
            no_files_limit: u64::MAX,
            rejects_large_request: true,
            file_limit: u32::MAX,
            response_body: false,
            response_limit: 512 << 10,
            rejects_large_response: false,
            response_types: vec!["text/plain".to_owned(), "text/html".to_owned()],
            web_app_id: "default".to_owned(),
            collection_timeout: 3600,
        }
    }
}
