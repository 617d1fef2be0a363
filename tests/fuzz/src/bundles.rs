//! What a control plane sends a filter: a WAF bundle, alone or in a roll-out, a bundle of sites, or
//! the settings of the two small filters. Each is refused, or else can serve requests.

use std::net::Ipv4Addr;
use std::sync::Arc;

use redan_cache_core::Fields;
use redan_client_filter::{Builder, Settings};
use redan_compiler::staged::Staged;
use redan_site_filter::{Body, File, Index, Mount, Variant};
use sha2::{Digest, Sha256};

use crate::input::Message;
use crate::samples::{RESPONSE, RULES, post};
use crate::seclang::policy;
use crate::waf::judge;

pub fn check(input: &[u8]) -> bool {
    redan_connection_filter::Settings::decode(input);
    waf(input) | sites(input) | tags(input)
}

fn waf(input: &[u8]) -> bool {
    let enforced = Staged::decode(input).map(|staged| staged.enforced);
    let Some(bundle) = enforced.ok().filter(|b| b.starts_with(b"REDANWAF")) else {
        return false;
    };
    // With a wrong hash, nothing after it would be read.
    let mut bundle = bundle.to_vec();
    if let Some((head, content)) = bundle.split_at_mut_checked(44) {
        head[12..].copy_from_slice(&Sha256::digest(content));
    }
    let Ok(loaded) = redan_compiler::load(&bundle) else {
        return false;
    };
    let request = post("content-type: application/json", br#"{"a":"<i> or 1=1"}"#);
    let [request, response] = [&request[..], RESPONSE].map(Message::new);
    judge(&Arc::new(loaded.plan), &request, &response, usize::MAX);
    true
}

fn sites(input: &[u8]) -> bool {
    let Ok(index) = Index::load(input.len(), |part| Some(input.get(part)?.to_vec())) else {
        return false;
    };
    let request = Message::new(b":method: GET\n:path: /a/\naccept-encoding: br\nrange: bytes=1-");
    for route in index.mounts.keys() {
        let response = redan_site_filter::answer(&index, route, Fields(&request.headers));
        if let Body::Stored(part) = response.expect("a mount has a site").body {
            assert!(input.get(part).is_some(), "a body is outside the bundle");
        }
    }
    true
}

fn tags(input: &[u8]) -> bool {
    let table = Settings::decode(input).and_then(|settings| settings.origins);
    table.is_some_and(|table| table.tags(Ipv4Addr::LOCALHOST.into()).len() <= input.len())
}

/// Every file is bytes 12 to 40, or 40 to 50 in brotli.
pub(crate) fn site() -> Index {
    let variant = |bytes| Variant { bytes, tag: 1 };
    let file = |name: &str| {
        let file = File {
            content_type: "text/html".into(),
            immutable: false,
            identity: variant(12..40),
            brotli: Some(variant(40..50)),
            gzip: None,
        };
        (name.into(), file)
    };
    let (site, depth, spa) = (0, 0, true);
    Index {
        version: 1,
        mounts: [("site".into(), Mount { site, depth, spa })].into(),
        sites: vec![["index.html", "a/index.html", "404.html"].map(file).into()],
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let bundle = |rules| {
        redan_compiler::compile(&policy("off", rules))
            .unwrap()
            .bundle
    };
    let mut seeds = Vec::from_iter(RULES.split("\n\n").map(bundle));
    let staged = Staged {
        enforced: &seeds[2],
        backstop: Some(&seeds[0]),
        trial: None,
    };
    seeds.push(staged.encode().unwrap());
    seeds.push(include_bytes!("../../../waf-filter/compiler/tests/bundles/format-1.bundle").into());
    seeds.push(site().finish_bundle(vec![0; 50]).unwrap());

    let mut table = Builder::default();
    let tag = table.tag("office");
    table.add(Ipv4Addr::LOCALHOST.into(), 8, tag);
    let settings = Settings {
        origins: Some(std::borrow::Cow::Owned(table.finish())),
        tarpit: None,
    };
    seeds.push(settings.encode());
    seeds
}
