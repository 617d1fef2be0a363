//! TOML blocks. A fragment gets what it refers to, and what refers to it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, IsCa,
    KeyIdMethod, KeyPair, date_time_ymd,
};
use redan_harness::Certificate;
use tempfile::TempDir;
use toml::{Table, Value, toml};

use crate::REDAN;
use crate::defence::maxmind::database;

const PROFILES: [&str; 4] = [
    "waf_profile",
    "cache_profile",
    "cors_profile",
    "auth_profile",
];
const POLICIES: [&str; 6] = [
    "waf_profile",
    "cache_profile",
    "cache",
    "route",
    "nodes",
    "xds",
];

#[test]
fn every_configuration_passes_redan_check_without_a_warning() {
    let mut earlier = BTreeMap::new();
    let rules = installed_rules();
    super::expect_each("toml", |block| {
        let mut file: Table = block.text.parse().map_err(|error| format!("{error}"))?;
        continue_profiles(&mut file, earlier.entry(block.page.clone()).or_default());
        complete(&mut file);
        let (folder, mut file) = (TempDir::new().unwrap(), Value::from(file));
        furnish(folder.path(), "", &mut file);
        let text = toml::to_string(&file).unwrap();
        fs::write(folder.path().join("redan.toml"), &text).unwrap();
        let output = Command::new(REDAN)
            .arg("check")
            .env("REDAN_RULES_DIR", rules.path())
            .current_dir(&folder)
            .output()
            .unwrap();
        match output.status.success() && output.stderr.is_empty() {
            true => Ok(()),
            false => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
        }
    });
}

fn table<'a>(parent: &'a mut Table, key: &str) -> &'a mut Table {
    parent
        .entry(key)
        .or_insert(Table::new().into())
        .as_table_mut()
        .unwrap()
}

/// A block may add to a WAF profile that its page has begun.
fn continue_profiles(file: &mut Table, earlier: &mut Table) {
    let profiles = file.get_mut("waf_profile").and_then(Value::as_table_mut);
    for (name, profile) in profiles.into_iter().flatten() {
        let whole = table(earlier, name);
        whole.extend(profile.as_table().unwrap().clone());
        *profile = whole.clone().into();
    }
}

fn complete(file: &mut Table) {
    let routes = file
        .remove("route")
        .map(|routes| routes.try_into().unwrap());
    let mut routes: Vec<Table> = routes.unwrap_or_default();
    let serves = |route: &Table| {
        ["upstream", "split", "redirect", "respond", "root"]
            .iter()
            .any(|key| route.contains_key(*key))
    };
    let is_gateway =
        routes.iter().any(serves) || file.keys().any(|key| !POLICIES.contains(&&**key));
    if is_gateway && file.contains_key("server") && !routes.is_empty() {
        // It reads as a whole file, so it must be one.
        file.insert("route".into(), routes.into());
        return;
    }
    for kind in PROFILES {
        let defined = file
            .get(kind)
            .and_then(Value::as_table)
            .cloned()
            .unwrap_or_default();
        for name in defined.keys() {
            if !routes
                .iter()
                .any(|route| route.get(kind).and_then(Value::as_str) == Some(name))
            {
                let mut route = toml! { path = "/{*rest}" };
                route.insert(kind.into(), name.as_str().into());
                route.insert(
                    "hosts".into(),
                    vec![format!("h{}.test", routes.len())].into(),
                );
                routes.push(route);
            }
        }
        for name in routes.iter().filter_map(|route| route.get(kind)?.as_str()) {
            table(table(file, kind), name);
        }
    }
    if routes.is_empty() {
        routes.push(toml! { path = "/" });
    }
    if is_gateway {
        complete_gateway(file, &mut routes, serves);
    }
    file.insert("route".into(), routes.into());
}

fn complete_gateway(file: &mut Table, routes: &mut [Table], serves: impl Fn(&Table) -> bool) {
    for route in routes {
        if !serves(route) {
            route.insert("upstream".into(), "app".into());
        }
        let shares = route
            .get("split")
            .and_then(Value::as_table)
            .into_iter()
            .flat_map(Table::keys);
        for name in shares
            .map(String::as_str)
            .chain(route.get("upstream").and_then(Value::as_str))
        {
            table(file, "upstreams")
                .entry(name)
                .or_insert("http://127.0.0.1:3000".into());
        }
    }
    if !file.contains_key("server") {
        file.extend(toml! { server = { listen_https = ":8443" } });
        file.entry("tls").or_insert(
            toml! {
                cert_path = "site.crt"
                key_path = "site.key"
            }
            .into(),
        );
    }
}

/// Makes the files that a value names. An absolute path is moved into the folder.
fn furnish(folder: &Path, key: &str, value: &mut Value) {
    let name = match value {
        Value::Table(table) => {
            for (inner, value) in table.iter_mut() {
                let kind = match (key, inner.as_str()) {
                    ("access_log", "path") => "log_path",
                    ("error_page", "path") => "page_path",
                    ("tags", _) => "list_paths",
                    (_, inner) => inner,
                };
                furnish(folder, kind, value);
            }
            return;
        }
        Value::Array(items) => return items.iter_mut().for_each(|item| furnish(folder, key, item)),
        Value::String(name)
            if key.contains("_path") || ["rules", "root", "model"].contains(&key) =>
        {
            name
        }
        _ => return,
    };
    *name = name.trim_start_matches('/').to_owned();
    let path = folder.join(name.replace('*', "any"));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let content = match key {
        "root" => {
            fs::create_dir_all(&path).unwrap();
            return fs::write(path.join("index.html"), "Hello").unwrap();
        }
        "cert_path" | "key_path" if path.exists() => return,
        "cert_path" | "key_path" => {
            let stem = path.file_stem().unwrap().to_string_lossy();
            let made = Certificate::new(&format!("{stem}.test"));
            fs::write(path.with_extension("crt"), made.pem).unwrap();
            return fs::write(path.with_extension("key"), made.key_pem).unwrap();
        }
        "ca_path" | "client_ca_path" => authority().pem(),
        "client_crl_path" => revocations(),
        "rules" => rule(name),
        "model" => redan_compiler::model::write(&Default::default()),
        "htpasswd_path" => format!("ann:{{SHA}}{}=", "A".repeat(27)),
        "list_paths" => "192.0.2.200".to_owned(),
        "maxmind_paths" => {
            let place = serde_json::json!({"country": {"iso_code": "NZ"}});
            return fs::write(path, database(&[("192.0.2.0", 24, place)])).unwrap();
        }
        _ => "0123456789abcdef".repeat(4),
    };
    fs::write(path, content).unwrap();
}

/// With the tag and the variable that the manual's settings for the Core Rule Set refer to.
fn rule(file: &str) -> String {
    let id: u32 = file.bytes().map(u32::from).sum();
    format!(
        "SecRule ARGS|TX:blocking_paranoia_level \"@detectSQLi\" \"id:{id},phase:2,deny,tag:'attack-sqli'\"\n"
    )
}

/// Stands in for what `redan rules install` brings.
fn installed_rules() -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in [
        "crs-setup.conf.example",
        "owasp_crs/rules.conf",
        "crs_plugins/wordpress/own-config.conf",
        "crs_plugins/wordpress/own-before.conf",
    ] {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, rule(name)).unwrap();
    }
    folder
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn revocations() -> String {
    let list = CertificateRevocationListParams {
        this_update: date_time_ymd(2000, 1, 1),
        next_update: date_time_ymd(4000, 1, 1),
        crl_number: 1.into(),
        issuing_distribution_point: None,
        revoked_certs: Vec::new(),
        key_identifier_method: KeyIdMethod::Sha256,
    };
    list.signed_by(&authority()).unwrap().pem().unwrap()
}
