//! The filters and their configuration, in the forms that other people's proxies take.
//!
//! What is to be applied is returned. What the user should know about it is added to [`Notes`].

pub mod envoy;
pub mod envoy_gateway;
pub mod istio;
mod kubernetes;
mod live;
pub mod managed;
mod native;
mod oci;
mod settings;
mod wasm;

use clap::ValueEnum;
use redan_config::text::{hex, printable};
use serde_json::Value;
use sha2::{Digest, Sha256};

pub use self::oci::Image;
pub use self::settings::Settings;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Filter {
    Waf,
    Cache,
}

impl Filter {
    /// In the order in which a request meets them.
    pub const ALL: [Self; 2] = [Self::Waf, Self::Cache];

    fn name(self) -> &'static str {
        match self {
            Self::Waf => "waf",
            Self::Cache => "cache",
        }
    }

    /// Its name in a filter chain and over ECDS, and its `vm_id`.
    fn envoy_name(self) -> &'static str {
        match self {
            Self::Waf => crate::WAF,
            Self::Cache => crate::CACHE,
        }
    }

    pub fn image_name(self) -> String {
        format!("redan-{}", self.name())
    }

    pub fn file_name(self) -> String {
        format!("redan-{}.wasm", self.name())
    }

    pub fn module(self) -> &'static [u8] {
        match self {
            Self::Waf => redan_modules::WAF,
            Self::Cache => redan_modules::CACHE,
        }
    }

    pub fn schema(self) -> Value {
        match self {
            Self::Waf => redan_compiler::schema(),
            Self::Cache => redan_cache_core::schema(),
        }
    }
}

/// What the user should know about an export, in the order in which it arose. It is also of use
/// when the export then fails.
#[derive(Default)]
pub struct Notes(pub Vec<(Severity, String)>);

#[derive(Clone, Copy, Debug)]
pub enum Severity {
    Note,
    Warning,
}

impl Notes {
    fn add(&mut self, text: &str) {
        self.0.push((Severity::Note, printable(text)));
    }

    fn warn(&mut self, text: &str) {
        self.0.push((Severity::Warning, printable(text)));
    }
}

/// A filter's `typed_config`, with its code at this path on the proxy.
fn from_file(settings: &Settings, filter: Filter, path: &str) -> Value {
    match settings.is_native {
        true => native::typed_config(settings, filter, path),
        false => wasm::typed_config(settings, filter, wasm::local(path)),
    }
}

/// The file with a filter's code, in a folder that `redan export modules` has filled.
fn file_in(folder: &str, settings: &Settings, filter: Filter) -> String {
    let name = match settings.is_native {
        true => crate::Library::file_name(),
        false => filter.file_name(),
    };
    format!("{}/{name}", folder.trim_end_matches('/'))
}

/// `kubectl` reads YAML 1.1, where a bare `off` is false. This serialiser quotes such words.
fn yaml(value: &Value) -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string(value)?)
}

/// The objects as one YAML stream.
pub fn stream(objects: &[Value]) -> anyhow::Result<String> {
    let documents: anyhow::Result<Vec<_>> = objects.iter().map(yaml).collect();
    Ok(documents?.join("---\n"))
}

fn sha256(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}
