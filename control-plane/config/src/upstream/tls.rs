//! How an `https` upstream is verified, and what it is shown.

use std::env;
use std::path::Path;

use super::{Host, KeyPath, Scheme};
use crate::diagnostic::Fault;
use crate::tls::{Certificate, load_pair, read_roots};
use crate::{Inputs, schema};

/// Where Debian, Red Hat, SUSE and Alpine keep the public roots.
const SYSTEM_ROOTS: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// What an `https` upstream may set beside its roots.
#[derive(Default)]
pub struct Identities {
    /// What certificates must carry, in place of each endpoint's own host.
    pub server_name: Option<Host>,
    pub client: Option<Certificate>,
}

/// The roots that an upstream's certificate must chain to.
#[derive(Debug)]
pub enum Trust {
    /// The path of the system's bundle.
    System(String),
    Pem(String),
}

pub(super) fn validate(
    place: &KeyPath,
    written: &schema::Upstream,
    scheme: Scheme,
    folder: &Path,
    inputs: &mut Inputs,
) -> Result<(Option<Trust>, Identities), Fault> {
    if scheme == Scheme::Http {
        let keys = [
            ("ca_path", written.ca_path.is_some()),
            ("server_name", written.server_name.is_some()),
            ("cert_path", written.cert_path.is_some()),
            ("key_path", written.key_path.is_some()),
        ];
        return place
            .refuse(&keys, "needs an https URL")
            .map(|()| Default::default());
    }
    let trust = match &written.ca_path {
        None => system_roots(),
        Some(path) => read_roots(&folder.join(path), inputs).map(Trust::Pem),
    };
    let server_name = written.server_name.as_deref().map(|name| {
        let message = "`server_name` is a DNS name or an address, without scheme or port";
        Host::parse(name.trim()).ok_or_else(|| place.fault("server_name", message))
    });
    let trust = trust.map_err(|message| place.fault("ca_path", message))?;
    let identities = Identities {
        server_name: server_name.transpose()?,
        client: client(place, written, folder, inputs)?,
    };
    Ok((Some(trust), identities))
}

fn client(
    place: &KeyPath,
    written: &schema::Upstream,
    folder: &Path,
    inputs: &mut Inputs,
) -> Result<Option<Certificate>, Fault> {
    let pair = match (written.cert_path.clone(), written.key_path.clone()) {
        (None, None) => return Ok(None),
        (Some(_), None) => return Err(place.fault("cert_path", "`cert_path` needs `key_path`")),
        (None, Some(_)) => return Err(place.fault("key_path", "`key_path` needs `cert_path`")),
        (Some(cert_path), Some(key_path)) => schema::Pair {
            cert_path,
            key_path,
        },
    };
    load_pair(place, &pair, folder, inputs).map(Some)
}

pub(super) fn system_roots() -> Result<Trust, String> {
    (env::var("SSL_CERT_FILE").into_iter())
        .chain(SYSTEM_ROOTS.map(str::to_owned))
        .find(|path| Path::new(path).is_file())
        .map(Trust::System)
        .ok_or_else(|| {
            "found no system certificates to verify the upstream with: \
             install ca-certificates, or set `ca_path`"
                .to_owned()
        })
}
