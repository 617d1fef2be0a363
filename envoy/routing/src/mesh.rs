//! Route names that stay true while routes are edited, which those of a mesh do not.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mesh {
    /// The routes of users' own VirtualServices have no name, as they could take any.
    Istio,
    /// A rule with a name is `KIND/NAMESPACE/ROUTE/section/NAME`, as its number changes when
    /// another is put before it.
    EnvoyGateway,
}

impl Mesh {
    pub(crate) fn route_name<'a>(
        self,
        in_envoy: &'a [u8],
        metadata: &dyn Fn(&str, &str) -> Option<Vec<u8>>,
    ) -> Cow<'a, [u8]> {
        match self {
            Self::Istio => match metadata("istio", "config") {
                // Those that it makes of the Gateway API's routes have a `~`, which no stored name can.
                Some(source) if !source.contains(&b'~') => Cow::default(),
                _ => in_envoy.into(),
            },
            Self::EnvoyGateway => {
                // The Wasm host reads this key as a path.
                let Some(section) = metadata("envoy-gateway", "resources\x000\0sectionName") else {
                    return in_envoy.into();
                };
                let route = in_envoy.split(|&byte| byte == b'/').take(3);
                let parts = Vec::from_iter(route.chain([&b"section"[..], &section]));
                parts.join(&b'/').into()
            }
        }
    }
}
