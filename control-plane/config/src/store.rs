//! `[store]`.

use std::fmt;
use std::path::{Path, PathBuf};

use redis::{Client, ConnectionAddr, IntoConnectionInfo, TlsCertificates};
use sha2::{Digest, Sha256};

use crate::address::Endpoint;
use crate::diagnostic::{Fault, at};
use crate::{Inputs, schema, tls};

/// Where the store keeps its records.
#[derive(Clone, PartialEq)]
pub enum Location {
    /// For a process without a file.
    Memory,
    File(PathBuf),
    Shared(Box<Server>),
}

#[derive(Clone)]
pub struct Server {
    pub client: Client,
    /// Where the embedded store would be.
    pub former_file: PathBuf,
    /// Of all settings, the password too.
    digest: [u8; 32],
}

impl PartialEq for Server {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

/// Never shows a password.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory => write!(f, "in memory"),
            Self::File(file) => write!(f, "{}", file.display()),
            Self::Shared(server) => write!(f, "at {}", server.client.get_connection_info().addr()),
        }
    }
}

pub(super) fn validate(
    file: &schema::File,
    own_file: PathBuf,
    folder: &Path,
    inputs: &mut Inputs,
    warnings: &mut Vec<Fault>,
) -> Result<Location, Fault> {
    let Some(written) = &file.store else {
        return Ok(Location::File(own_file));
    };
    let url = written.url.trim();
    // A fault quotes its line, and this one may hold a password.
    let in_url = |message: &str| match url.contains(['@', '?']) {
        true => Fault::new(at![], format!("`url` in [store] {message}")),
        false => Fault::new(at!["store", "url"], format!("`url` {message}")),
    };
    let beside = |key: &str, message: String| match url.contains(['@', '?']) {
        true => Fault::new(at![], format!("`{key}` in [store]: {message}")),
        false => Fault::new(at!["store", key], message),
    };
    let malformed = |_| {
        in_url("is not the address of Valkey or Redis")
            .help("write it like \"rediss://store.example.com:6379/0\"")
    };
    let mut info = url.into_connection_info().map_err(malformed)?;
    let mut digest = Sha256::new_with_prefix(url);
    if let Some(path) = &written.password_path {
        let text = inputs.read(&folder.join(path)).map_err(|error| {
            beside(
                "password_path",
                format!("cannot read {}: {error}", path.display()),
            )
        })?;
        digest.update(&text);
        let settings = info.redis_settings().clone().set_password(text.trim());
        info = info.set_redis_settings(settings);
    }
    match info.addr() {
        ConnectionAddr::TcpTls { insecure: true, .. } => {
            return Err(in_url("asks not to verify the server").help("name its CA in `ca_path`"));
        }
        ConnectionAddr::TcpTls { .. } => {}
        _ if written.ca_path.is_some() => {
            return Err(beside("ca_path", "roots need a rediss:// URL".to_owned()));
        }
        ConnectionAddr::Tcp(host, port) if !is_loopback(host, *port) => warnings.push(
            in_url("has no TLS, so bans, rules and ACME keys cross the network in clear text")
                .help("use rediss://"),
        ),
        _ => {}
    }
    let client = match &written.ca_path {
        None => Client::open(info),
        Some(path) => {
            let roots = tls::read_roots(&folder.join(path), inputs);
            let roots = roots.map_err(|message| beside("ca_path", message))?;
            digest.update(&roots);
            let (client_tls, root_cert) = (None, Some(roots.into()));
            Client::build_with_tls(
                info,
                TlsCertificates {
                    client_tls,
                    root_cert,
                },
            )
        }
    };
    Ok(Location::Shared(Box::new(Server {
        client: client.map_err(malformed)?,
        former_file: own_file,
        digest: digest.finalize().into(),
    })))
}

fn is_loopback(host: &str, port: u16) -> bool {
    crate::address::parse_host(host).is_ok_and(|host| Endpoint { host, port }.is_loopback())
}
