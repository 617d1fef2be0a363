//! Rule files in a form that fits a Kubernetes object: `kubectl apply` takes 256 KiB, and the Core
//! Rule Set has four times that.
//!
//! Format 1 is `1:`, then the files as a JSON object, deflated, in base64. It holds the source and
//! not a plan, so that a manifest outlives the module that it was exported with.

use base64::prelude::{BASE64_STANDARD, Engine};
use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec_with_limit;

use crate::Problem;
use crate::files::Texts;

/// The most that a policy's source may inflate to.
pub const MAX_SOURCE: usize = 128 << 20;
const FORMAT: &str = "1:";

pub fn pack(texts: &Texts) -> Result<String, Problem> {
    let json = serde_json::to_vec(texts).map_err(Problem::general)?;
    Ok(FORMAT.to_owned() + &BASE64_STANDARD.encode(compress_to_vec(&json, 9)))
}

pub fn unpack(packed: &str) -> Result<Texts, String> {
    let text = (packed.trim_start().strip_prefix(FORMAT))
        .ok_or("this filter reads format 1, which starts with `1:`; upgrade the filter")?;
    // YAML folds long lines.
    let deflated = BASE64_STANDARD.decode(text.replace(char::is_whitespace, ""));
    let json = (deflated.ok()).and_then(|d| decompress_to_vec_with_limit(&d, MAX_SOURCE).ok());
    let texts = json.and_then(|json| serde_json::from_slice(&json).ok());
    texts.ok_or_else(|| "it is damaged; export the configuration again".to_owned())
}
