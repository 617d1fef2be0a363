//! `redan init`: flags and the `wizard` make a [`Plan`], which settles into a `site`, whose `files`
//! are written.

mod files;
mod site;
mod wizard;

use std::net::{Ipv4Addr, SocketAddr};

use redan_compiler::presets;
use redan_config::address::parse_host;
use redan_config::text::printable;
use redan_config::upstream::Endpoint;
use redan_config::{DEFAULT_ADMIN, Host};

use site::Site;

pub use files::{Existing, Files};
pub use wizard::Wizard;

const HOSTNAME: &str = "localhost";
const HTTP_PORT: u16 = 8080;
const HTTPS_PORT: u16 = 8443;

/// What the user has chosen so far.
#[derive(Clone)]
pub struct Plan {
    pub hostnames: Vec<String>,
    pub presets: Vec<PresetChoice>,
    pub takes_tls12: Option<bool>,
    pub applications: Vec<Application>,
    pub http: Option<SocketAddr>,
    pub https: Option<SocketAddr>,
    pub waf: Option<Waf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Waf {
    /// Log it, and let it pass
    Shadow,
    /// Log it, and refuse it
    Block,
}

#[derive(Clone)]
pub struct Application {
    /// Fit for a bare key of TOML, and for a step of a path.
    name: String,
    /// The host that it has to itself.
    host: Option<String>,
    endpoint: Endpoint,
}

#[derive(Clone)]
pub struct PresetChoice {
    /// Without a name, the first.
    application: Option<String>,
    preset: &'static str,
}

impl PresetChoice {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, preset) = text
            .split_once('=')
            .map_or((None, text), |(n, p)| (Some(n.trim()), p));
        Ok(Self {
            application: name.map(key_for),
            preset: &presets::find(preset)
                .map_err(|cause| printable(&cause))?
                .name,
        })
    }
}

fn key_for(name: &str) -> String {
    match name.contains('.') {
        true => name.to_ascii_lowercase().replace('.', "-"),
        false => name.to_owned(),
    }
}

impl Application {
    /// Takes `NAME=ADDRESS`, or an address alone, whose name is `app`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let named = text
            .split_once('=')
            .filter(|(name, _)| !name.contains("://"));
        let (name, address) = named.map_or(("app", text), |(name, rest)| (name.trim(), rest));
        if !redan_routing::is_dns_name(name) {
            return Err(
                "a name holds letters, digits, `-` and `_`, and a host dots too".to_owned(),
            );
        }
        let endpoint = Endpoint::parse_upstream(address).map_err(|cause| {
            format!("the address {cause}; write it like 127.0.0.1:3000 or https://app.internal")
        })?;
        Ok(Self {
            name: key_for(name),
            host: name.contains('.').then(|| name.to_ascii_lowercase()),
            endpoint,
        })
    }

    fn local_port(&self) -> Option<u16> {
        let is_local = match &self.endpoint.host {
            Host::Address(address) => address.is_loopback() || address.is_unspecified(),
            Host::Name(name) => name == "localhost",
        };
        (is_local && self.endpoint.socket.is_none()).then_some(self.endpoint.port)
    }
}

pub fn parse_hostname(text: &str) -> Result<String, String> {
    let host = parse_host(text).map_err(|cause| {
        printable(&format!(
            "{cause}; leave out the scheme and port, as in www.example.org"
        ))
    })?;
    Ok(host.to_str().into_owned())
}

impl Plan {
    /// Finds choices that contradict each other.
    pub fn check(&self) -> Result<(), String> {
        for (index, Application { name, .. }) in self.applications.iter().enumerate() {
            if self.applications[..index].iter().any(|a| a.name == *name) {
                return Err(format!(
                    "two applications are named `{name}`; write NAME=ADDRESS, each with a name of its own"
                ));
            }
        }
        let mut taken = self.ports_of_others();
        for port in self.http.iter().chain(&self.https).map(SocketAddr::port) {
            if taken.contains(&port) {
                return Err(format!(
                    "port {port} would be used twice; the applications, HTTP, HTTPS and the admin port each need their own"
                ));
            }
            taken.push(port);
        }
        Ok(())
    }

    /// Call it once all applications are known.
    pub fn check_presets(&self) -> Result<(), String> {
        let mut named = self
            .presets
            .iter()
            .filter_map(|choice| choice.application.as_ref());
        match named.find(|name| self.applications.iter().all(|own| own.name != **name)) {
            Some(name) => Err(printable(&format!(
                "--preset names `{name}`, which is no application"
            ))),
            None => Ok(()),
        }
    }

    fn ports_of_others(&self) -> Vec<u16> {
        let applications = self.applications.iter().filter_map(Application::local_port);
        applications.chain([DEFAULT_ADMIN.port()]).collect()
    }

    /// The usual port, or the next one that the plan does not use.
    fn spare_port(&self, usual: u16) -> u16 {
        let mut taken = self.ports_of_others();
        taken.extend(self.http.iter().chain(&self.https).map(SocketAddr::port));
        (usual..u16::MAX)
            .find(|port| !taken.contains(port))
            .unwrap_or(usual)
    }

    fn all_hostnames(&self) -> Vec<String> {
        let mut all = Vec::new();
        for name in self
            .hostnames
            .iter()
            .chain(self.applications.iter().flat_map(|own| &own.host))
        {
            if !all.contains(name) {
                all.push(name.clone());
            }
        }
        all.extend(all.is_empty().then(|| HOSTNAME.to_owned()));
        all
    }

    /// Takes the default for all that is still open. HTTP listens where HTTPS does.
    pub fn settle(self) -> Site {
        let chosen = self.https.or(self.http);
        let ip = chosen.map_or(Ipv4Addr::LOCALHOST.into(), |address| address.ip());
        let http_port = match self.https {
            Some(https) if https.port() == 443 => 80,
            _ => HTTP_PORT,
        };
        Site {
            http: self.http.unwrap_or((ip, self.spare_port(http_port)).into()),
            https: self
                .https
                .unwrap_or((ip, self.spare_port(HTTPS_PORT)).into()),
            hostnames: self.all_hostnames(),
            takes_tls12: self.takes_tls12 == Some(true),
            presets: self.presets,
            waf: self.waf.unwrap_or(Waf::Shadow),
            applications: self.applications,
        }
    }
}
