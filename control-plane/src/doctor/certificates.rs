//! Every certificate that Redan presents: its key, and its time.

use std::path::PathBuf;

use redan_config::address::parse_host;
use redan_config::draft::Draft;
use redan_config::schema::Pair;
use redan_config::text::counted;
use redan_fleet::acme::{Issued, Records};
use redan_fleet::clock::now;
use time::OffsetDateTime;

use super::{Check, Finding};

const DAY: i64 = 24 * 3600;
const NOTICE: i64 = 30 * DAY;

pub fn examine(draft: &Draft) -> Vec<Finding> {
    let mut findings: Vec<_> = pairs(draft)
        .iter()
        .map(|pair| in_files(draft, pair))
        .collect();
    // Replicas keep theirs in the store, and `redan status` shows those.
    if let (Some(acme), Some(folder), None) =
        (&draft.file.acme, draft.state_dir(), &draft.file.store)
    {
        let store = Records::new(&folder, None);
        let domains = acme.domains.iter().filter_map(|text| parse_host(text).ok());
        findings.extend(domains.map(|domain| stored(&store, &domain.to_str())));
    }
    findings
}

fn pairs(draft: &Draft) -> Vec<Pair> {
    let pair = |cert: &Option<PathBuf>, key: &Option<PathBuf>| {
        Some(Pair {
            cert_path: cert.clone()?,
            key_path: key.clone()?,
        })
    };
    let (file, mut pairs) = (&draft.file, Vec::new());
    if let Some(tls) = &file.tls {
        pairs.extend(pair(&tls.cert_path, &tls.key_path));
        pairs.extend(tls.certificates.iter().cloned());
    }
    pairs.extend(pair(&file.admin.cert_path, &file.admin.key_path));
    pairs.extend(pair(&file.xds.cert_path, &file.xds.key_path));
    let upstreams = file.upstreams.values();
    pairs.extend(upstreams.filter_map(|entry| pair(&entry.0.cert_path, &entry.0.key_path)));
    pairs.dedup_by(|a, b| (&a.cert_path, &a.key_path) == (&b.cert_path, &b.key_path));
    pairs
}

fn in_files(draft: &Draft, pair: &Pair) -> Finding {
    let name = pair.cert_path.display();
    let chain = match draft.pair(pair) {
        Ok(certificate) => certificate.chain,
        Err(cause) => {
            let remedy = "Name a PEM chain with its own certificate first, and the key that this was issued for. Redan's user must be able to read both.";
            return Check::Certificate.failure(cause, remedy);
        }
    };
    let blocks = x509_parser::pem::Pem::iter_from_buffer(chain.as_bytes()).flatten();
    let mut terms = blocks
        .filter(|block| block.label == "CERTIFICATE")
        .filter_map(|block| {
            let validity = block.parse_x509().ok()?.validity().clone();
            Some((
                validity.not_before.timestamp(),
                validity.not_after.timestamp(),
            ))
        });
    let Some(leaf) = terms.next() else {
        return Check::Certificate.failure(
            format!("{name} is damaged"),
            "Get it again from its issuer.",
        );
    };
    match terms.min_by_key(|(_, until)| *until) {
        // Clients may know another path to a root, so this need not stop them.
        Some(issuer) if issuer.1 < leaf.1 && issuer.1 < now() as i64 + NOTICE => Check::Certificate
            .warning(
                format!(
                    "an issuer's certificate in {name} is valid until {} only",
                    date(issuer.1)
                ),
                "Get the current chain from the CA.",
            ),
        _ => in_time(
            &name.to_string(),
            leaf,
            "Renew it, and save it over the old one; a running Redan applies it.",
        ),
    }
}

fn stored(store: &Records, domain: &str) -> Finding {
    let name = format!("the ACME certificate for {domain}");
    let order = "A running Redan orders one. If none comes, `redan status` gives the cause; the CA must reach port 80 of that name.";
    match Issued::load(store, domain) {
        Ok(Some(Issued { term, .. })) => in_time(
            &name,
            (term.not_before as i64, term.not_after as i64),
            order,
        ),
        Ok(None) if matches!(store.read::<Issued>(domain), Ok(None)) => {
            Check::Certificate.warning(format!("{name} has not been issued yet"), order)
        }
        Ok(None) => Check::Certificate.failure(
            format!("{name} is damaged, or does not match its key"),
            order,
        ),
        Err(error) => Check::Certificate.failure(
            error,
            "Ask as the user that runs Redan, and with the release that wrote the state folder.",
        ),
    }
}

fn in_time(name: &str, (from, until): (i64, i64), remedy: &str) -> Finding {
    let (now, check) = (now() as i64, Check::Certificate);
    if now < from {
        let message = format!("{name} is not valid before {}", date(from));
        return check.failure(
            message,
            "Set this machine's clock, or serve the earlier certificate until then.",
        );
    }
    let days = counted(((until - now).max(0) / DAY) as u64, "day");
    let message = format!(
        "{name} matches its key, and expires in {days}, on {}",
        date(until)
    );
    // Renewal is usual with a third of the life left, so a short-lived one is not late before a quarter.
    match until - now {
        ..0 => check.failure(format!("{name} expired on {}", date(until)), remedy),
        left if left < NOTICE.min((until - from) / 4) => check.warning(message, remedy),
        _ => check.fine(message),
    }
}

fn date(seconds: i64) -> time::Date {
    OffsetDateTime::from_unix_timestamp(seconds).map_or(time::Date::MAX, OffsetDateTime::date)
}
