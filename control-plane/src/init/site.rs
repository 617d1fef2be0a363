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
use super::{Application, Waf};

/// Apple's systems refuse a server's certificate of more than 825 days, even a trusted one.
const CERTIFICATE_DAYS: i64 = 365;

pub struct Site {
    pub(super) hostname: String,
    pub(super) applications: Vec<Application>,
    pub(super) http: SocketAddr,
    pub(super) https: SocketAddr,
    pub(super) waf: Waf,
}

impl Site {
    pub fn configuration(&self) -> String {
        let quoted = |text: &dyn ToString| Value::from(text.to_string());
        let (http, https, hostname) = (
            quoted(&self.http),
            quoted(&self.https),
            quoted(&self.hostname),
        );
        let (mut upstreams, mut routes) = (String::new(), String::new());
        for (index, Application { name, endpoint }) in self.applications.iter().enumerate() {
            let scheme = match endpoint.scheme {
                Scheme::Http => "http",
                Scheme::Https => "https",
            };
            let url = quoted(&format!("{scheme}://{}", endpoint.authority()));
            upstreams += &format!("{name} = {url}\n");
            let (comment, prefix) = match index {
                0 => (
                    "The most specific path wins, so this route takes what no other does.",
                    String::new(),
                ),
                _ => (
                    "The application gets the whole path. To drop its first step, add: rewrite = \"/{*rest}\"",
                    format!("/{name}"),
                ),
            };
            routes += &format!(
                "\n# {comment}\n[[route]]\npath = {}\nupstream = {}\nwaf_profile = \"site\"\nwaf_shadow = {}\n",
                quoted(&format!("{prefix}/{{*rest}}")),
                quoted(name),
                self.waf == Waf::Shadow,
            );
        }
        format!(
            r#"# `redan check` validates this file, and a running Redan applies it whenever you save it.
# docs/reference.md lists every key.

[server]
# 127.0.0.1 serves this machine only, and ":443" every interface. HTTP redirects to HTTPS.
listen_http = {http}
listen_https = {https}

# A self-signed certificate for development, of which browsers warn. For real clients, name your
# own files here, or listen on ":80" and ":443" and replace this table with the [acme] below.
[tls]
cert_path = "{CERT}"
key_path = "{KEY}"

# [acme]
# domains = [{hostname}]
# agree_to_terms = true

[security_headers]
# HSTS makes browsers insist on HTTPS for this name, on every port, and they remember it. So it is
# off for now. Once the certificate is real, remove the line to get the default of two years.
hsts_max_age_secs = 0

[upstreams]
{upstreams}
# On a route with `waf_shadow = true`, the WAF logs what it would block and BLOCKS NOTHING. Run
# ordinary traffic through it, give the log to `redan tune`, add the exclusions that it proposes,
# and then set `waf_shadow = false`.
[waf_profile.site]
mode = "balanced"

# To cache what the application allows, add this table, and `cache_profile = "site"` to a route.
# [cache_profile.site]
{routes}"#
        )
    }

    pub fn certificate(&self) -> anyhow::Result<Certificate> {
        let own = Endpoint::from(self.https).host.to_str().into_owned();
        let mut names = [&self.hostname, "localhost", "127.0.0.1", "::1", &own]
            .map(str::to_owned)
            .to_vec();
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
        let host =
            Host::parse(&self.hostname).map_or(self.hostname.clone(), |host| host.bracketed());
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
        let (run, waf) = match self.waf {
            Waf::Shadow => (
                format!("redan run{flag} > audit.log"),
                format!(
                    "The WAF only logs, to audit.log, and blocks nothing yet. After a day of ordinary traffic, \
                     see what\n`redan tune{flag} audit.log` proposes, and set `waf_shadow = false`."
                ),
            ),
            Waf::Block => (
                format!("redan run{flag}"),
                format!(
                    "The WAF blocks attacks. `redan explain{flag} URL` says why a request is blocked."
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
