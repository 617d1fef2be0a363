//! Static sites.

mod reload;
mod serving;
mod validation;

use std::fs;

use redan_harness::{Redan, Reply, Site, request, send};

/// Keys that are appended belong to the route.
const PUBLIC: &str = "[[route]]\npath = '/{*rest}'\nmode = 'static'\nroot = 'public'\n";

/// Writes a file, and the folders that lead to it.
fn put(site: &Site, name: &str, content: impl AsRef<[u8]>) {
    fs::create_dir_all(site.path(name).parent().unwrap()).unwrap();
    site.write(name, content);
}

async fn ask(redan: &Redan, method: &str, target: &str, headers: &[(&str, &str)]) -> Reply {
    send(redan.http, request(method, target, headers, "")).await
}
