//! A request's head, kept because Envoy no longer shows it when the response arrives.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use redan_cache_core::{
    Allowance, Binding, Profile, Request, Reservation, forwards_certificate,
    may_be_authenticated_in_mesh, shows_authentication,
};
use redan_filter_api::{Attribute, HeaderMap, Headers, Stream};
use redan_http::Fields;
use redan_routing::Facts;

use crate::settings::{FilterOrder, Settings};

pub struct RequestHead {
    /// A request keeps its configuration when a new one arrives.
    pub settings: Arc<Settings>,
    pub headers: Headers,
    route: Vec<u8>,
    cluster: Vec<u8>,
    binding: Binding,
    has_body: bool,
    /// Only [`FilterOrder::Marked`] asks for this.
    passed_rbac: bool,
    authenticated: OnceCell<bool>,
    _reservation: Reservation,
}

impl RequestHead {
    /// `None` if the host failed, or if `allowance` has no room for it.
    pub fn read(
        stream: &impl Stream,
        settings: Arc<Settings>,
        has_body: bool,
        allowance: &Allowance,
    ) -> Option<Rc<Self>> {
        let mut headers = stream.headers(HeaderMap::Request).ok()?;
        let route = stream.attribute(Attribute::RouteName).unwrap_or_default();
        let binding = settings.routes.choose(&Facts {
            route: &route,
            metadata: &|filter, key| stream.route_metadata(filter, key),
            authority: headers.get(":authority").unwrap_or_default(),
            target: headers.get(":path").unwrap_or_default(),
        });
        if let (Some(profile), _) = settings.routes.get(binding)
            && !profile.strip_cookies.is_empty()
            && let Some(cookies) = profile.remaining_cookies(Fields(&headers.to_vec()))
        {
            stream.remove_header(HeaderMap::Request, b"cookie").ok()?;
            if !cookies.is_empty() {
                (stream.add_header(HeaderMap::Request, b"cookie", &cookies)).ok()?;
            }
            headers = stream.headers(HeaderMap::Request).ok()?;
        }
        // In a mesh, routes to different services can have one name, and clients choose `Host`.
        let mut cluster = match settings.routes.get(binding) {
            (Some(_), listed) if listed.is_none_or(|route| route.upstream.is_none()) => {
                stream.attribute(Attribute::ClusterName).unwrap_or_default()
            }
            _ => Vec::new(),
        };
        // What was stored behind an RBAC filter is out of reach once the cache is ahead of it.
        let passed_rbac = settings.order == FilterOrder::Marked
            && stream.attribute(Attribute::RbacResult).is_some();
        if passed_rbac {
            cluster.extend(b"\0rbac");
        }
        Some(Rc::new(Self {
            // With the key and the selector that the cache makes of it.
            _reservation: allowance.reserve(2 * headers.size())?,
            settings,
            headers,
            route,
            cluster,
            binding,
            has_body,
            passed_rbac,
            authenticated: OnceCell::new(),
        }))
    }

    /// Runs `action` on the request as the cache's core sees it.
    pub fn with_request<T>(
        &self,
        can_call: bool,
        authenticated: &dyn Fn() -> bool,
        action: impl FnOnce(&Request<'_>) -> T,
    ) -> T {
        let Settings { config, routes, .. } = &*self.settings;
        let (profile, listed) = routes.get(self.binding);
        action(&Request {
            headers: Fields(&self.headers.to_vec()),
            has_body: self.has_body,
            route: &self.route,
            owner: routes.owner(self.binding),
            cluster: &self.cluster,
            upstream: listed.and_then(|route| route.upstream.as_deref()),
            edits_caching: listed.is_some_and(|route| route.edits_caching),
            profile,
            key_rules: routes.key_rules(),
            can_call: can_call && config.refresh_cluster.is_some(),
            authenticated,
        })
    }

    /// Whether Envoy has accepted credentials that the headers do not show. It is asked once.
    pub fn is_authenticated(&self, stream: &impl Stream) -> bool {
        let ask = || {
            let fields = Fields(&self.headers.to_vec());
            let in_mesh = |profile: &Profile| {
                may_be_authenticated_in_mesh((&self.route, &self.cluster), fields, &profile.key)
            };
            let attribute = |name| stream.attribute(name);
            self.settings
                .routes
                .get(self.binding)
                .0
                .is_some_and(in_mesh)
                || attribute(Attribute::FilterMetadata)
                    .is_some_and(|all| shows_authentication(&all))
                || attribute(Attribute::ClientCertificate).is_some_and(|has| has == [1])
                    && !forwards_certificate(fields)
        };
        self.settings.config.detect_authentication && *self.authenticated.get_or_init(ask)
    }

    /// When the response has come: whether an RBAC filter judged the request only after the cache.
    pub fn preceded_rbac(&self, stream: &impl Stream) -> bool {
        self.settings.order == FilterOrder::Marked
            && !self.passed_rbac
            && stream.attribute(Attribute::RbacResult).is_some()
    }
}
