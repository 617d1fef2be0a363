//! A request's head, kept because Envoy no longer shows it when the response arrives.

use std::cell::{Cell, OnceCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use redan_cache_core::{
    Bound, Cache, Fields, Profile, Request, forwards_certificate, may_be_authenticated_in_mesh,
    shows_authentication,
};
use redan_filter_support::{HeaderMap, Headers, Property, route_metadata};
use redan_routing::Facts;

use crate::calls;
use crate::root::{Order, Settings};
use crate::worker::{Envoy, with_cache};

/// Beyond this, a VM lets requests pass without the cache. It is 60,000 ordinary ones.
const MAX_HELD: usize = 128 << 20;

thread_local! {
    static HELD: Cell<usize> = const { Cell::new(0) };
}

pub struct Asked {
    pub settings: Rc<Settings>,
    pub headers: Headers,
    route: Vec<u8>,
    cluster: Vec<u8>,
    bound: Bound,
    has_body: bool,
    /// Only [`Order::Marked`] asks for this.
    passed_rbac: bool,
    authenticated: OnceCell<bool>,
    client_address: OnceCell<String>,
}

impl Asked {
    pub fn read(settings: Rc<Settings>, has_body: bool) -> Option<Rc<Self>> {
        let headers = HeaderMap::Request.read().ok()?;
        let route = Property::ROUTE_NAME.get().unwrap_or_default();
        let bound = settings.routes.choose(&Facts {
            route: &route,
            metadata: &route_metadata,
            authority: headers.get(":authority").unwrap_or_default(),
            target: headers.get(":path").unwrap_or_default(),
        });
        // In a mesh, routes to different services can have one name, and clients choose `Host`.
        let mut cluster = match settings.routes.get(bound) {
            (Some(_), listed) if listed.is_none_or(|route| route.upstream.is_none()) => {
                Property::CLUSTER_NAME.get().unwrap_or_default()
            }
            _ => Vec::new(),
        };
        // What was stored behind an RBAC filter is out of reach once the cache is ahead of it.
        let passed_rbac = settings.order == Order::Marked && Property::RBAC_RESULT.get().is_some();
        if passed_rbac {
            cluster.extend(b"\0rbac");
        }
        let asked = Self {
            settings,
            headers,
            route,
            cluster,
            bound,
            has_body,
            passed_rbac,
            authenticated: OnceCell::new(),
            client_address: OnceCell::new(),
        };
        HELD.set(HELD.get() + asked.size());
        (HELD.get() <= MAX_HELD).then(|| Rc::new(asked))
    }

    pub fn with_cache<T>(
        &self,
        action: impl FnOnce(&mut Cache<Envoy>, &Request<'_>, Duration) -> T,
    ) -> Option<T> {
        let routes = &self.settings.routes;
        let (profile, listed) = routes.get(self.bound);
        with_cache(|cache, now| {
            let request = Request {
                headers: Fields(&self.headers.to_vec()),
                has_body: self.has_body,
                route: &self.route,
                cluster: &self.cluster,
                upstream: listed.and_then(|route| route.upstream.as_deref()),
                edits_caching: listed.is_some_and(|route| route.edits_caching),
                profile,
                key_rules: routes.key_rules(),
                can_call: self.settings.refresh_cluster.is_some() && calls::are_possible(now),
                authenticated: &|| self.is_authenticated(),
            };
            action(cache, &request, now)
        })
    }

    /// Envoy can tell only in the request's own callbacks, so one of those must ask first.
    pub fn is_authenticated(&self) -> bool {
        let ask = || {
            let fields = self.headers.to_vec();
            let in_mesh = |profile: &Profile| {
                let place = (&self.route[..], &self.cluster[..]);
                may_be_authenticated_in_mesh(place, Fields(&fields), &profile.key)
            };
            self.settings.routes.get(self.bound).0.is_some_and(in_mesh)
                || (Property::FILTER_METADATA.get()).is_some_and(|all| shows_authentication(&all))
                || Property::CLIENT_CERTIFICATE
                    .get()
                    .is_some_and(|has| has == [1])
                    && !forwards_certificate(Fields(&fields))
        };
        self.settings.detect_authentication && *self.authenticated.get_or_init(ask)
    }

    /// When the response has come: whether an RBAC filter judged the request only after the cache.
    pub fn preceded_rbac(&self) -> bool {
        self.settings.order == Order::Marked
            && !self.passed_rbac
            && Property::RBAC_RESULT.get().is_some()
    }

    /// Without its port. Envoy tells this, too, only in the request's own callbacks.
    pub fn client_address(&self) -> &str {
        self.client_address.get_or_init(|| {
            let peer = Property::SOURCE_ADDRESS.get().unwrap_or_default();
            let peer = String::from_utf8_lossy(&peer).parse::<SocketAddr>();
            peer.map_or_else(|_| String::new(), |peer| peer.ip().to_string())
        })
    }

    /// With the key and the selector that the cache makes of it.
    fn size(&self) -> usize {
        2 * self.headers.size()
    }
}

impl Drop for Asked {
    fn drop(&mut self) {
        HELD.set(HELD.get() - self.size());
    }
}
