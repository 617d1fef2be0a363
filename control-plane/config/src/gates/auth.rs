//! `[auth_profile.NAME]`.

use std::collections::BTreeMap;
use std::path::Path;

use super::{
    Claim, Endpoint, KeyPath, Login, Scalar, TokenSource, claims, header_name, is_plain_name, jwks,
    kind_and_name,
};
use crate::diagnostic::{Fault, at};
use crate::schema::gates::{self as schema, Audience};
use crate::{Inputs, tls};

/// One `[auth_profile]`.
pub struct Auth {
    pub issuer: String,
    /// Empty for any.
    pub audiences: Vec<String>,
    pub keys: Keys,
    pub refresh_secs: u32,
    /// PEM text, in place of the system's roots.
    pub roots: Option<String>,
    pub sources: Vec<TokenSource>,
    pub forward_token: bool,
    pub require_expiry: bool,
    pub clock_skew_secs: u32,
    pub required_claims: Vec<(Claim, Vec<Scalar>)>,
    pub required_scopes: Vec<String>,
    pub claim_headers: BTreeMap<String, Claim>,
    pub login: Option<Login>,
}

/// Where the keys that sign tokens come from.
pub enum Keys {
    /// The key set as JSON.
    Local(String),
    Remote(Box<Endpoint>),
    Discovered,
}

impl Auth {
    pub(super) fn validate(
        table: &KeyPath,
        (issuer, written): (&str, &schema::Auth),
        folder: &Path,
        inputs: &mut Inputs,
        warnings: &mut Vec<Fault>,
    ) -> Result<Self, Fault> {
        let roots =
            (written.ca_path.as_ref()).map(|path| tls::read_roots(&folder.join(path), inputs));
        let roots = roots
            .transpose()
            .map_err(|cause| table.fault("ca_path", cause))?;
        let login = written.login.as_ref();
        let login =
            login.map(|login| Login::validate(&table.within("login"), login, folder, inputs));
        let sources = sources(table, written, warnings)?;
        let auth = Self {
            issuer: issuer.trim().to_owned(),
            keys: keys(table, written, roots.as_deref(), folder, inputs)?,
            audiences: audiences(table, written)?,
            refresh_secs: seconds(table, "jwks_refresh_secs", written.jwks_refresh_secs, 300)?,
            roots,
            forward_token: written.forward_token.unwrap_or(true),
            require_expiry: written.require_expiry.unwrap_or(true),
            clock_skew_secs: seconds(table, "clock_skew_secs", written.clock_skew_secs, 60)?,
            required_claims: claims::required(table, &written.require_claims)?,
            required_scopes: claims::scopes(table, "require_scopes", &written.require_scopes)?,
            claim_headers: claims::headers(table, &written.claim_headers, &sources)?,
            sources,
            login: login.transpose()?,
        };
        if auth.issuer.is_empty() {
            return Err(table.fault("issuer", "`issuer` is empty"));
        }
        if auth.needs_discovery() {
            Endpoint::new(&auth.issuer, auth.roots.as_deref()).map_err(|cause| {
                let fault = table.fault("issuer", format!("the issuer's URL {cause}"));
                fault.help(
                    "it is used for discovery: with `login`, or without `jwks_path` and `jwks_url`",
                )
            })?;
        }
        Ok(auth)
    }

    pub(super) fn reads_query(&self) -> bool {
        let in_query = |source: &TokenSource| matches!(source, TokenSource::Query(_));
        self.login.is_some() || self.sources.iter().any(in_query)
    }

    pub fn needs_discovery(&self) -> bool {
        matches!(self.keys, Keys::Discovered) || self.login.is_some()
    }
}

fn keys(
    table: &KeyPath,
    written: &schema::Auth,
    roots: Option<&str>,
    folder: &Path,
    inputs: &mut Inputs,
) -> Result<Keys, Fault> {
    let idle = |key| table.fault(key, format!("`{key}` has no effect with `jwks_path`"));
    match (&written.jwks_path, &written.jwks_url) {
        (None, None) => Ok(Keys::Discovered),
        (None, Some(url)) => Endpoint::new(url, roots)
            .map(|endpoint| Keys::Remote(endpoint.into()))
            .map_err(|cause| table.fault("jwks_url", format!("the URL of the keys {cause}"))),
        (Some(_), Some(_)) => Err(idle("jwks_url")),
        (Some(_), None) if written.jwks_refresh_secs.is_some() => Err(idle("jwks_refresh_secs")),
        (Some(_), None) if roots.is_some() && written.login.is_none() => Err(idle("ca_path")),
        (Some(path), None) => {
            let path = folder.join(path);
            let text = inputs
                .read(&path)
                .map_err(|error| format!("cannot be read: {error}"));
            let keys = text
                .and_then(|text| jwks::signing_keys(&text))
                .map(Keys::Local);
            keys.map_err(|cause| table.fault("jwks_path", format!("{} {cause}", path.display())))
        }
    }
}

fn audiences(table: &KeyPath, written: &schema::Auth) -> Result<Vec<String>, Fault> {
    let names: Vec<_> = match (&written.audience, &written.login) {
        (Some(Audience::One(name)), _) => vec![name.trim()],
        (Some(Audience::Several(names)), _) => names.iter().map(|name| name.trim()).collect(),
        (None, login) => login.iter().map(|login| login.client_id.trim()).collect(),
    };
    match names.as_slice() {
        ["*"] => Ok(Vec::new()),
        names if names.is_empty() || names.contains(&"") || names.contains(&"*") => {
            let fault = table.fault("audience", "`audience` must name this service");
            Err(fault.help("write \"*\" alone to take tokens that were made for any service"))
        }
        names => Ok(names.iter().map(|name| name.to_string()).collect()),
    }
}

fn sources(
    table: &KeyPath,
    written: &schema::Auth,
    warnings: &mut Vec<Fault>,
) -> Result<Vec<TokenSource>, Fault> {
    let default = vec!["header:authorization".to_owned()];
    let listed = written.token_from.as_ref().unwrap_or(&default);
    let fault = |message: String| table.fault("token_from", message);
    if listed.is_empty() && written.login.is_none() {
        return Err(fault("`token_from` is empty".to_owned()));
    }
    let withheld = written.forward_token == Some(false);
    let mut sources = Vec::new();
    for text in listed {
        let (kind, name) = kind_and_name(text);
        sources.push(match kind.as_str() {
            "header" => TokenSource::Header(header_name(name).map_err(fault)?),
            "cookie" if is_plain_name(name) => TokenSource::Cookie(name.to_owned()),
            // To remove one parameter, Envoy decodes all others, and so changes their meaning.
            "query" if withheld => {
                let message = "a token in the query cannot be kept from the upstream";
                return Err(table.fault("forward_token", message));
            }
            "query" if is_plain_name(name) => TokenSource::Query(name.to_owned()),
            _ => {
                return Err(fault(format!("`{text}` is not a place for a token"))
                    .help("write \"header:NAME\", \"cookie:NAME\" or \"query:NAME\""));
            }
        });
    }
    let in_cookie = |source: &TokenSource| matches!(source, TokenSource::Cookie(_));
    if withheld && (written.login.is_some() || sources.iter().any(in_cookie)) {
        let message = "a token in a cookie still reaches the upstream";
        warnings.push(table.fault("forward_token", message));
    }
    Ok(sources)
}

fn seconds(table: &KeyPath, key: &str, written: Option<u32>, default: u32) -> Result<u32, Fault> {
    Ok(table.between(key, written, 1..=86_400)?.unwrap_or(default))
}

/// Envoy 1.37's filter has one client, whatever the route.
pub(super) fn refuse_several_logins(profiles: &BTreeMap<String, Auth>) -> Result<(), Fault> {
    let mut with_login = profiles.iter().filter(|(_, auth)| auth.login.is_some());
    match (with_login.next(), with_login.next()) {
        (Some((first, _)), Some((second, _))) => Err(Fault::new(
            at!["auth_profile", second.as_str(), "login"],
            format!("only one profile can have a `login`, and `{first}` has one"),
        )),
        _ => Ok(()),
    }
}
