//! From `redan.toml` to a validated [`Config`], or to a [`Diagnostic`] that points at the fault.
//!
//! `schema` has the file's keys as they are written. Each other module validates one feature's
//! keys. The crate reads files and compiles rules. It opens no socket, knows none of Envoy's
//! resources, and depends only on the filters' host-free crates.

pub mod acme;
pub mod action;
pub mod address;
mod cache;
mod challenge;
pub mod connections;
pub mod crypto;
mod diagnostic;
pub mod draft;
pub mod edge;
mod error_page;
mod filters;
pub mod fleet;
pub mod gates;
mod inheritance;
mod inputs;
mod key_path;
mod network_lists;
pub mod networks;
mod nodes;
mod overlap;
mod policies;
#[cfg(test)]
mod policies_tests;
pub mod ports;
mod protection;
mod removed_headers;
pub mod route;
pub mod rule_sets;
mod rules;
pub mod schema;
mod selector;
pub mod server;
pub mod sites;
mod source;
mod state;
pub mod store;
#[cfg(test)]
mod tests;
pub mod text;
pub mod tls;
mod toml_reader;
pub mod upstream;
mod variables;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::path::{Path, PathBuf};

pub use diagnostic::Diagnostic;
use diagnostic::{Fault, at, suggest};
pub use filters::FilterConfig;
pub use inheritance::fallbacks as host_fallbacks;
pub use inputs::Inputs;
pub use nodes::{Group, Membership};
pub use overlap::common as common_paths;
pub use policies::Policies;
pub use ports::{AccessFiles, PortAccess, PortFiles, read_ca, read_certificates, read_token};
pub use redan_routing::{HostPattern, PathPattern, Segment};
pub use removed_headers::{NEVER_TRUSTED, PROXY_ONLY};
pub use route::{CacheProfile, Inherited, Route};
pub use rules::RuleCompiler;
pub use schema::{FilterRuntime, Protocol, XffMode};
pub use server::{Process, Server, TrustedProxies};
use sites::Sites;
use source::SourceFile;
pub use state::STORE_FILE;
use text::printable;
pub use tls::Certificate;
pub use upstream::{Host, Trust, Upstream};

pub const DEFAULT_ADMIN: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 9900));
pub const DEFAULT_XDS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 18000));

/// The name of a configuration that has no file.
const BUILT_IN: &str = "(built-in)";

/// A configuration that is known to be valid, with the files that it names read in.
pub struct Config {
    pub process: Process,
    pub access: PortAccess,
    pub server: Server,
    /// Present exactly when there is an HTTPS listener.
    pub tls: Option<tls::Tls>,
    pub acme: Option<acme::Acme>,
    pub state_dir: PathBuf,
    pub store: store::Location,
    pub fleet: fleet::Fleet,
    pub connections: connections::Connections,
    pub gates: gates::Gates,
    pub edge: edge::Edge,
    /// The template for browsers, if it is not the built-in one.
    pub error_page: Option<String>,
    /// Whether Envoys may connect that the control plane has not started, and whose logs it does not get.
    pub has_remote_nodes: bool,
    pub upstreams: BTreeMap<String, Upstream>,
    pub routes: Vec<Route>,
    pub inherited: Vec<Inherited>,
    /// Present exactly when the file describes a gateway.
    pub waf: Option<FilterConfig>,
    /// Without any, a gateway does not load the WAF.
    pub has_waf_profiles: bool,
    pub has_challenge: bool,
    pub cache: redan_cache_core::Config,
    pub sites: Sites,
    pub membership: Membership,
    policies: BTreeMap<Group, Policies>,
    /// The WAF's bundle for each group that standalone ECDS serves.
    pub bundles: BTreeMap<Group, FilterConfig>,
    /// The folder in which nodes have the modules, if they are not to be sent.
    pub modules: Option<String>,
    pub warnings: Vec<Diagnostic>,
}

/// What a file is loaded for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// An Envoy of our own, which needs listeners and no standalone ECDS.
    Run,
    Serve,
    /// To judge requests with, which needs no bundle for any node.
    Inspect,
}

impl Config {
    /// Loads a file. `inputs` learns every path that was read, also when loading fails.
    pub fn load(
        path: &Path,
        inputs: &mut Inputs,
        compiler: &mut RuleCompiler,
    ) -> Result<Self, Diagnostic> {
        Self::load_for(Role::Serve, path, inputs, compiler)
    }

    pub fn load_for(
        role: Role,
        path: &Path,
        inputs: &mut Inputs,
        compiler: &mut RuleCompiler,
    ) -> Result<Self, Diagnostic> {
        let source = SourceFile::read(path, inputs)?;
        Self::from_source(role, &source, inputs, compiler)
    }

    /// Whether the file has listeners, and so more than policies for someone else's Envoy.
    pub fn is_gateway(&self) -> bool {
        self.waf.is_some()
    }

    /// About what it puts on a gateway's heap without any load, once the cache is full.
    pub fn resident_mib(&self) -> u64 {
        let cache = match self.cache.routes.is_empty() {
            true => 0,
            // There, the workers' share is on the heap too.
            false if self.process.filter_runtime == FilterRuntime::Native => {
                self.cache.max_memory_mb.into()
            }
            false => shared_store_mib(self.cache.max_memory_mb.into()),
        };
        // Envoy keeps several copies of a site, each with its compressed variants.
        let sites = (8 * sites::size(&self.sites) as u64) >> 20;
        cache + sites + self.routes.len() as u64 / 128
    }

    /// What a group enforces, or without one, what the routes that name no group give.
    pub fn policies(&self, group: Option<&str>) -> anyhow::Result<&Policies> {
        self.policies.get(&group.map(str::to_owned)).ok_or_else(|| {
            let name = group.unwrap_or_default();
            let known: Vec<_> = self.policies.keys().flatten().map(String::as_str).collect();
            let help = suggest(name, &known).unwrap_or_else(|| "the file defines none".to_owned());
            anyhow::anyhow!(printable(&format!("there is no [nodes.{name}]; {help}")))
        })
    }

    /// Loads a configuration that has no file.
    pub fn from_text(text: &str) -> Result<Self, Diagnostic> {
        let source = SourceFile::new(Path::new(BUILT_IN), text);
        Self::from_source(
            Role::Run,
            &source,
            &mut Inputs::default(),
            &mut RuleCompiler::default(),
        )
    }

    /// A file that says nothing, for judging requests by a policy that comes from elsewhere.
    pub fn blank() -> Result<Self, Diagnostic> {
        let source = SourceFile::new(Path::new(BUILT_IN), "[waf_profile.default]");
        let (mut inputs, mut compiler) = Default::default();
        Self::from_source(Role::Inspect, &source, &mut inputs, &mut compiler)
    }

    fn from_source(
        role: Role,
        source: &SourceFile,
        inputs: &mut Inputs,
        compiler: &mut RuleCompiler,
    ) -> Result<Self, Diagnostic> {
        let mut file = source.parse()?;
        challenge::complete(&mut file).map_err(|fault| source.locate(fault))?;
        Self::validate(role, &file, source, inputs, compiler).map_err(|fault| source.locate(fault))
    }

    fn validate(
        role: Role,
        file: &schema::File,
        source: &SourceFile,
        inputs: &mut Inputs,
        compiler: &mut RuleCompiler,
    ) -> Result<Self, Fault> {
        let folder = source.folder();
        let mut warnings = Vec::new();
        variables::check(file, &mut warnings)?;
        let (routes, inherited) = route::validate(file)?;
        if role == Role::Run && !file.is_gateway() {
            let message = "this file has no listeners, so there is no Envoy to run";
            let help = "add [server] and [upstreams], or give its policies to your own Envoy \
                        with `redan serve` or `redan export`";
            return Err(Fault::new(at![], message).help(help));
        }
        let process = Process::validate(file)?;
        let access = ports::validate(file, folder, inputs, &mut warnings)?;
        let server = Server::validate(file)?;
        let tls = tls::validate(file, folder, inputs, &mut warnings)?;
        let acme = acme::validate(file, folder, inputs, &mut warnings)?;
        let connections = connections::validate(file, &server, &mut warnings)?;
        let fleet = fleet::validate(file, &server, folder, inputs, &mut warnings)?;
        let mut gates = gates::validate(file, folder, inputs, &mut warnings, &server, &routes)?;
        gates.deny_tags(file, &routes, fleet.origins.as_ref(), &mut warnings)?;
        let state_dir = state::folder(file, folder)?;
        gates.fingerprint_upstreams(&routes);
        let upstreams = upstream::validate(file, folder, inputs)?;
        let edge = edge::validate(file, &routes, folder, inputs, &mut warnings)?;
        let membership = Membership::validate(file)?;

        let error_page = error_page::validate(file, folder, inputs)?;
        filters::check_tags(file, fleet.origins.as_ref(), &mut warnings)?;
        filters::lint(file, &routes, &mut warnings);
        compiler.begin_load();
        let mut compile = |policy| compiler.compile(policy, folder, inputs);
        let waf = (file.is_gateway())
            .then(|| {
                let compiled = compile(filters::gateway_policy(file, &routes, error_page.clone()));
                let uses = compiled.as_ref().map_or(&[][..], |own| &own.header_uses);
                warnings.extend(removed_headers::lint(uses, &server, &edge, &routes));
                filters::accept(compiled, &mut warnings)
            })
            .transpose()?;
        let cache = cache::validate(file, &routes, &mut warnings)?;
        let policies = policies::by_group(file, &routes, &cache, error_page.as_ref())?;
        let bundles = match role {
            Role::Serve => policies::compile(file, &policies, &mut warnings, compile)?,
            Role::Run | Role::Inspect => BTreeMap::new(),
        };
        Ok(Self {
            process,
            access,
            server,
            tls,
            acme,
            store: store::validate(
                file,
                state::store_file(&state_dir, source.path()),
                folder,
                inputs,
                &mut warnings,
            )?,
            state_dir,
            fleet,
            connections,
            gates,
            edge,
            error_page,
            has_remote_nodes: role != Role::Run || process.xds.is_some(),
            upstreams,
            waf,
            has_challenge: challenge::is_used(file),
            has_waf_profiles: !file.waf_profile.is_empty(),
            cache,
            membership,
            policies,
            bundles,
            modules: modules(file)?,
            sites: sites::load(file, &routes, folder, inputs, &mut warnings)?,
            routes,
            inherited,
            warnings: source.locate_all(warnings),
        })
    }
}

fn modules(file: &schema::File) -> Result<Option<String>, Fault> {
    match file.xds.modules.as_deref().map(str::trim) {
        Some(folder)
            if !folder.starts_with('/') || folder.ends_with(".wasm") || folder.ends_with(".so") =>
        {
            let message = "`modules` is the absolute path of a folder on the nodes";
            let help = "fill that folder with `redan export modules`";
            Err(Fault::new(at!["xds", "modules"], message).help(help))
        }
        folder => Ok(folder.map(|folder| folder.trim_end_matches('/').to_owned())),
    }
}

/// Reads a file's keys, and neither checks their values nor opens what they name.
pub fn parse(text: &str) -> Result<schema::File, Diagnostic> {
    SourceFile::new(Path::new(BUILT_IN), text).parse()
}

/// Compiles one profile for `redan test`, and returns the bundle with the warnings. The rest of the
/// file need not be complete.
pub fn load_profile(
    path: &Path,
    name: Option<&str>,
    route: &str,
) -> Result<(Vec<u8>, Vec<Diagnostic>), Diagnostic> {
    let mut inputs = Inputs::default();
    let source = SourceFile::read(path, &mut inputs)?;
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
    let source = SourceFile::read(path, &mut Inputs::default())?;
    let file = source.parse()?;
    let ports = || {
        Ok((
            Process::validate(&file)?,
            AccessFiles::validate(&file, source.folder())?,
        ))
    };
    ports().map_err(|fault| source.locate(fault))
}

/// The part of a cache's budget that is on Envoy's heap. The rest is in the workers' VMs.
pub fn shared_store_mib(budget_mib: u64) -> u64 {
    budget_mib * 3 / 4
}
