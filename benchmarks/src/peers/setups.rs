//! Each proxy and its configuration. Each runs as a process of its own, so RSS can be compared.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, absolute};

use anyhow::{Context, Result};
use redan_differential::{Crs, Settings};
use serde_json::json;
use tempfile::TempDir;

use super::Options;
use crate::check::Duty;
use crate::origin;
use crate::proxy::READY_PATH;
use crate::proxy::{ENVOY_CACHE, Proxy, Runtime, Stage};
use crate::workload::SITE;

pub struct Setup {
    pub name: String,
    /// For a reader.
    pub label: String,
    pub duty: Duty,
    program: Program,
}

enum Program {
    /// `redan run`, with these profiles and routes.
    Redan(String),
    /// The same with the native runtime.
    Native(String),
    MinimalEnvoy,
    /// With Redan's listener settings, and these filters.
    Envoy(String),
    Nginx(String),
    ModSecurity(String),
    Haproxy(&'static str),
    Varnish(&'static str),
}

pub struct Setups {
    all: Vec<Setup>,
    /// They hold files that the set-ups name.
    _folders: ([TempDir; 2], Option<Crs>),
}

macro_rules! setup {
    ($name:literal) => {
        include_str!(concat!("../../setups/", $name))
    };
}

const HAPROXY: &str = "mode http\nhttp-reuse always\nserver origin @ORIGIN@";
const HAPROXY_CACHE: &str = "mode http\nserver origin @ORIGIN@\n\
    http-request cache-use pages\nhttp-response cache-store pages\n\
    cache pages\ntotal-max-size 32\nmax-age 86400";

impl Setups {
    pub fn new(options: &Options, redan: &Path) -> Result<Self> {
        use {Duty::*, Program::*};

        let site = write_site()?;
        let rooted = |config: &str| config.replace("@ROOT@", &site.path().to_string_lossy());
        let module = |name, config| wasm_filter(&options.modules.join(name), config);
        let nginx_site = rooted(setup!("nginx-site.conf")).replace("@GZIP_STATIC@", "off");
        let learned = TempDir::new()?;
        let model = super::model::learn(redan, learned.path())?;
        let scored = setup!("balanced.toml").replacen('\n', &format!("\n{model}\n"), 1);
        #[rustfmt::skip]
        let mut all = vec![
            ("minimal", "Envoy, minimal", Forward, MinimalEnvoy),
            ("envoy", "Envoy", Forward, Envoy(String::new())),
            ("empty", "Envoy + empty filter", Forward, Envoy(module("redan_empty_filter.wasm", "")?)),
            ("envoy-cache", "Envoy's cache", ServeHits, Envoy(ENVOY_CACHE.into())),
            ("plain", "Redan, plain route", Forward, Redan(setup!("plain.toml").into())),
            ("balanced", "Redan, built-in WAF", Inspect, Redan(setup!("balanced.toml").into())),
            ("cache", "Redan's cache", ServeHits, Redan(setup!("cache.toml").into())),
            ("static", "Redan, static site", ServeFiles, Redan(rooted(setup!("site.toml")))),
            ("balanced-native", "Redan, built-in WAF, native", Inspect, Native(setup!("balanced.toml").into())),
            ("scored", "Redan, WAF and model", Inspect, Redan(scored.clone())),
            ("scored-native", "Redan, WAF and model, native", Inspect, Native(scored)),
            ("cache-native", "Redan's cache, native", ServeHits, Native(setup!("cache.toml").into())),
            ("static-native", "Redan, static site, native", ServeFiles, Native(rooted(setup!("site.toml")))),
            ("nginx", "nginx", Forward, Nginx(setup!("nginx-proxy.conf").into())),
            ("nginx-cache", "nginx's cache", ServeHits, Nginx(setup!("nginx-cache.conf").into())),
            ("nginx-static", "nginx, static site", ServeFiles, Nginx(nginx_site)),
            ("haproxy", "HAProxy", Forward, Haproxy(HAPROXY)),
            ("haproxy-cache", "HAProxy's cache", ServeHits, Haproxy(HAPROXY_CACHE)),
            ("varnish", "Varnish, passing", Forward, Varnish(setup!("varnish-pass.vcl"))),
            ("varnish-cache", "Varnish's cache", ServeHits, Varnish(setup!("varnish.vcl"))),
        ];
        let crs = options.crs.as_deref().map(Crs::version_4).transpose()?;
        if let Some(crs) = &crs {
            let seclang = crs.seclang(Settings::blocking(1));
            all.extend([
                ("crs", "Redan + CRS", Inspect, Redan(crs_route(crs))),
                (
                    "crs-native",
                    "Redan + CRS, native",
                    Inspect,
                    Native(crs_route(crs)),
                ),
                (
                    "modsecurity",
                    "nginx + ModSecurity",
                    Inspect,
                    ModSecurity(seclang),
                ),
            ]);
        } else {
            eprintln!("Without REDAN_CRS_DIR, the Core Rule Set and ModSecurity are left out");
        }
        for path in &options.wasm_waf {
            let name = path.file_name().and_then(|name| name.to_str());
            let name = name.filter(|name| name.ends_with(".wasm"));
            let name = name.context("--wasm-waf takes a file whose name ends in .wasm")?;
            let config = path.with_added_extension("json");
            let config = config
                .exists()
                .then(|| fs::read_to_string(config))
                .transpose()?;
            all.push((
                name,
                name,
                Inspect,
                Envoy(wasm_filter(path, &config.unwrap_or_default())?),
            ));
        }
        let setup = |(name, label, duty, program): (&str, &str, _, _)| Setup {
            name: name.into(),
            label: label.into(),
            duty,
            program,
        };
        Ok(Self {
            all: all.into_iter().map(setup).collect(),
            _folders: ([site, learned], crs),
        })
    }

    /// `None` for one that was left out.
    pub fn get(&self, name: &str) -> Option<&Setup> {
        self.all.iter().find(|setup| setup.name == name)
    }

    /// The names of those that were given by path.
    pub fn foreign(&self) -> Vec<&str> {
        let names = self.all.iter().map(|setup| setup.name.as_str());
        names.filter(|name| name.ends_with(".wasm")).collect()
    }
}

/// Starts each once.
pub fn start<'a>(
    setups: impl IntoIterator<Item = &'a Setup>,
    stage: &Stage,
) -> Result<BTreeMap<&'a str, Proxy>> {
    let setups = BTreeMap::from_iter(setups.into_iter().map(|setup| (setup.name.as_str(), setup)));
    let redan = |runtime, routes: &str| {
        Proxy::redan(
            &Stage { runtime, ..*stage },
            stage.cores.on_proxy_core(),
            routes,
        )
    };
    let start = |(name, setup): (&'a str, &Setup)| {
        let proxy = match &setup.program {
            Program::Redan(routes) => redan(Runtime::Wasm, routes),
            Program::Native(routes) => redan(Runtime::Native, routes),
            Program::MinimalEnvoy => Proxy::envoy_with(stage, setup!("minimal-envoy.yaml")),
            Program::Envoy(filters) => Proxy::envoy(stage, filters),
            Program::Nginx(server) => Proxy::nginx(stage, server),
            Program::ModSecurity(rules) => Proxy::modsecurity(stage, rules),
            Program::Haproxy(lines) => Proxy::haproxy(stage, lines),
            Program::Varnish(config) => Proxy::varnish(stage, config),
        };
        Ok((
            name,
            proxy.with_context(|| format!("starting {}", setup.label))?,
        ))
    };
    setups.into_iter().map(start).collect()
}

pub fn crs_route(crs: &Crs) -> String {
    let rules = json!(crs.paths());
    format!(
        "{}waf_profile = 'crs'\n[waf_profile.crs]\nmode = 'off'\nrules = {rules}\n",
        setup!("plain.toml")
    )
}

fn wasm_filter(module: &Path, configuration: &str) -> Result<String> {
    let filter = json!({"name": "wasm", "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm",
        "config": {
            "allow_on_headers_stop_iteration": configuration.contains("hold_headers"),
            "configuration": {"@type": "type.googleapis.com/google.protobuf.StringValue", "value": configuration},
            "vm_config": {"runtime": "envoy.wasm.runtime.v8", "code": {"local": {"filename": absolute(module)?}}},
        },
    }});
    Ok(format!("- {filter}"))
}

fn write_site() -> Result<TempDir> {
    let folder = TempDir::new()?;
    let pages = (0..SITE.distinct).map(|index| SITE.target(index));
    for path in pages.chain([format!("/{READY_PATH}")]) {
        let file = folder.path().join(&path[1..]);
        fs::create_dir_all(file.with_file_name(""))?;
        fs::write(file, origin::page(SITE.response_bytes))?;
    }
    // Under root, nginx's worker is another user.
    fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    Ok(folder)
}
