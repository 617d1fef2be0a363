//! Links to the site itself, such as a login's `next`.

use crate::host::Host;
use crate::plan::Profile;
use crate::request::Request;

/// Whether `text` is a URL of the site that the request went to, sent from one of its pages. A
/// client can put any address into its headers, so the profile must know the site by that name.
pub(super) fn has_url(text: &[u8], request: &Request, profile: &Profile, host: &dyn Host) -> bool {
    let pages = ["origin", "referer"]
        .into_iter()
        .filter_map(|name| request.header(name));
    authority(text).is_some_and(|linked| {
        request.header("host") == Some(linked)
            && pages.filter_map(authority).any(|page| page == linked)
            && profile.own_hosts.iter().any(|own| names(own, linked, host))
    })
}

fn authority(url: &[u8]) -> Option<&[u8]> {
    let rest = url
        .strip_prefix(b"http://")
        .or_else(|| url.strip_prefix(b"https://"))?;
    rest.split(|byte| b"/?".contains(byte)).next()
}

/// Other ports of the site's address are other services. So a name without a port stands for the
/// scheme's own, and for the one that Envoy listens on.
fn names(own: &str, linked: &[u8], host: &dyn Host) -> bool {
    match linked.to_ascii_lowercase().strip_prefix(own.as_bytes()) {
        Some([]) => true,
        Some([b':', port @ ..]) => {
            (host.server()).is_some_and(|server| server.port().to_string().as_bytes() == port)
        }
        _ => false,
    }
}
