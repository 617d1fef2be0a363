//! Snippets for the configuration of a plain Envoy.

use clap::Args;
use serde_json::json;

use super::live::Live;
use super::{Filter, Notes, Settings, file_in, from_file, yaml};

#[derive(Args)]
pub struct Options {
    /// The folder in which Envoy finds what `redan export modules` wrote
    #[arg(long, value_name = "DIR", default_value = "/etc/redan/modules")]
    module_dir: String,
    #[command(flatten)]
    live: Live,
}

/// One YAML document, with a comment on where each part goes.
pub fn snippets(
    settings: &Settings,
    options: &Options,
    notes: &mut Notes,
) -> anyhow::Result<String> {
    let wiring = options.live.wiring()?;
    let mut text = String::new();
    if let Some(wiring) = &wiring {
        text += "# In the bootstrap's static_resources.\n";
        text += &yaml(&json!({"clusters": [wiring.cluster]}))?;
    }
    if let Some(logger) = wiring.as_ref().and_then(|wiring| wiring.logger(settings)) {
        text += "# In the HTTP connection manager.\n";
        text += &yaml(&json!({"access_log": [logger]}))?;
    }
    text += "http_filters:\n";
    if let Some(wiring) = &wiring {
        text += "# First.\n";
        text += &yaml(&json!(wiring.client_filters(settings)))?;
    }
    for filter in settings.filters(wiring.is_some(), notes)? {
        let module = file_in(&options.module_dir, settings, filter);
        let entry = match &wiring {
            Some(wiring) => wiring.http_filter(settings, filter, &module),
            None => json!({
                "name": filter.envoy_name(),
                "typed_config": from_file(settings, filter, &module),
            }),
        };
        text += match filter {
            Filter::Waf => "# Before authentication.\n",
            Filter::Cache => "# Last before the router, so that a hit cannot skip authorization.\n",
        };
        text += &yaml(&json!([entry]))?;
    }
    Ok(text)
}
