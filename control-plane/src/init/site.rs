//! What is written and printed for a plan.

use std::net::SocketAddr;

use rcgen::{
    CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, KeyPair,
    PKCS_ECDSA_P256_SHA256,
};
use redan_config::address::Endpoint;
use redan_config::text::shell_word;
use redan_config::upstream::Scheme;
use redan_config::{Certificate, Host};
use redan_offline::terminal::{STRONG, paint};
use time::{Duration, OffsetDateTime};
use toml::Value;

use super::files::{CERT, Files, KEY};
use super::{Application, PresetChoice, Waf};

/// Apple's systems refuse a server's certificate of more than 825 days, even a trusted one.
const CERTIFICATE_DAYS: i64 = 365;

pub struct Site {
    /// At least one.
    pub(super) hostnames: Vec<String>,
    pub(super) presets: Vec<PresetChoice>,
    pub(super) takes_tls12: bool,
    pub(super) applications: Vec<Application>,
    pub(super) http: SocketAddr,
    pub(super) https: SocketAddr,
    pub(super) waf: Waf,
}

impl Site {
    pub fn configuration(&self) -> String {
        let (http, https) = (quoted(&self.http), quoted(&self.https));
        let hostnames = Value::from(self.hostnames.clone());
        let (upstreams, profiles, routes) = (self.upstreams(), self.profiles(), self.routes());
        let tls12 = match self.takes_tls12 {
            true => "min_version = \"1.2\"",
            false => {
                "# Older clients and some senders of webhooks need TLS 1.2.\n# min_version = \"1.2\""
            }
        };
        format!(
            r#"# `redan check` validates this file, and a running Redan applies it whenever you save it.
# docs/reference.md lists every key.

[server]
# 127.0.0.1 serves this machine only, and ":443" every interface. HTTP redirects to HTTPS.
listen_http = {http}
listen_https = {https}

# A self-signed certificate for development, of which browsers warn. For real clients, name your
# own files here, or listen on ":80" and ":443" and replace these two keys with the [acme] below.
[tls]
cert_path = "{CERT}"
key_path = "{KEY}"
{tls12}

# [acme]
# domains = {hostnames}
# agree_to_terms = true

[security_headers]
# HSTS makes browsers insist on HTTPS for this name, on every port, and they remember it. So it is
# off for now. Once the certificate is real, remove the line to get the default of two years.
hsts_max_age_secs = 0

[upstreams]
{upstreams}
# On a route with `waf_shadow = true`, the WAF logs what it would block and BLOCKS NOTHING. Run
# ordinary traffic through it, let `redan tune --write` add the exclusions that it needs,
# and then set `waf_shadow = false`.
{profiles}# To cache what the application allows, add this table, and `cache_profile = "site"` to a route.
# [cache_profile.site]
{routes}"#
        )
    }

    fn upstreams(&self) -> String {
        let entry = |Application { name, endpoint, .. }: &Application| {
            let scheme = match endpoint.scheme {
                _ if endpoint.socket.is_some() => "",
                Scheme::Http => "http://",
                Scheme::Https => "https://",
            };
            format!(
                "{name} = {}\n",
                quoted(&format!("{scheme}{}", endpoint.location()))
            )
        };
        self.applications.iter().map(entry).collect()
    }

    /// What one application's presets let pass stays blocked for the others.
    fn profile_of(&self, index: usize) -> String {
        match &self.applications[index].name {
            _ if index == 0 || self.presets.is_empty() => "site".to_owned(),
            name => format!("site-{name}"),
        }
    }

    fn profiles(&self) -> String {
        let profile = |(index, application): (usize, &Application)| {
            let is_its = |own: &&PresetChoice| {
                (own.application.as_ref()).map_or(index == 0, |name| *name == application.name)
            };
            let presets = Vec::from_iter(self.presets.iter().filter(is_its).map(|own| own.preset));
            let presets =
                (!presets.is_empty()).then(|| format!("presets = {}\n", Value::from(presets)));
            let name = self.profile_of(index);
            format!(
                "[waf_profile.{name}]\nmode = \"balanced\"\n{}\n",
                presets.unwrap_or_default()
            )
        };
        let count = if self.presets.is_empty() {
            1
        } else {
            usize::MAX
        };
        self.applications
            .iter()
            .enumerate()
            .take(count)
            .map(profile)
            .collect()
    }

    fn routes(&self) -> String {
        let first = self.applications.iter().position(|own| own.host.is_none());
        let route = |(index, Application { name, host, .. }): (usize, &Application)| {
            let (comment, selector) = match host {
                Some(host) => (
                    "This host's requests.",
                    format!("hosts = [{}]\npath = \"/{{*rest}}\"", quoted(host)),
                ),
                None if Some(index) == first => (
                    "The most specific path wins, so this route takes what no other does.",
                    "path = \"/{*rest}\"".to_owned(),
                ),
                None => (
                    "The application gets the whole path. To drop its first step, add: rewrite = \"/{*rest}\"",
                    format!("path = \"/{name}/{{*rest}}\""),
                ),
            };
            format!(
                "\n# {comment}\n[[route]]\n{selector}\nupstream = {}\nwaf_profile = {}\nwaf_shadow = {}\n",
                quoted(name),
                quoted(&self.profile_of(index)),
                self.waf == Waf::Shadow,
            )
        };
        self.applications.iter().enumerate().map(route).collect()
    }

    pub fn certificate(&self) -> anyhow::Result<Certificate> {
        let own = Endpoint::from(self.https).host.to_str().into_owned();
        let mut names = self.hostnames.clone();
        names.extend(["localhost", "127.0.0.1", "::1", &own].map(str::to_owned));
        names.sort();
        names.dedup();
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name = DistinguishedName::new();
        (params.distinguished_name).push(DnType::CommonName, "Redan development certificate");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.not_before = OffsetDateTime::now_utc() - Duration::HOUR;
        params.not_after = params.not_before + Duration::days(CERTIFICATE_DAYS);
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        Ok(Certificate {
            chain: params.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        })
    }

    pub fn url(&self) -> String {
        let first = &self.hostnames[0];
        let host = Host::parse(first).map_or(first.clone(), |host| host.bracketed());
        format!("https://{host}:{}/", self.https.port())
    }

    pub fn next_steps(&self, files: &Files) -> String {
        let [key, cert, config] = files.shown();
        let flag = match &*config {
            "redan.toml" => String::new(),
            other => format!(" --config={}", shell_word(other)),
        };
        // The hostname need not resolve to this machine yet.
        let url = shell_word(&format!("https://{}/", Endpoint::from(self.https)));
        let is_for_all = self.applications.iter().any(|own| own.host.is_none());
        let host = self.applications[0].host.as_ref().filter(|_| !is_for_all);
        let url = host.map_or(url.clone(), |host| format!("-H 'Host: {host}' {url}"));
        let (run, waf) = match self.waf {
            Waf::Shadow => (
                format!("redan run{flag} > audit.log"),
                format!(
                    "The WAF only logs, to audit.log, and blocks nothing yet. After some ordinary traffic, \
                     see what\n`redan tune{flag} audit.log` proposes, add it with --write, and set `waf_shadow = false`."
                ),
            ),
            Waf::Block => (
                format!("redan run{flag}"),
                format!(
                    "The WAF blocks attacks. `redan explain{flag} ID` says why a request was blocked."
                ),
            ),
        };
        format!(
            "Wrote {config} for {}, with a self-signed certificate in {cert} and {key}.\n\n\
             {}\n  redan doctor{flag}\n  {run}\n  curl --cacert {} {url}    # in another terminal\n\n{waf}",
            self.url(),
            paint(STRONG, "Next:"),
            shell_word(&cert),
        )
    }
}

fn quoted(text: &dyn ToString) -> Value {
    Value::from(text.to_string())
}
