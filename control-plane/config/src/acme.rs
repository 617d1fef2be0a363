//! `[acme]`.

use std::path::Path;

use http::Uri;
use instant_acme::LetsEncrypt;
use rustls::pki_types::ServerName;

use crate::address::parse_host;
use crate::diagnostic::{Fault, at};
use crate::{Inputs, schema, tls};

/// A name must fit a file's, with its ending.
const MAX_NAME: usize = 250;

/// `[acme]`: the domains to get certificates for, and from which CA.
#[derive(Clone, PartialEq, Eq)]
pub struct Acme {
    /// In lower case, and each once.
    pub domains: Vec<String>,
    /// A `mailto:` URL.
    pub contact: Option<String>,
    pub directory: String,
    /// As PEM. Without them, the system's apply.
    pub roots: Option<String>,
}

pub(super) fn validate(
    file: &schema::File,
    folder: &Path,
    inputs: &mut Inputs,
    warnings: &mut Vec<Fault>,
) -> Result<Option<Acme>, Fault> {
    let Some(written) = &file.acme else {
        return Ok(None);
    };
    let fault = |key: &str, message: String| Fault::new(at!["acme", key], message);
    if file.server.listen_https.is_none() {
        let message = "[acme] needs `listen_https` in [server]";
        return Err(Fault::new(at!["acme"], message));
    }
    if file.server.listen_http.is_none() {
        return Err(
            Fault::new(at!["acme"], "[acme] needs `listen_http` in [server]")
                .help("the CA checks each domain over plain HTTP, on port 80"),
        );
    }
    if !written.agree_to_terms {
        let message = "the CA issues nothing until you accept its terms of service";
        return Err(fault("agree_to_terms", message.into())
            .help("read them, then set `agree_to_terms = true`"));
    }
    let contact = written.contact.as_deref().map(contact).transpose();
    let url = (written.directory.as_deref()).unwrap_or(LetsEncrypt::Production.url());
    let roots = (written.ca_path.as_ref()).map(|path| tls::read_roots(&folder.join(path), inputs));
    Ok(Some(Acme {
        domains: domains(&written.domains, warnings)?,
        contact: contact.map_err(|message| fault("contact", message))?,
        directory: directory(url).map_err(|message| fault("directory", message))?,
        roots: (roots.transpose()).map_err(|message| fault("ca_path", message))?,
    }))
}

fn domains(written: &[String], warnings: &mut Vec<Fault>) -> Result<Vec<String>, Fault> {
    let mut domains = Vec::new();
    for (index, text) in written.iter().enumerate() {
        let fault = |message: String| Fault::new(at!["acme", "domains", index], message);
        if text.contains('*') {
            return Err(fault("a CA does not issue a wildcard over HTTP-01".into())
                .help("list each name, or give the wildcard's certificate in [tls]"));
        }
        let name = match parse_host(text) {
            Ok(ServerName::DnsName(name)) if name.as_ref().len() <= MAX_NAME => name,
            _ => {
                return Err(fault(format!("`{text}` is not a DNS name")).help(
                    "write it like \"www.example.org\", and an international name in its xn-- form",
                ));
            }
        };
        match name.as_ref().to_owned() {
            name if domains.contains(&name) => {
                warnings.push(fault(format!("`{name}` is listed twice")))
            }
            name => domains.push(name),
        }
    }
    if domains.is_empty() {
        return Err(Fault::new(at!["acme", "domains"], "`domains` is empty"));
    }
    Ok(domains)
}

fn contact(text: &str) -> Result<String, String> {
    let address = text.trim().trim_start_matches("mailto:");
    let is_plain = |c: char| c.is_ascii_graphic() && !"<>,?".contains(c);
    match address.split_once('@') {
        Some((user, host))
            if !user.is_empty() && user.chars().all(is_plain) && parse_host(host).is_ok() =>
        {
            Ok(format!("mailto:{address}"))
        }
        _ => Err(format!("`{text}` is not one email address")),
    }
}

fn directory(text: &str) -> Result<String, String> {
    let url: Uri = text.trim().parse().unwrap_or_default();
    match (url.scheme_str(), url.authority()) {
        (Some("https"), Some(host)) if !host.as_str().contains('@') => Ok(url.to_string()),
        _ => Err("`directory` must be an https:// URL, without a user name".to_owned()),
    }
}
