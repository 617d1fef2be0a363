//! The running instance that a command talks to.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::Args;
use http::StatusCode;
use redan_config::address::{Endpoint, parse_host};
use redan_config::text::printable;
use redan_config::{DEFAULT_ADMIN, Inputs, PortFiles};
use redan_offline::terminal::warn;
use rustls::pki_types::ServerName;

use crate::admin::client::{self, AdminClient, Trust};
use crate::admin::status::Status;

#[derive(Args, Default)]
pub struct Instance {
    /// The file that the instance runs with, for its admin address, token and certificate
    #[arg(short, long, value_name = "FILE", conflicts_with = "admin")]
    config: Option<PathBuf>,
    #[command(flatten)]
    access: Access,
}

/// How to reach an admin port, where the file does not say.
#[derive(Args, Default)]
pub struct Access {
    /// The instance's admin address or URL [default: 127.0.0.1:9900]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_admin)]
    admin: Option<(Scheme, Endpoint)>,
    /// The file that holds the admin token
    #[arg(long, value_name = "FILE", env = "REDAN_ADMIN_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// The CA that signed the admin port's certificate
    #[arg(long, value_name = "FILE", env = "REDAN_ADMIN_CA")]
    ca: Option<PathBuf>,
    /// A client certificate
    #[arg(long, value_name = "FILE", env = "REDAN_ADMIN_CERT", requires = "key")]
    cert: Option<PathBuf>,
    /// The client certificate's key
    #[arg(long, value_name = "FILE", env = "REDAN_ADMIN_KEY", requires = "cert")]
    key: Option<PathBuf>,
    /// The name in the admin port's certificate [default: the address's host]
    #[arg(long, value_name = "NAME", requires = "ca", value_parser = parse_host)]
    server_name: Option<ServerName<'static>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scheme {
    Http,
    Https,
    /// TLS if there is a CA.
    Unstated,
}

pub struct Found {
    pub client: AdminClient,
    pub status: Status,
    /// Whichever instance started first has the default port.
    pub runs_another_file: bool,
}

impl Instance {
    pub fn of_file(path: &Path) -> Self {
        Self::new(path, Access::default())
    }

    pub fn new(path: &Path, access: Access) -> Self {
        let config = Some(path.to_owned());
        Self { config, access }
    }

    pub fn without_file(access: Access) -> Self {
        let config = None;
        Self { config, access }
    }

    pub fn config(&self) -> Option<&Path> {
        self.config.as_deref()
    }

    /// As [`Self::find`], but never another file's instance that happens to have the default port.
    pub async fn find_own(&self) -> anyhow::Result<Found> {
        let found = self.find().await?;
        ensure!(
            !found.runs_another_file || self.access.admin.is_some(),
            "the instance on {} runs with another file; name this file's with --admin",
            found.client.endpoint
        );
        Ok(found)
    }

    /// The client, and whether its address comes from the file.
    pub(super) fn locate(&self) -> anyhow::Result<(AdminClient, bool)> {
        let file = self
            .config
            .as_deref()
            .map(redan_config::load_ports)
            .transpose()?;
        let in_file = file.as_ref().and_then(|(process, _)| process.admin);
        let (scheme, endpoint) = (self.access.admin.clone())
            .unwrap_or((Scheme::Unstated, in_file.unwrap_or(DEFAULT_ADMIN).into()));
        let client = self
            .access
            .client(scheme, endpoint, file.as_ref().map(|(_, f)| &f.admin))?;
        Ok((client, in_file.is_some()))
    }

    /// `redan ready`.
    pub async fn expect_ready(&self) -> anyhow::Result<()> {
        let (client, _) = self.locate()?;
        let (code, _) = get(&client, "/readyz").await?;
        let address = &client.endpoint;
        ensure!(code == StatusCode::OK, "{address} is not ready ({code})");
        Ok(())
    }

    pub async fn find(&self) -> anyhow::Result<Found> {
        let (client, is_in_file) = self.locate()?;
        let status = status(&client).await?;

        let real = |path: &Path| path.canonicalize().ok();
        let runs = status.config_path.as_deref().map(Path::new).and_then(real);
        let differs = (self.config.as_deref()).is_some_and(|path| real(path) != runs);
        Ok(Found {
            client,
            status,
            runs_another_file: !is_in_file && differs,
        })
    }
}

impl Access {
    fn client(
        &self,
        scheme: Scheme,
        endpoint: Endpoint,
        file: Option<&PortFiles>,
    ) -> anyhow::Result<AdminClient> {
        let pair = self.cert.as_deref().zip(self.key.as_deref());
        let own = file.and_then(|file| file.pair.as_ref());
        let trust =
            (self.ca.as_deref().map(Trust::Ca)).or(own.map(|pair| Trust::Exactly(&pair.cert_path)));
        let tls = match trust {
            Some(_) if scheme == Scheme::Http => bail!("--ca needs an https:// address"),
            Some(trust) => {
                let name = self.server_name.as_ref().unwrap_or(&endpoint.host);
                Some((client::tls(trust, pair)?.into(), name.clone()))
            }
            None if scheme == Scheme::Https || pair.is_some() => {
                bail!("give the CA that signed the certificate of {endpoint} with --ca")
            }
            None => None,
        };
        // Someone with a certificate need not be able to read the server's token.
        let in_file = file.and_then(|file| file.token.as_deref().filter(|_| pair.is_none()));
        let token = (self.token_file.as_deref().or(in_file))
            .map(|path| redan_config::read_token(path, &mut Inputs::default()));
        let token = token.transpose().map_err(anyhow::Error::msg)?;
        if token.is_some() && tls.is_none() && !endpoint.is_loopback() {
            warn(format_args!("the token goes to {endpoint} in clear text"));
        }
        Ok(AdminClient {
            endpoint,
            tls,
            token,
        })
    }
}

pub(super) async fn get(client: &AdminClient, path: &str) -> anyhow::Result<(StatusCode, String)> {
    let address = &client.endpoint;
    client.get(path).await.map_err(|error| {
        let is_io = |kind| error.downcast_ref().map(std::io::Error::kind) == Some(kind);
        let context = match client.tls {
            Some(_) if !is_io(std::io::ErrorKind::ConnectionRefused) => {
                format!("no TLS connection to {address}")
            }
            None if error.is::<hyper::Error>() => {
                format!("no Redan answers on {address} in plain HTTP; for TLS, give --ca")
            }
            _ => format!(
                "no Redan answers on {address}; name a running one with --config or --admin"
            ),
        };
        // A TLS error quotes the names in the server's certificate.
        anyhow::anyhow!("{context}: {}", printable(&format!("{error:#}")))
    })
}

async fn status(client: &AdminClient) -> anyhow::Result<Status> {
    let address = &client.endpoint;
    let (code, body) = get(client, "/status").await?;
    ensure!(
        ![StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&code),
        "{address} refused ({code}): {}; see --token-file, or --cert and --key",
        printable(body.trim()),
    );
    serde_json::from_str(&body)
        .with_context(|| format!("what answers on {address} is not Redan's admin port"))
}

fn parse_admin(text: &str) -> Result<(Scheme, Endpoint), String> {
    let Some((scheme, rest)) = text.trim().split_once("://") else {
        return Ok((Scheme::Unstated, Endpoint::parse(text)?));
    };
    let (scheme, port) = match scheme.to_ascii_lowercase().as_str() {
        "http" => (Scheme::Http, 80),
        "https" => (Scheme::Https, 443),
        _ => return Err("the scheme must be http or https".to_owned()),
    };
    let authority = rest.trim_end_matches('/');
    let endpoint = match parse_host(authority) {
        Ok(host) => Endpoint { host, port },
        Err(_) => Endpoint::parse(authority)?,
    };
    Ok((scheme, endpoint))
}
