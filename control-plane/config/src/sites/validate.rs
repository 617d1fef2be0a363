//! Routes with `mode = "static"`, and the folders that they serve.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diagnostic::{Fault, at};
use crate::schema;
use crate::sites::{Allowance, Folder, Mount, Sites};
use crate::{Inputs, PathPattern, Route, Segment};

/// How many skipped entries a warning names.
const SKIPPED_SHOWN: usize = 5;

/// Reads every static route's folder. Routes that name the same one share it.
pub fn load(
    file: &schema::File,
    routes: &[Route],
    base: &Path,
    inputs: &mut Inputs,
    warnings: &mut Vec<Fault>,
) -> Result<Sites, Fault> {
    let mut sites = Sites::new();
    let mut folders = BTreeMap::<PathBuf, Arc<Folder>>::new();
    let mut allowance = Allowance::default();
    for route in routes {
        let (index, written) = (route.index, &file.route[route.index]);
        let Some(root) = &written.root else { continue };
        let fault = |key: &str, message: String| Fault::new(at!["route", index, key], message);
        // A part of the route is narrower, and serves the same files at the same URLs.
        let start = written.path.as_deref().unwrap_or_default().trim();
        let depth = depth(start).ok_or_else(|| {
            let whole = format!("{}/{{*rest}}", start.trim_end_matches('/'));
            fault("path", "a static route's path ends with `/{*rest}`".into())
                .help(format!("write `{whole}`"))
        })?;
        // An empty `root` is the configuration's own folder, and is refused as such.
        let path = Path::new(".").join(base).join(root);
        inputs.watch(&path);
        let unusable = |cause| fault("root", format!("cannot serve {}: {cause}", root.display()));
        let real = path.canonicalize().map_err(|e| unusable(e.to_string()))?;
        if let Some(secret) = secret_within(&real, file, base) {
            let help = "keep the site in a folder of its own";
            return Err(unusable(format!("it holds {secret}")).help(help));
        }
        let folder = match folders.get(&real) {
            Some(folder) => folder.clone(),
            None => {
                let read = Folder::read(&real, inputs, &mut allowance);
                let folder = Arc::new(read.map_err(|error| unusable(format!("{error:#}")))?);
                warnings.extend(skipped(root, &folder).map(|message| fault("root", message)));
                folders.insert(real, folder.clone());
                folder
            }
        };
        let spa = written.spa;
        if spa && !folder.has_index_page() {
            let message = format!("`spa` needs an index.html in {}", root.display());
            return Err(fault("spa", message));
        }
        let name = route.site.clone().unwrap_or_else(|| route.name.clone());
        sites.insert(name, Mount { folder, depth, spa });
    }
    Ok(sites)
}

/// How many segments come before the rest.
fn depth(path: &str) -> Option<usize> {
    let path: PathPattern = path.parse().ok()?;
    let (last, before) = path.segments().split_last()?;
    (*last == Segment::Rest).then_some(before.len())
}

fn secret_within(root: &Path, file: &schema::File, base: &Path) -> Option<&'static str> {
    let base = Path::new(".").join(base);
    let holds = |path: &Path| path.canonicalize().is_ok_and(|p| p.starts_with(root));
    let client_keys = file.upstreams.values().flat_map(|entry| &entry.0.key_path);
    let server_keys = file.tls.iter().flat_map(schema::Tls::key_paths);
    let ports = [
        &file.admin.key_path,
        &file.admin.token_path,
        &file.xds.key_path,
    ];
    let profiles = || file.auth_profile.values();
    let logins = profiles()
        .flat_map(|auth| &auth.login)
        .map(|login| &login.client_secret_path);
    // A set of public keys may well be served. `k` is an HMAC secret.
    let has_secret = |path: &&PathBuf| {
        let text = std::fs::read_to_string(base.join(path)).unwrap_or_default();
        text.contains("\"k\"")
    };
    let key_sets = profiles()
        .flat_map(|auth| &auth.jwks_path)
        .filter(has_secret);
    let secrets = (server_keys.map(|path| (path, "the private key")))
        .chain(client_keys.map(|path| (path, "the private key for an upstream")))
        .chain(
            ports
                .into_iter()
                .flatten()
                .map(|path| (path, "a secret of [admin] or [xds]")),
        )
        .chain(
            logins
                .chain(key_sets)
                .map(|path| (path, "the secret of an auth profile")),
        );
    let password = file.store.iter().flat_map(|store| &store.password_path);
    let secrets = secrets.chain(password.map(|path| (path, "the store's password")));
    let mut all = secrets.map(|(path, what)| (base.join(path), what));
    match holds(&base) {
        true => Some("this configuration"),
        false => all.find(|(path, _)| holds(path)).map(|(_, what)| what),
    }
}

fn skipped(root: &Path, folder: &Folder) -> Option<String> {
    let shown = folder.skipped.iter().take(SKIPPED_SHOWN);
    let shown = shown.map(|(path, why)| format!("{} ({why})", path.display()));
    let more = folder.skipped.len().saturating_sub(SKIPPED_SHOWN);
    let list: Vec<_> = (shown.chain((more > 0).then(|| format!("and {more} more")))).collect();
    (!list.is_empty()).then(|| format!("not served from {}: {}", root.display(), list.join(", ")))
}
