//! `[auth_profile.NAME.login]`.

use std::path::Path;

use super::{KeyPath, claims};
use crate::diagnostic::Fault;
use crate::{Inputs, schema};

pub struct Login {
    pub client_id: String,
    pub client_secret: String,
    pub scopes: Vec<String>,
    pub callback_path: String,
    pub logout_path: String,
}

impl Login {
    pub(super) fn validate(
        table: &KeyPath,
        written: &schema::gates::Login,
        folder: &Path,
        inputs: &mut Inputs,
    ) -> Result<Self, Fault> {
        let file = folder.join(&written.client_secret_path);
        let secret = match inputs.read(&file).as_deref().map(str::trim) {
            Ok("") => Err(format!("{} is empty", file.display())),
            Ok(secret) => Ok(secret.to_owned()),
            Err(error) => Err(format!("cannot read {}: {error}", file.display())),
        };
        let mut scopes = claims::scopes(table, "scopes", &written.scopes)?;
        scopes.retain(|scope| scope != "openid");
        scopes.insert(0, "openid".to_owned());
        let login = Self {
            client_id: written.client_id.trim().to_owned(),
            client_secret: secret.map_err(|cause| table.fault("client_secret_path", cause))?,
            scopes,
            callback_path: path(
                table,
                "callback_path",
                &written.callback_path,
                "/oauth2/callback",
            )?,
            logout_path: path(table, "logout_path", &written.logout_path, "/oauth2/logout")?,
        };
        if login.client_id.is_empty() {
            return Err(table.fault("client_id", "`client_id` is empty"));
        }
        if login.callback_path == login.logout_path {
            return Err(table.fault(
                "logout_path",
                "`logout_path` must differ from `callback_path`",
            ));
        }
        Ok(login)
    }
}

fn path(
    table: &KeyPath,
    key: &str,
    written: &Option<String>,
    default: &str,
) -> Result<String, Fault> {
    let path = written.as_deref().unwrap_or(default).trim();
    let plain = |segment| super::is_plain_name(segment) && !matches!(segment, "." | "..");
    match path
        .strip_prefix('/')
        .is_some_and(|rest| rest.split('/').all(plain))
    {
        true => Ok(path.to_owned()),
        false => Err(table.fault(
            key,
            format!("`{key}` must be a plain path, like \"{default}\""),
        )),
    }
}
