//! Browser login. Envoy runs the authorization code flow and keeps the ID token in a cookie, which
//! the JWT filter then checks like any other token. So this filter alone opens no route.

use envoy_types::pb::envoy::config::common::mutation_rules::v3::{
    HeaderMutation as Mutation, header_mutation::Action,
};
use envoy_types::pb::envoy::config::core::v3::{
    HeaderValueOption, header_value_option::HeaderAppendAction,
};
use envoy_types::pb::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use envoy_types::pb::envoy::config::route::v3::route_match::PathSpecifier;
use envoy_types::pb::envoy::config::route::v3::{HeaderMatcher, RouteConfiguration, RouteMatch};
use envoy_types::pb::envoy::extensions::filters::http::header_mutation::v3::{
    HeaderMutation, HeaderMutationPerRoute, Mutations,
};
use envoy_types::pb::envoy::extensions::filters::http::oauth2::v3::o_auth2_credentials::{
    CookieNames, TokenFormation,
};
use envoy_types::pb::envoy::extensions::filters::http::oauth2::v3::{
    CookieConfig, CookieConfigs, OAuth2, OAuth2Config, OAuth2Credentials, cookie_config::SameSite,
    o_auth2_config::AuthType,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::pb::envoy::r#type::matcher::v3::{PathMatcher, path_matcher};
use envoy_types::util::pack_any;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use prost::Name;
use redan_config::gates::{Auth, Endpoint, Gates, Login, TokenSource};
use ring::hmac;

use super::jwt::{self, ID_TOKEN};
use super::{Setting, discovered, fixed, insert_filter, secrets, setting, switched_on};
use crate::Snapshot;
use crate::proto::{flag, literal, millis, regex_matcher, set_header, string_matcher};
use crate::refusal::refusal;
use crate::runtime::{Issuer, Provider, Providers};

pub const FILTER: &str = "redan.login";

const LOGOUT_FILTER: &str = "redan.logout";

/// It stands before the login filter, to see its replies.
pub fn logout_filter() -> HttpFilter {
    fixed(LOGOUT_FILTER, HeaderMutation::default())
}

pub fn filter() -> HttpFilter {
    discovered(FILTER, vec![OAuth2::type_url(), HeaderMutation::type_url()])
}

fn profile(gates: &Gates) -> Option<(&Auth, &Login)> {
    (gates.auth.values()).find_map(|auth| Some((auth, auth.login.as_ref()?)))
}

pub fn insert(gates: &Gates, providers: &Providers, snapshot: &mut Snapshot) {
    let config = profile(gates).and_then(|(auth, login)| flow(auth, login, providers, snapshot));
    let filter = match config {
        Some(_) => pack_any(OAuth2 { config }),
        None => pack_any(HeaderMutation::default()),
    };
    insert_filter(FILTER, filter, snapshot);
}

/// Gives the flow's two paths to the filter, on each host that has a route with the login.
pub fn add_routes(gates: &Gates, providers: &Providers, table: &mut RouteConfiguration) {
    let Some((auth, login)) = profile(gates) else {
        return;
    };
    let entries = [&login.callback_path, &login.logout_path].map(|path| {
        let matcher = RouteMatch {
            path_specifier: Some(PathSpecifier::Path(path.clone())),
            ..Default::default()
        };
        let mut entry = refusal(matcher, 503, "authentication unavailable");
        entry.name = "login".to_owned();
        entry.typed_per_filter_config.extend([switched_on(FILTER)]);
        let query = logout_query(auth, providers).filter(|_| *path == login.logout_path);
        entry.typed_per_filter_config.extend(query);
        entry
    });
    for host in &mut table.virtual_hosts {
        if (host.routes.iter()).any(|entry| entry.typed_per_filter_config.contains_key(FILTER)) {
            host.routes.splice(..0, entries.clone());
        }
    }
}

fn flow(
    auth: &Auth,
    login: &Login,
    providers: &Providers,
    snapshot: &mut Snapshot,
) -> Option<OAuth2Config> {
    let provider = providers.get(&Issuer::of(auth))?;
    let authorization_endpoint = provider.authorization_endpoint.clone()?;
    let tokens = Endpoint::new(provider.token_endpoint.as_ref()?, auth.roots.as_deref()).ok()?;
    let with_token = auth.sources.iter().filter_map(|source| match source {
        TokenSource::Header(name) if name == "authorization" => Some(header(name, "(?i)bearer .*")),
        TokenSource::Header(name) => Some(header(name, ".+")),
        TokenSource::Cookie(_) | TokenSource::Query(_) => None,
    });
    let lax = Some(CookieConfig {
        same_site: SameSite::Lax.into(),
        ..Default::default()
    });
    Some(OAuth2Config {
        token_endpoint: Some(jwt::call("login_tokens", &tokens, snapshot)),
        authorization_endpoint,
        end_session_endpoint: end_session(provider).0.to_owned(),
        credentials: Some(credentials(login, snapshot)),
        auth_type: AuthType::BasicAuth.into(),
        auth_scopes: login.scopes.clone(),
        redirect_uri: format!(
            "%REQ(x-forwarded-proto)%://%REQ(:authority)%{}",
            login.callback_path
        ),
        redirect_path_matcher: path(&login.callback_path),
        signout_path: path(&login.logout_path),
        pass_through_matcher: with_token.collect(),
        // A script or an image cannot follow a redirect to a login page.
        deny_redirect_matcher: vec![header(
            "sec-fetch-mode",
            "cors|no-cors|same-origin|websocket",
        )],
        preserve_authorization_header: true,
        // A refresh need not bring a new ID token, without which the session would be of no use.
        use_refresh_token: flag(false),
        disable_access_token_set_cookie: true,
        disable_refresh_token_set_cookie: true,
        default_expires_in: millis(3_600_000),
        cookie_configs: Some(CookieConfigs {
            oauth_hmac_cookie_config: lax.clone(),
            oauth_expires_cookie_config: lax.clone(),
            id_token_cookie_config: lax.clone(),
            oauth_nonce_cookie_config: lax.clone(),
            code_verifier_cookie_config: lax,
            ..Default::default()
        }),
        ..Default::default()
    })
}

fn credentials(login: &Login, snapshot: &mut Snapshot) -> OAuth2Credentials {
    let client_secret = login.client_secret.as_bytes();
    // Derived, so that sessions hold on every node and across restarts.
    let key = hmac::Key::new(hmac::HMAC_SHA256, client_secret);
    let cookie_key = hmac::sign(&key, b"redan login cookies, version 1");
    let sent_secret = form_encoded(&login.client_secret);
    let both = [
        ("login_client_secret", sent_secret.as_bytes()),
        ("login_cookie_key", cookie_key.as_ref()),
    ];
    let [client_secret, cookie_key] = secrets::insert("login_secrets", both, snapshot);
    OAuth2Credentials {
        client_id: form_encoded(&login.client_id),
        token_secret: Some(client_secret),
        token_formation: Some(TokenFormation::HmacSecret(cookie_key)),
        cookie_names: Some(CookieNames {
            id_token: ID_TOKEN.to_owned(),
            ..Default::default()
        }),
        ..Default::default()
    }
}

/// RFC 6749, 2.3.1. Envoy puts both into `Authorization` as they are.
fn form_encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// The URL, and its query.
fn end_session(provider: &Provider) -> (&str, &str) {
    let url = provider.end_session_endpoint.as_deref().unwrap_or_default();
    url.split_once('?').unwrap_or((url, ""))
}

/// Envoy begins a query of its own, so the provider's is added to the redirect afterwards.
fn logout_query(auth: &Auth, providers: &Providers) -> Option<Setting> {
    let (_, query) = end_session(providers.get(&Issuer::of(auth))?);
    let location = format!("%RESP(location)%&{}", literal(query));
    let action = Some(Action::Append(HeaderValueOption {
        append_action: HeaderAppendAction::OverwriteIfExists.into(),
        ..set_header("location", &location)
    }));
    let mutations = Some(Mutations {
        response_mutations: vec![Mutation { action }],
        ..Default::default()
    });
    (!query.is_empty()).then(|| setting(LOGOUT_FILTER, HeaderMutationPerRoute { mutations }))
}

fn path(path: &str) -> Option<PathMatcher> {
    let exact = string_matcher(MatchPattern::Exact(path.to_owned()));
    Some(PathMatcher {
        rule: Some(path_matcher::Rule::Path(exact)),
    })
}

fn header(name: &str, expression: &str) -> HeaderMatcher {
    HeaderMatcher {
        name: name.to_owned(),
        header_match_specifier: Some(HeaderMatchSpecifier::StringMatch(regex_matcher(expression))),
        ..Default::default()
    }
}
