//! From `redan.toml` to a validated [`Config`], or to a [`Diagnostic`] that points at the fault.

mod access;
mod cache;
mod diagnostic;
mod filters;
mod inputs;
mod route;
mod rules;
mod schema;
mod server;
mod site;
mod source;
#[cfg(test)]
mod tests;
mod tls;
mod upstream;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::Path;

pub use access::{Access, AccessFiles, PortFiles, read_ca, read_certificates, read_token};
pub use cache::CacheProfile;
use diagnostic::Fault;
pub use diagnostic::{Diagnostic, printable};
pub use filters::FilterConfig;
pub use inputs::Inputs;
pub use redan_routing::{HostPattern, PathPattern, Segment};
pub use route::Route;
pub use rules::RuleCompiler;
pub use schema::{Protocol, XffMode};
pub use server::{Process, Server, TrustedProxies};
use source::Source;
pub use tls::Certificate;
pub use upstream::{Host, Trust, Upstream};

use crate::sites::Sites;

pub const DEFAULT_ADMIN: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 9900));
pub const DEFAULT_XDS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 18000));

/// A configuration that is known to be valid, with the files that it names read in.
pub struct Config {
    pub process: Process,
    pub access: Access,
    pub server: Server,
    /// Present exactly when there is an HTTPS listener.
    pub certificate: Option<Certificate>,
    pub upstreams: BTreeMap<String, Upstream>,
    pub routes: Vec<Route>,
    pub waf: FilterConfig,
    pub cache: redan_cache_core::Config,
    pub sites: Sites,
    pub warnings: Vec<Diagnostic>,
}

impl Config {
    /// Loads a file. `inputs` learns every path that was read, also when loading fails.
    pub fn load(
        path: &Path,
        inputs: &mut Inputs,
        compiler: &mut RuleCompiler,
    ) -> Result<Self, Diagnostic> {
        let source = Source::read(path, inputs)?;
        Self::from_source(&source, inputs, compiler)
    }

    /// Loads a configuration that has no file.
    pub fn from_text(text: &str) -> Result<Self, Diagnostic> {
        let source = Source::new(Path::new("(built-in)"), text);
        Self::from_source(
            &source,
            &mut Inputs::default(),
            &mut RuleCompiler::default(),
        )
    }

    fn from_source(
        source: &Source,
        inputs: &mut Inputs,
        compiler: &mut RuleCompiler,
    ) -> Result<Self, Diagnostic> {
        let file = source.parse()?;
        Self::validate(&file, source, inputs, compiler).map_err(|fault| source.locate(fault))
    }

    fn validate(
        file: &schema::File,
        source: &Source,
        inputs: &mut Inputs,
        compiler: &mut RuleCompiler,
    ) -> Result<Self, Fault> {
        let folder = source.folder();
        let mut warnings = Vec::new();
        let routes = route::validate(file)?;
        Ok(Self {
            process: Process::validate(file)?,
            access: access::validate(file, folder, inputs, &mut warnings)?,
            server: Server::validate(file)?,
            certificate: tls::validate(file, folder, inputs, &mut warnings)?,
            upstreams: upstream::validate(file, folder, inputs)?,
            waf: filters::waf(file, &routes, &mut warnings, |policy| {
                compiler.compile(policy, folder, inputs)
            })?,
            cache: cache::validate(file, &routes, &mut warnings)?,
            sites: site::load(file, &routes, folder, inputs, &mut warnings)?,
            routes,
            warnings: warnings.into_iter().map(|w| source.locate(w)).collect(),
        })
    }
}

/// Compiles one profile for `redan test`, and returns the bundle with the warnings. The rest of the
/// file need not be complete.
pub fn load_profile(
    path: &Path,
    name: Option<&str>,
    route: &str,
) -> Result<(Vec<u8>, Vec<Diagnostic>), Diagnostic> {
    let mut inputs = Inputs::default();
    let source = Source::read(path, &mut inputs)?;
    let policy = filters::under_test(&source.parse()?, name, route);
    let policy = policy.map_err(|fault| source.locate(fault))?;
    let locate = |problem| source.locate(filters::in_file(problem));
    let compiled = RuleCompiler::default().compile(policy, source.folder(), &mut inputs);
    let compiled = compiled.map_err(locate)?;
    let warnings = compiled.warnings.into_iter().map(locate).collect();
    Ok((compiled.bundle, warnings))
}

/// Reads only how to reach a running instance, which needs no access to its private keys.
pub fn load_ports(path: &Path) -> Result<(Process, AccessFiles), Diagnostic> {
    let source = Source::read(path, &mut Inputs::default())?;
    let file = source.parse()?;
    let ports = || {
        Ok((
            Process::validate(&file)?,
            AccessFiles::validate(&file, source.folder())?,
        ))
    };
    ports().map_err(|fault| source.locate(fault))
}
