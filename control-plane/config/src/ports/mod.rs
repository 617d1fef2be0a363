//! Authentication in `[xds]` and `[admin]`: who may use each port.

mod identity;
mod policy;
mod token;

use std::path::{Path, PathBuf};

use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::diagnostic::{Fault, at};
use crate::key_path::KeyPath;
use crate::{Inputs, Process, schema, tls};
pub use identity::{Identity, IdentityPattern};
pub use policy::{Port, PortPolicy, Tls};
pub use token::Token;

/// The policies of both ports.
pub struct PortAccess {
    pub xds: PortPolicy,
    pub admin: PortPolicy,
    pub files: AccessFiles,
}

/// The two tables, checked, before any file that they name is read.
#[derive(Clone)]
pub struct AccessFiles {
    pub xds: PortFiles,
    pub admin: PortFiles,
}

#[derive(Clone)]
pub struct PortFiles {
    port: Port,
    pub pair: Option<schema::Pair>,
    pub token: Option<PathBuf>,
    client_ca: Option<PathBuf>,
    privileged: Vec<IdentityPattern>,
}

const MAKE_THEM: &str = "`redan certs` makes the files and prints these keys";

pub(super) fn validate(
    file: &schema::File,
    folder: &Path,
    inputs: &mut Inputs,
    warnings: &mut Vec<Fault>,
) -> Result<PortAccess, Fault> {
    let process = Process::validate(file)?;
    let files = AccessFiles::validate(file, folder)?;
    let exposed = process.admin.is_some_and(|at| !at.ip().is_loopback());
    if exposed && files.admin.token.is_some() && files.admin.pair.is_none() {
        let message = "the token crosses the network in clear text";
        let fault = Fault::new(at!["admin", "token_path"], message);
        warnings.push(fault.help("set `cert_path` and `key_path` in [admin]"));
    }
    files.read(inputs, warnings)
}

impl AccessFiles {
    pub(super) fn validate(file: &schema::File, folder: &Path) -> Result<Self, Fault> {
        let process = Process::validate(file)?;
        let (xds, admin) = (xds(&file.xds, folder)?, admin(&file.admin, folder)?);
        for (files, address, needs, keys) in [
            (
                &xds,
                process.xds,
                "mutual TLS",
                "`cert_path`, `key_path` and `client_ca_path`",
            ),
            (
                &admin,
                process.admin,
                "a token or client certificates",
                "`token_path` or `client_ca_path`",
            ),
        ] {
            let is_open = files.token.is_none() && files.client_ca.is_none();
            if let Some(address) = address.filter(|at| is_open && !at.ip().is_loopback()) {
                let (port, number) = (files.port, address.port());
                let message = format!("without {needs}, the {port} port must be on loopback");
                return Err(fault(port, "listen", message).help(format!(
                    "use \"127.0.0.1:{number}\", or set {keys}; `redan certs` makes certificates"
                )));
            }
        }
        Ok(Self { xds, admin })
    }

    pub fn reread(&self, inputs: &mut Inputs) -> Option<PortAccess> {
        self.read(inputs, &mut Vec::new()).ok()
    }

    fn read(&self, inputs: &mut Inputs, warnings: &mut Vec<Fault>) -> Result<PortAccess, Fault> {
        Ok(PortAccess {
            xds: self.xds.read(inputs, warnings)?,
            admin: self.admin.read(inputs, warnings)?,
            files: self.clone(),
        })
    }
}

fn xds(table: &schema::Xds, folder: &Path) -> Result<PortFiles, Fault> {
    let port = Port::Xds;
    let pair = pair(port, &table.cert_path, &table.key_path, folder)?;
    if pair.is_some() && table.client_ca_path.is_none() {
        let message = "TLS on the xDS port is mutual, so it needs `client_ca_path`";
        return Err(fault(port, "cert_path", message).help(MAKE_THEM));
    }
    let files = PortFiles {
        port,
        pair,
        token: None,
        client_ca: table.client_ca_path.as_ref().map(|path| folder.join(path)),
        privileged: patterns(port, "gateways", &table.gateways)?,
    };
    files.complete("gateways")
}

fn admin(table: &schema::Admin, folder: &Path) -> Result<PortFiles, Fault> {
    let port = Port::Admin;
    if table.client_ca_path.is_some() && table.clients.is_empty() {
        let message = "`client_ca_path` admits nobody without `clients`";
        let help = "list the identities: clients = [\"spiffe://example.org/operator\"]";
        return Err(fault(port, "client_ca_path", message).help(help));
    }
    let files = PortFiles {
        port,
        pair: pair(port, &table.cert_path, &table.key_path, folder)?,
        token: table.token_path.as_ref().map(|path| folder.join(path)),
        client_ca: table.client_ca_path.as_ref().map(|path| folder.join(path)),
        privileged: patterns(port, "clients", &table.clients)?,
    };
    files.complete("clients")
}

fn pair(
    port: Port,
    cert: &Option<PathBuf>,
    key: &Option<PathBuf>,
    folder: &Path,
) -> Result<Option<schema::Pair>, Fault> {
    match (cert, key) {
        (Some(cert), Some(key)) => Ok(Some(schema::Pair {
            cert_path: folder.join(cert),
            key_path: folder.join(key),
        })),
        (Some(_), None) => Err(fault(port, "cert_path", "`cert_path` needs `key_path`")),
        (None, Some(_)) => Err(fault(port, "key_path", "`key_path` needs `cert_path`")),
        (None, None) => Ok(None),
    }
}

fn patterns(port: Port, key: &str, written: &[String]) -> Result<Vec<IdentityPattern>, Fault> {
    let parse = |(index, text): (usize, &String)| {
        IdentityPattern::parse(text.trim())
            .map_err(|message| Fault::new(at![table(port), key, index], message))
    };
    written.iter().enumerate().map(parse).collect()
}

impl PortFiles {
    fn complete(self, list: &str) -> Result<Self, Fault> {
        if self.client_ca.is_some() && self.pair.is_none() {
            let message = "`client_ca_path` needs `cert_path` and `key_path`";
            return Err(fault(self.port, "client_ca_path", message).help(MAKE_THEM));
        }
        if self.client_ca.is_none() && !self.privileged.is_empty() {
            let message = format!("`{list}` needs `client_ca_path`, which proves identities");
            return Err(fault(self.port, list, message).help(MAKE_THEM));
        }
        Ok(self)
    }

    fn read(&self, inputs: &mut Inputs, warnings: &mut Vec<Fault>) -> Result<PortPolicy, Fault> {
        let token = self.token.as_deref().map(|path| read_token(path, inputs));
        let token = token.transpose().map_err(|message| {
            fault(self.port, "token_path", message).help("make one with `openssl rand -hex 32`")
        })?;
        let tls = (self.pair.as_ref()).map(|pair| self.read_tls(pair, inputs, warnings));
        Ok(PortPolicy {
            port: self.port,
            tls: tls.transpose()?,
            token,
            privileged: self.privileged.clone(),
        })
    }

    fn read_tls(
        &self,
        pair: &schema::Pair,
        inputs: &mut Inputs,
        warnings: &mut Vec<Fault>,
    ) -> Result<Tls, Fault> {
        let port = self.port;
        let pem = tls::load_pair(&KeyPath(at![table(port)]), pair, Path::new(""), inputs)?;
        let chain = certificates(&pem.chain);
        let key = PrivateKeyDer::from_pem_slice(pem.key.as_bytes())
            .map_err(|_| fault(port, "key_path", "the key cannot be read"))?;
        let leaf = (chain.first()).and_then(|der| x509_parser::parse_x509_certificate(der).ok());
        if let Some((_, leaf)) = leaf.filter(|(_, leaf)| !leaf.validity().is_valid()) {
            let (from, to) = (leaf.validity().not_before, leaf.validity().not_after);
            let message = format!("clients will refuse a certificate valid from {from} to {to}");
            warnings.push(fault(port, "cert_path", message));
        }
        let roots = self.client_ca.as_deref().map(|path| read_ca(path, inputs));
        let roots = (roots.transpose()).map_err(|cause| fault(port, "client_ca_path", cause))?;
        Tls::new(port, chain, key, roots).map_err(|error| {
            fault(
                port,
                "cert_path",
                format!("the certificate cannot be used: {error}"),
            )
        })
    }
}

pub fn read_token(path: &Path, inputs: &mut Inputs) -> Result<Token, String> {
    let shown = path.display();
    let text = (inputs.read(path)).map_err(|error| format!("cannot read {shown}: {error}"))?;
    Token::parse(&text).map_err(|cause| format!("{shown} {cause}"))
}

pub fn read_certificates(
    path: &Path,
    inputs: &mut Inputs,
) -> Result<Vec<CertificateDer<'static>>, String> {
    tls::read_roots(path, inputs).map(|pem| certificates(&pem))
}

pub fn read_ca(path: &Path, inputs: &mut Inputs) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    for der in read_certificates(path, inputs)? {
        let added = roots.add(der);
        added.map_err(|error| format!("{} holds an unusable CA: {error}", path.display()))?;
    }
    Ok(roots)
}

/// Takes text that `tls` has checked.
fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .flatten()
        .collect()
}

fn table(port: Port) -> &'static str {
    match port {
        Port::Xds => "xds",
        Port::Admin => "admin",
    }
}

fn fault(port: Port, key: &str, message: impl Into<String>) -> Fault {
    Fault::new(at![table(port), key], message)
}
