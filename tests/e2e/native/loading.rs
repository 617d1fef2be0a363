//! How an Envoy gets the library, and what happens if it cannot.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use redan_harness::{Envoy, Origin, Site, eventually, get, library};
use serde_json::Value;

use super::host::probe;
use super::server;
use crate::foreign::{Layout, dynamic_module};
use crate::{REDAN, single_route, site};

const ATTACK: &str = "/?id=1%20or%201=1";

fn export(site: &Site, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(REDAN);
    command.arg("export").args(arguments).arg("--config");
    let output = command.arg(site.path("redan.toml")).output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    output.status.success().then_some(out).ok_or(error)
}

#[tokio::test]
async fn the_export_for_envoy_blocks_and_caches() {
    let origin = Origin::saying("ok").await;
    let site = site(&format!(
        "{}{}waf_profile = 'p'\ncache_profile = 'c'\n[waf_profile.p]
        [cache_profile.c]\ndefault_ttl_secs = 60",
        server("native"),
        single_route(&origin)
    ));
    let library = library(REDAN.as_ref());
    let folder = library.parent().unwrap().to_str().unwrap();
    let snippets = export(&site, &["envoy", "--module-dir", folder]).unwrap();
    assert!(snippets.contains(library.to_str().unwrap()) && !snippets.contains(".wasm"));

    let mut layout = Layout::new(&origin);
    let snippets: Value = serde_saphyr::from_str(&snippets).unwrap();
    layout.filters = snippets["http_filters"].as_array().unwrap().clone();
    let gateway = layout.start().await;
    assert_eq!(get(gateway.address, ATTACK).await.status, 400);
    for _ in 0..2 {
        assert_eq!(get(gateway.address, "/a.css").await.text(), "ok");
    }
    assert_eq!(origin.count(), 1);

    let refusal = export(&site, &["istio", "--gateway", "edge"]).unwrap_err();
    assert!(refusal.contains("no dynamic modules"), "{refusal}");
}

#[tokio::test]
async fn a_node_without_the_library_passes_nothing() {
    let origin = Origin::saying("ok").await;
    let redan = site(&format!(
        "{}[xds]\nlisten = '$XDS'\nmodules = '/nowhere'\n{}waf_profile = 'p'\n[waf_profile.p]",
        server("native"),
        single_route(&origin)
    ))
    .serve()
    .await;
    let _envoy = Envoy::spawn(&redan.bootstrap("edge"));
    let rejection = eventually("the rejection", async || {
        Some(redan.status().await["rejection"].take()).filter(|own| !own.is_null())
    });
    assert!(rejection.await.to_string().contains("/nowhere/libredan_"));

    // Envoy may or may not open the port meanwhile.
    if tokio::net::TcpStream::connect(redan.http).await.is_ok() {
        let answer =
            tokio::time::timeout(std::time::Duration::from_secs(2), get(redan.http, ATTACK));
        assert!(answer.await.ok().is_none_or(|reply| reply.status >= 400));
    }
    assert_eq!(origin.count(), 0);
}

#[tokio::test]
async fn a_panic_while_configuring_is_a_refused_configuration() {
    let origin = Origin::saying("ok").await;
    let mut layout = Layout::new(&origin);
    layout
        .filters
        .push(dynamic_module(&probe(), "probe", "panic"));
    let mut envoy = Envoy::spawn(&layout.bootstrap().0);
    assert_eq!(envoy.process.ended().await.code(), Some(1));
    assert!(
        envoy.process.stderr().contains("dynamic module"),
        "{}",
        envoy.process.stderr()
    );
}

#[test]
fn an_envoy_that_is_too_old_is_named() {
    let site = site(&format!(
        "{}[upstreams]\napp = 'http://$XDS'\n[[route]]\npath = '/'\nupstream = 'app'",
        server("native")
    ));
    site.write("old", "#!/bin/sh\necho 'envoy  version: 0/1.37.0/Clean'\n");
    fs::set_permissions(site.path("old"), fs::Permissions::from_mode(0o755)).unwrap();
    for command in ["run", "doctor"] {
        let output = (site
            .command(command)
            .arg("--envoy")
            .arg(site.path("old"))
            .output())
        .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(1), "{command}");
        assert!(text.contains("needs Envoy 1.38 or later"), "{text}");
    }
}
