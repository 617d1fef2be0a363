//! A model of the workloads, learned from other requests than those that are sent.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::workload::{GET, JSON_1K, Request};

const FIRST: usize = 1 << 30;
const CONFIG: &str = "[waf_profile.site]\n[[route]]\npath = '/{*rest}'\nwaf_profile = 'site'\n";

/// Gives the line for a profile.
pub fn learn(redan: &Path, folder: &Path) -> Result<String> {
    let entry = |request: Request| {
        let pairs = request
            .head
            .lines()
            .filter_map(|line| line.split_once(": "));
        let headers =
            Vec::from_iter(pairs.map(|(name, value)| json!({"name": name, "value": value})));
        let line = Vec::from_iter(request.head.splitn(3, ' '));
        let (url, body) = (
            format!("http://localhost{}", line[1]),
            String::from_utf8_lossy(&request.body),
        );
        json!({"request": {"method": line[0], "url": url, "headers": headers, "postData": {"text": body}}})
    };
    let requests =
        (FIRST..FIRST + 200).flat_map(|index| [GET.request(index), JSON_1K.request(index)]);
    let recording = json!({"log": {"entries": Vec::from_iter(requests.map(entry))}});
    fs::write(folder.join("good.har"), recording.to_string())?;
    fs::write(folder.join("redan.toml"), CONFIG)?;
    let mut command = Command::new(redan.canonicalize()?);
    command.args(["learn", "--profile=site", "--out=site.model", "good.har"]);
    let output = command.current_dir(folder).output()?;
    ensure!(output.status.success(), "redan learn: {output:?}");
    Ok(format!("model = {:?}", folder.join("site.model")))
}
