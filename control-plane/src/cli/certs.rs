//! `redan certs`.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::{ArgGroup, Args};
use rcgen::ExtendedKeyUsagePurpose::{self, ClientAuth, ServerAuth};
use redan_config::ports::Identity;
use redan_config::text::printable;
use redan_config::{Certificate, Inputs};
use redan_fleet::authority::Authority;
use redan_offline::terminal::{tell, warn};
use serde_json::json;
use time::{Duration, OffsetDateTime};

use super::Output;
use super::link::parse_server_name;

const CA: &str = "ca";
const SERVER: &str = "server";

#[derive(Args)]
#[command(group(ArgGroup::new("what").args(["server", "gateway", "node", "admin"]).required(true).multiple(true)))]
pub struct Certs {
    /// Where the files go. The CA in it is used, or one is made
    #[arg(long, value_name = "DIR", default_value = "certs")]
    dir: PathBuf,
    /// A DNS name, IP address or URI under which clients know the control plane; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = parse_server_name)]
    server: Vec<String>,
    /// The DNS name or SPIFFE ID of an Envoy that gets its listeners and keys from Redan; may be repeated
    #[arg(long, value_name = "IDENTITY", value_delimiter = ',', value_parser = parse_identity)]
    gateway: Vec<String>,
    /// The same for an Envoy that gets only the filters' rules
    #[arg(long, value_name = "IDENTITY", value_delimiter = ',', value_parser = parse_identity)]
    node: Vec<String>,
    /// The same for a client of the admin port
    #[arg(long, value_name = "IDENTITY", value_delimiter = ',', value_parser = parse_identity)]
    admin: Vec<String>,
    /// How long the certificates are valid
    #[arg(long, default_value_t = 365, value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,
    /// Replace certificates that exist; never the CA
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    output: Output,
}

/// The names and the purpose of each certificate, by its files' stem.
type Orders = BTreeMap<String, (Vec<String>, ExtendedKeyUsagePurpose)>;

impl Certs {
    pub fn run(self) -> anyhow::Result<()> {
        let orders = self.orders()?;
        for path in orders.keys().flat_map(|stem| self.paths(stem)) {
            ensure!(
                self.force || path.symlink_metadata().is_err(),
                "{} exists, so nothing was written; to renew it, add --force",
                shown(&path)
            );
        }
        let authority = self.authority()?;
        let wanted = OffsetDateTime::now_utc() + Duration::days(self.days.into());
        let expires = wanted.min(authority.expires);
        let mut made = Vec::new();
        for (stem, (names, purpose)) in orders {
            self.save(
                &stem,
                &authority.issue(&names, purpose, expires)?,
                self.force,
            )?;
            tell(format_args!(
                "  for {}, until {}",
                names.join(", "),
                expires.date()
            ));
            let [cert, key] = self.paths(&stem).map(|path| shown(&path));
            made.push(json!({"cert_path": cert, "key_path": key, "names": names, "expires": expires.date().to_string()}));
        }
        let toml = self.toml()?;
        tell("for redan.toml; if it has such a table already, add only the identities:");
        let [ca, _] = self.paths(CA).map(|path| shown(&path));
        let json = json!({"ca_path": ca, "certificates": made, "toml": toml.trim_end()});
        self.output.print(&json, &toml)
    }

    fn orders(&self) -> anyhow::Result<Orders> {
        let mut orders = Orders::new();
        if !self.server.is_empty() {
            orders.insert(SERVER.to_owned(), (self.server.clone(), ServerAuth));
        }
        for identity in self.gateway.iter().chain(&self.node).chain(&self.admin) {
            let name = identity
                .split_once("://")
                .map_or(&**identity, |(_, rest)| rest);
            let unsafe_in_names = |c: char| !c.is_ascii_alphanumeric() && !"._".contains(c);
            let stem = name.replace(unsafe_in_names, "-").to_ascii_lowercase();
            let order = (vec![identity.clone()], ClientAuth);
            ensure!(
                ![CA, SERVER].contains(&&*stem) && orders.get(&stem).is_none_or(|o| *o == order),
                "`{identity}` would take the file {stem}.crt of another certificate; rename it"
            );
            orders.insert(stem, order);
        }
        Ok(orders)
    }

    fn authority(&self) -> anyhow::Result<Authority> {
        let [cert, key] = self.paths(CA);
        let pem = match [&cert, &key].map(|path| path.symlink_metadata().is_ok()) {
            [true, true] => {
                let read = |path: &Path| {
                    let text = Inputs::default().read(path);
                    text.with_context(|| format!("cannot read {}", shown(path)))
                };
                tell(format_args!("using the CA in {}", shown(&cert)));
                Certificate {
                    chain: read(&cert)?,
                    key: read(&key)?,
                }
            }
            [false, false] => {
                fs::create_dir_all(&self.dir)
                    .with_context(|| format!("cannot create {}", shown(&self.dir)))?;
                let pem = Authority::generate()?;
                self.save(CA, &pem, false)?;
                tell("  a new CA; no server or Envoy needs its key");
                pem
            }
            _ => bail!(
                "only one of {} and {} exists; restore the other, or use another --dir",
                shown(&cert),
                shown(&key)
            ),
        };
        Authority::open(&pem).with_context(|| format!("cannot use the CA in {}", shown(&cert)))
    }

    fn paths(&self, stem: &str) -> [PathBuf; 2] {
        ["crt", "key"].map(|extension| self.dir.join(format!("{stem}.{extension}")))
    }

    /// Both files are complete before either is renamed into place.
    fn save(&self, stem: &str, pem: &Certificate, replace: bool) -> anyhow::Result<()> {
        let [cert, key] = self.paths(stem);
        let stage = |text: &str, mode| {
            let mut file = tempfile::Builder::new()
                .permissions(Permissions::from_mode(mode))
                .tempfile_in(&self.dir)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all().map(|()| file)
        };
        let cannot = |path: &Path| format!("cannot write {}", shown(path));
        for (file, path) in [
            (stage(&pem.key, 0o600).with_context(|| cannot(&key))?, &key),
            (
                stage(&pem.chain, 0o644).with_context(|| cannot(&cert))?,
                &cert,
            ),
        ] {
            let moved = if replace {
                file.persist(path)
            } else {
                file.persist_noclobber(path)
            };
            moved
                .map_err(|error| error.error)
                .with_context(|| cannot(path))?;
        }
        tell(format_args!("wrote {} and {}", shown(&cert), shown(&key)));
        Ok(())
    }

    /// With absolute paths, since the configuration may be in any folder.
    fn toml(&self) -> anyhow::Result<String> {
        let folder = std::path::absolute(&self.dir)?;
        let path = |name| toml::Value::from(&*folder.join(name).to_string_lossy());
        let table = |name: &str, port: u16, key: &str, identities: &[String]| {
            format!(
                "[{name}]\nlisten = \"0.0.0.0:{port}\"\ncert_path = {}\nkey_path = {}\n\
                 client_ca_path = {}\n{key} = {}\n\n",
                path("server.crt"),
                path("server.key"),
                path("ca.crt"),
                toml::Value::from(identities.to_vec()),
            )
        };
        let mut text = String::new();
        if self.admin.is_empty() || !self.gateway.is_empty() || !self.node.is_empty() {
            text += &table("xds", 18000, "gateways", &self.gateway);
        }
        if !self.admin.is_empty() {
            text += &table("admin", 9900, "clients", &self.admin);
        }
        if !folder.join("server.crt").exists() {
            warn("there is no server.crt yet; make it with --server NAME");
        }
        Ok(text)
    }
}

fn parse_identity(text: &str) -> Result<String, String> {
    Ok(Identity::parse(text.trim())?.to_string())
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}
