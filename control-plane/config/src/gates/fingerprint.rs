//! What stands between clients and each upstream.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::{Gates, RouteGates};
use crate::Route;

impl Gates {
    /// A text that changes with who may use the route, unless everyone may.
    pub fn audience(&self, route: &RouteGates) -> Option<String> {
        let auth = self.tokens_of(route).map(|(_, auth)| auth);
        let is_open = route.addresses.admit_all() && !route.internal_only && route.auth.is_none();
        let token = auth.map(|auth| {
            let claims = (&auth.required_claims, &auth.required_scopes);
            (&auth.issuer, &auth.audiences, claims)
        });
        let internal = route.internal_only.then_some(&self.internal_networks);
        let service = self.forward_of(route).map(|profile| profile.url.as_str());
        let other = service.or(self.passwords_of(route).and(route.auth.as_deref()));
        let other = other.unwrap_or_default();
        (!is_open).then(|| format!("{:?} {internal:?} {token:?}{other}", route.addresses))
    }

    /// Open routes count too, since taking one away also narrows who reaches the upstream.
    pub(crate) fn fingerprint_upstreams(&mut self, routes: &[Route]) {
        let of_server = Sha256::new_with_prefix(format!("{:?}", self.addresses));
        let mut hashes = BTreeMap::new();
        // The order of routes in the file has no meaning.
        for (name, route) in BTreeMap::from_iter(routes.iter().map(|r| (&r.name, r))) {
            let audience = self.audience(&self.routes[name]);
            for upstream in route.action.proxy().iter().flat_map(|p| p.upstreams.keys()) {
                let start = || (of_server.clone(), !self.addresses.admit_all());
                let (hash, is_gated) = hashes.entry(upstream).or_insert_with(start);
                hash.update(format!("{name} {audience:?}\n"));
                *is_gated |= audience.is_some();
            }
        }
        let text = |hash: Sha256| crate::text::hex(&hash.finalize());
        let gated = hashes.into_iter().filter(|(_, (_, is_gated))| *is_gated);
        self.upstreams = gated
            .map(|(name, (hash, _))| (name.clone(), text(hash)))
            .collect();
    }
}
