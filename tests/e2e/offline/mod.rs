//! `redan explain`, `redan replay` and `redan tune`.

mod agreement;
mod explain;
mod replay;
mod tune;

use std::process::Output;

use redan_harness::Site;
use serde_json::Value;

/// Needs no origin, as nothing here is sent anywhere.
const APP: &str = "[upstreams]\napp = '127.0.0.1:9'\n\
                   [[route]]\npath = '/{*rest}'\nupstream = 'app'\nwaf_profile = 'p'\n";
const INJECTION: &str = "1'%20or%20'1'='1";

/// Runs a command in the site's folder.
fn redan(site: &Site, command: &str, arguments: &[&str]) -> Output {
    let mut command = site.command(command);
    command
        .args(arguments)
        .current_dir(site.path(""))
        .output()
        .unwrap()
}

fn text(site: &Site, command: &str, arguments: &[&str]) -> String {
    let output = redan(site, command, arguments);
    assert!(!output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn json(site: &Site, command: &str, arguments: &[&str]) -> Value {
    serde_json::from_str(&text(site, command, &[arguments, &["--json"]].concat())).unwrap()
}

fn failure(site: &Site, command: &str, arguments: &[&str]) -> String {
    let output = redan(site, command, arguments);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}
