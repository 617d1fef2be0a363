//! The three kinds of `[auth_profile.NAME]`.

use std::path::Path;

use super::{Auth, ForwardAuth, Gates, KeyPath, is_plain_name, passwords, unused};
use crate::diagnostic::{Fault, at};
use crate::protection::Key;
use crate::{Inputs, Route, schema};

/// Checks every profile, and gives `gates` those that routes use.
pub(super) fn validate(
    gates: &mut Gates,
    (file, routes): (&schema::File, &[Route]),
    folder: &Path,
    inputs: &mut Inputs,
    warnings: &mut Vec<Fault>,
) -> Result<(), Fault> {
    for (name, written) in &file.auth_profile {
        let table = KeyPath(at!["auth_profile", name.as_str()]);
        if !is_plain_name(name) {
            let message =
                format!("the name `{name}` may hold only letters, digits, `-`, `_` and `.`");
            return Err(Fault::new(table.0, message));
        }
        let uses = |route: &Route| route.sources.name(file, Key::AuthProfile) == Some(name);
        let is_used = routes.iter().any(uses);
        if !is_used {
            warnings.push(unused("auth_profile", name));
        }
        if written.forward_url.is_none() {
            let keys = [("forward_headers", written.forward_headers.is_some())];
            table.refuse(&keys, "needs `forward_url`")?;
        }
        match (
            &written.issuer,
            &written.forward_url,
            &written.htpasswd_path,
        ) {
            (Some(issuer), None, None) => {
                let profile = Auth::validate(&table, (issuer, written), folder, inputs, warnings)?;
                if profile.reads_query() && file.access_log.as_ref().is_some_and(|log| log.query) {
                    let message = format!(
                        "the log would hold the tokens or login codes of the profile `{name}`"
                    );
                    return Err(Fault::new(at!["access_log", "query"], message));
                }
                gates.auth.extend(is_used.then(|| (name.clone(), profile)));
            }
            (None, Some(url), None) => {
                table.refuse(&written.token_keys(), "needs `issuer`")?;
                let profile = ForwardAuth::validate(&table, (url, written), folder, inputs)?;
                // Envoy 1.37's filter has one service, whatever the route.
                if is_used && let Some((first, _)) = gates.forward.replace((name.clone(), profile))
                {
                    let message =
                        format!("only one profile can have a `forward_url`, and `{first}` has one");
                    return Err(table.fault("forward_url", message));
                }
            }
            (None, None, Some(path)) => {
                table.refuse(&written.token_keys(), "needs `issuer`")?;
                table.refuse(
                    &[("ca_path", written.ca_path.is_some())],
                    "has no effect here",
                )?;
                let users = passwords::read(&table, &folder.join(path), inputs)?;
                gates
                    .passwords
                    .extend(is_used.then(|| (name.clone(), users)));
            }
            _ => {
                let message = "a profile has one of `issuer`, `forward_url` and `htpasswd_path`";
                return Err(Fault::new(table.0, message));
            }
        }
    }
    Ok(())
}
