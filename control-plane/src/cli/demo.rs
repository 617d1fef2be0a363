//! `redan demo`: a small application behind Redan, on loopback.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use axum::response::Html;
use axum::routing::{any, get};
use axum::{Json, Router};
use http::{Method, Uri, header};
use redan_config::Role;
use redan_offline::terminal::tell;
use serde_json::json;
use tokio::net::TcpListener;

use super::LogFormat;
use crate::daemon::{Daemon, Start};
use crate::listen::bind_near;
use crate::machine::private_folder;
use crate::supervisor::Binary;

pub async fn run(envoy: Binary, log_format: LogFormat) -> anyhow::Result<()> {
    let app = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let folder = private_folder()?;
    let (http, https) = free_addresses().await?;
    write_certificate(folder.path())?;
    let config = folder.path().join("redan.toml");
    fs::write(&config, config_text(http, https, app.local_addr()?))?;
    tokio::spawn(axum::serve(app, application()).into_future());

    let certificate = folder.path().join("tls.crt");
    let instructions = instructions(https, &certificate, &config);
    let greet = || match log_format {
        LogFormat::Text => tell(instructions),
        LogFormat::Json => tracing::info!("{}", instructions.trim()),
    };
    Daemon::from_file(Role::Run, &config)?
        .run(envoy, Start::Fresh, greet)
        .await
}

async fn free_addresses() -> std::io::Result<(SocketAddr, SocketAddr)> {
    let http = bind_near((Ipv4Addr::LOCALHOST, 8080).into()).await?;
    let https = bind_near((Ipv4Addr::LOCALHOST, 8443).into()).await?;
    Ok((http.local_addr()?, https.local_addr()?))
}

fn write_certificate(folder: &Path) -> anyhow::Result<()> {
    let names = ["localhost", "127.0.0.1"].map(str::to_owned);
    let generated = rcgen::generate_simple_self_signed(names)?;
    fs::write(folder.join("tls.crt"), generated.cert.pem())?;
    fs::write(
        folder.join("tls.key"),
        generated.signing_key.serialize_pem(),
    )?;
    Ok(())
}

fn config_text(http: SocketAddr, https: SocketAddr, app: SocketAddr) -> String {
    format!(
        r#"[server]
listen_http = "{http}"
listen_https = "{https}"
workers = 2

[tls]
cert_path = "tls.crt"
key_path = "tls.key"

[upstreams]
app = "http://{app}"

[waf_profile.site]
mode = "balanced"
deny_patterns = []

[[route]]
path = "/static/{{*rest}}"
upstream = "app"
mode = "static_cache"

[[route]]
path = "/{{*rest}}"
upstream = "app"
waf_profile = "site"
"#
    )
}

fn application() -> Router {
    let page = "<!doctype html><title>Redan</title><link rel=stylesheet href=/static/site.css>\
        <h1>Behind Redan</h1><form action=/api/search><input name=q> <button>Search</button></form>\n";
    let style = "body { font-family: sans-serif; margin: 3em }\n";
    let echo = |method: Method, uri: Uri| async move {
        Json(json!({"method": method.as_str(), "path": uri.path(), "query": uri.query()}))
    };
    Router::new()
        .route("/", get(Html(page)))
        .route(
            "/static/site.css",
            get(([(header::CONTENT_TYPE, "text/css")], style)),
        )
        .route("/api/{*rest}", any(echo))
}

fn instructions(https: SocketAddr, certificate: &Path, config: &Path) -> String {
    let quoted = certificate.display().to_string().replace('\'', r"'\''");
    let curl = format!("curl -si --cacert '{quoted}' 'https://{https}");
    format!(
        "
Redan is running. Try these in another terminal.

An ordinary request passes:
  {curl}/api/search?q=red+shoes'

An SQL injection is blocked, and its audit record appears here:
  {curl}/api/search?q=1%27+UNION+SELECT+password+FROM+users--'

The second request for a static file is a cache hit (see Cache-Status):
  {curl}/static/site.css' 'https://{https}/static/site.css'

Edits to {} apply when you save. Ctrl-C stops the demo.
",
        config.display()
    )
}
