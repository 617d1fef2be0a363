//! `[tls]`.

mod clients;
mod pem;
mod served;

use std::path::Path;

use crate::diagnostic::{Fault, at};
use crate::{Inputs, schema};

pub use clients::Clients;
pub use pem::Certificate;
pub(super) use pem::{load_pair, read_roots};

pub use crate::schema::{ClientAuth, TlsVersion};

/// The HTTPS listener's certificates and settings.
pub struct Tls {
    /// Those from files, the default first. It is empty only with `[acme]`.
    pub certificates: Vec<Certificate>,
    pub min_version: TlsVersion,
    pub resumption: Resumption,
    pub clients: Option<Clients>,
}

/// What a returning client may skip.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resumption {
    Off,
    Tickets,
    /// Envoy takes early data over QUIC only.
    EarlyData,
}

pub(super) fn validate(
    file: &schema::File,
    folder: &Path,
    inputs: &mut Inputs,
    warnings: &mut Vec<Fault>,
) -> Result<Option<Tls>, Fault> {
    if file.server.listen_https.is_none() {
        if file.tls.is_some() {
            let message = "[tls] has no effect without `listen_https` in [server]";
            warnings.push(Fault::new(at!["tls"], message));
        }
        return Ok(None);
    }
    let table = file.tls.clone().unwrap_or_default();
    let certificates = served::load(&table, folder, inputs, warnings)?;
    if certificates.is_empty() && file.acme.is_none() {
        let message = "`listen_https` needs a certificate";
        let help = "add [tls] with `cert_path` and `key_path`, or [acme]";
        return Err(Fault::new(at!["server", "listen_https"], message).help(help));
    }
    let clients = Clients::load(&table, folder, inputs, warnings)?;
    if file.server.http3 {
        check_http3(&file.server, clients.as_ref(), warnings)?;
    }
    Ok(Some(Tls {
        certificates,
        min_version: table.min_version,
        resumption: resumption(&table, &file.server, warnings)?,
        clients,
    }))
}

fn resumption(
    table: &schema::Tls,
    server: &schema::Server,
    warnings: &mut Vec<Fault>,
) -> Result<Resumption, Fault> {
    let fault = |message| Fault::new(at!["tls", "early_data"], message);
    if table.early_data == Some(true) && !server.http3 {
        warnings.push(fault(
            "`early_data` has no effect without `http3` in [server]",
        ));
    }
    match (table.session_tickets, table.early_data) {
        (Some(false), Some(true)) => Err(fault("`early_data` needs `session_tickets`")),
        (Some(false), _) => Ok(Resumption::Off),
        (_, Some(false)) => Ok(Resumption::Tickets),
        _ => Ok(Resumption::EarlyData),
    }
}

/// What holds on TCP and cannot hold on QUIC. Envoy 1.37 verifies no client certificates there.
fn check_http3(
    server: &schema::Server,
    clients: Option<&Clients>,
    warnings: &mut Vec<Fault>,
) -> Result<(), Fault> {
    let fault = |message| Fault::new(at!["server", "http3"], message);
    match clients.map(|clients| clients.auth) {
        Some(ClientAuth::Required) => {
            let message = "HTTP/3 does not ask for client certificates, which [tls] requires";
            return Err(fault(message).help("remove `http3`"));
        }
        Some(ClientAuth::Optional) => warnings.push(fault(
            "HTTP/3 does not ask for client certificates, so clients that use it are anonymous",
        )),
        None => {}
    }
    if server.proxy_protocol.is_some() {
        warnings.push(fault(
            "`proxy_protocol` does not cover HTTP/3, where the client is whoever sends the packets",
        ));
    }
    Ok(())
}
