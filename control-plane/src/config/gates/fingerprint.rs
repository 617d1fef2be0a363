//! What stands between clients and each upstream.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::{Gates, RouteGates};
use crate::config::Route;

impl Gates {
    /// A text that changes with who may use the route, unless everyone may.
    pub fn audience(&self, route: &RouteGates) -> Option<String> {
        let auth = route.auth.as_ref().and_then(|name| self.auth.get(name));
        let is_open = route.addresses.admit_all() && !route.internal_only && auth.is_none();
        let token = auth.map(|auth| {
            let claims = (&auth.required_claims, &auth.required_scopes);
            (&auth.issuer, &auth.audiences, claims)
        });
        let internal = route.internal_only.then_some(&self.internal_networks);
        (!is_open).then(|| format!("{:?} {internal:?} {token:?}", route.addresses))
    }

    pub(in crate::config) fn fingerprint_upstreams(&mut self, routes: &[Route]) {
        let of_server = (!self.addresses.admit_all())
            .then(|| Sha256::new_with_prefix(format!("{:?}", self.addresses)));
        let mut hashes = BTreeMap::<_, Sha256>::new();
        // The order of routes in the file has no meaning.
        for (name, route) in BTreeMap::from_iter(routes.iter().map(|r| (&r.name, r))) {
            let audience = self.audience(&self.routes[name]);
            if audience.is_none() && of_server.is_none() {
                continue;
            }
            for upstream in route.action.proxy().iter().flat_map(|p| p.upstreams.keys()) {
                let start = || of_server.clone().unwrap_or_default();
                let hash = hashes.entry(upstream.clone()).or_insert_with(start);
                (audience.iter()).for_each(|audience| hash.update(format!("{name} {audience}\n")));
            }
        }
        let text = |hash: Sha256| hash.finalize().iter().map(|b| format!("{b:02x}")).collect();
        self.upstreams = hashes
            .into_iter()
            .map(|(name, hash)| (name, text(hash)))
            .collect();
    }
}
