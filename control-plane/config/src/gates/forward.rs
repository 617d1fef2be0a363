//! An `[auth_profile.NAME]` with `forward_url`: another service decides on each request.

use std::path::Path;

use http::Uri;

use super::{KeyPath, header_name};
use crate::diagnostic::Fault;
use crate::schema::gates as schema;
use crate::{Inputs, Protocol, Upstream, tls};

/// How Authelia and oauth2-proxy name the user.
const IDENTITY_HEADERS: [&str; 8] = [
    "remote-user",
    "remote-groups",
    "remote-name",
    "remote-email",
    "x-auth-request-user",
    "x-auth-request-groups",
    "x-auth-request-email",
    "x-auth-request-preferred-username",
];

/// Without these a request could not be routed, or framed.
const RESERVED: [&str; 9] = [
    "host",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-request-id",
    "cookie",
    "content-length",
    "transfer-encoding",
    "upgrade",
];

pub struct ForwardAuth {
    pub url: String,
    pub server: Upstream,
    /// With its query. If it ends in `/`, the request's own path follows.
    pub path: String,
    /// Those of its answer that the upstream gets.
    pub headers: Vec<String>,
}

impl ForwardAuth {
    pub(super) fn validate(
        table: &KeyPath,
        (url, written): (&str, &schema::Auth),
        folder: &Path,
        inputs: &mut Inputs,
    ) -> Result<Self, Fault> {
        let fault = |cause: &str| {
            (table.fault("forward_url", format!("the URL {cause}")))
                .help("write it like \"http://127.0.0.1:9091/api/authz/forward-auth\"")
        };
        let uri: Uri = url.trim().parse().map_err(|_| fault("is malformed"))?;
        let (Some(scheme), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(fault("must start with http:// or https://"));
        };
        if uri.path().ends_with('/') && uri.query().is_some() {
            return Err(fault(
                "cannot have a query, as the request's path follows a final `/`",
            ));
        }
        let roots = (written.ca_path.as_ref())
            .map(|path| tls::read_roots(&folder.join(path), inputs))
            .transpose()
            .map_err(|cause| table.fault("ca_path", cause))?;
        let server = Upstream::from_url(&format!("{scheme}://{authority}"), Protocol::Http1, roots);
        let headers = match &written.forward_headers {
            Some(names) => names.iter().map(|name| header(name)).collect(),
            None => Ok(IDENTITY_HEADERS.map(str::to_owned).into()),
        };
        let query = uri.query().map(|query| format!("?{query}"));
        Ok(Self {
            url: uri.to_string(),
            server: server.map_err(|cause| fault(&cause))?,
            path: format!("{}{}", uri.path(), query.unwrap_or_default()),
            headers: headers.map_err(|cause| table.fault("forward_headers", cause))?,
        })
    }
}

fn header(written: &str) -> Result<String, String> {
    let name = header_name(written)?;
    match RESERVED.contains(&name.as_str()) {
        true => Err(format!("`{name}` describes the request, and no user")),
        false => Ok(name),
    }
}
