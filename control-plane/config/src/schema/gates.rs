//! `[cors_profile.NAME]` and `[auth_profile.NAME]`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cors {
    /// The allowed origins, such as `"https://app.example.com"` and `"https://*.example.com"`, or
    /// `"*"` for all.
    pub origins: Vec<String>,
    /// The methods that a preflight permits, or `["*"]`. Default: `["GET", "HEAD", "POST"]`.
    pub methods: Option<Vec<String>>,
    /// The request headers that a preflight permits, or `["*"]`. Default:
    /// `["authorization", "content-type"]`.
    pub headers: Option<Vec<String>>,
    /// The response headers that a page may read, beyond those that browsers always show.
    /// Default: `["retry-after", "www-authenticate"]`.
    pub expose_headers: Option<Vec<String>>,
    /// Lets pages send cookies. No list may then contain `"*"`. Default: `false`.
    #[serde(default)]
    pub credentials: bool,
    /// How long a browser may cache a preflight response. Default: 600.
    pub max_age_secs: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Auth {
    /// The token's `iss`, exactly. Without `jwks_path` and `jwks_url`, the keys are found from this
    /// URL by OpenID Connect discovery.
    pub issuer: Option<String>,
    /// In place of `issuer`, the URL of a service that decides on each request, such as Authelia or
    /// oauth2-proxy. If it ends in `/`, the request's path is appended.
    pub forward_url: Option<String>,
    /// The headers of that service's answer that the upstream gets. Clients cannot send them, except
    /// `authorization`. Default: Authelia's `Remote-*` and oauth2-proxy's `X-Auth-Request-*`, for the user, the
    /// groups, the name and the email address.
    pub forward_headers: Option<Vec<String>>,
    /// In place of `issuer`, a file from `htpasswd -s`, for basic authentication. It is watched.
    pub htpasswd_path: Option<PathBuf>,
    /// A name, or a list of which the token's `aud` must contain one. `"*"` accepts any audience.
    /// Required, unless `login` is set: the default is then its `client_id`.
    pub audience: Option<Audience>,
    /// A file with the issuer's keys as a JSON Web Key Set. It is watched.
    pub jwks_path: Option<PathBuf>,
    /// Where Envoy fetches the issuer's keys. It must be `https`, except on loopback.
    pub jwks_url: Option<String>,
    /// How often the keys are refreshed. Default: 300.
    pub jwks_refresh_secs: Option<u32>,
    /// A PEM file with the roots that verify the provider. Default: the system's.
    pub ca_path: Option<PathBuf>,
    /// Where a token may be: `"header:NAME"`, `"cookie:NAME"` or `"query:NAME"`. Default:
    /// `["header:authorization"]`, after `Bearer`.
    pub token_from: Option<Vec<String>>,
    /// Whether the upstream gets the header that carried the token. Default: `true`.
    pub forward_token: Option<bool>,
    /// Rejects tokens without `exp`. Default: `true`.
    pub require_expiry: Option<bool>,
    /// By how much the issuer's clock may differ from Envoy's. Default: 60.
    pub clock_skew_secs: Option<u32>,
    /// Required claims, each with a value or a list of alternatives. A claim that is an array must
    /// contain the value. Other tokens get 403. Default: none.
    #[serde(default)]
    pub require_claims: BTreeMap<String, serde_json::Value>,
    /// Scopes that must all be in the token's `scope` or `scp`. Default: none.
    #[serde(default)]
    pub require_scopes: Vec<String>,
    /// Request headers for the upstream, each with the claim that fills it. Clients cannot send
    /// these headers, on any route. Default: none.
    #[serde(default)]
    pub claim_headers: BTreeMap<String, String>,
    /// Sends browsers without a token to the issuer's login page. Default: they get 401.
    pub login: Option<Login>,
}

impl Auth {
    /// The keys that are about tokens, and whether each is written.
    pub fn token_keys(&self) -> [(&'static str, bool); 12] {
        [
            ("audience", self.audience.is_some()),
            ("jwks_path", self.jwks_path.is_some()),
            ("jwks_url", self.jwks_url.is_some()),
            ("jwks_refresh_secs", self.jwks_refresh_secs.is_some()),
            ("token_from", self.token_from.is_some()),
            ("forward_token", self.forward_token.is_some()),
            ("require_expiry", self.require_expiry.is_some()),
            ("clock_skew_secs", self.clock_skew_secs.is_some()),
            ("login", self.login.is_some()),
            ("require_claims", !self.require_claims.is_empty()),
            ("require_scopes", !self.require_scopes.is_empty()),
            ("claim_headers", !self.claim_headers.is_empty()),
        ]
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a name in quotes, or a list of names")]
pub enum Audience {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    /// The OAuth client id registered with the provider.
    pub client_id: String,
    /// A file with the client's secret. It is watched, and a new secret ends all sessions.
    pub client_secret_path: PathBuf,
    /// The scopes to request, besides `openid`. Default: none.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// The path to which the provider sends browsers back. Default: `"/oauth2/callback"`.
    pub callback_path: Option<String>,
    /// The path that ends a session. Default: `"/oauth2/logout"`.
    pub logout_path: Option<String>,
}
