//! Keys for session tickets.
//!
//! A resumed handshake verifies no certificate. So the keys are derived from the policy for client
//! certificates, and a ticket is unreadable under any other. The secret's name also follows the
//! policy, or a listener about to be replaced could issue tickets with its successor's keys.

use envoy_types::pb::envoy::config::core::v3::data_source::Specifier;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{
    Secret, TlsSessionTicketKeys, downstream_tls_context::SessionTicketKeysType, secret,
};
use redan_config::text::hex;
use redan_config::tls::{Resumption, Tls};
use ring::digest::{SHA256, digest};
use ring::hmac;

use crate::RuntimeState;
use crate::proto::data;

/// Envoy wants a name of 16 bytes, an HMAC key of 32 and an AES key of 32.
const KEY_BYTES: usize = 80;

pub fn source(tls: &Tls, runtime: &RuntimeState) -> Option<SessionTicketKeysType> {
    if tls.resumption == Resumption::Off {
        return Some(SessionTicketKeysType::DisableStatelessSessionResumption(
            true,
        ));
    }
    let secret = super::discovered(secret(tls, runtime)?.name);
    Some(SessionTicketKeysType::SessionTicketKeysSdsSecretConfig(
        secret,
    ))
}

pub fn secret(tls: &Tls, runtime: &RuntimeState) -> Option<Secret> {
    if tls.resumption == Resumption::Off || runtime.ticket_keys.is_empty() {
        return None;
    }
    let policy = policy(tls);
    let keys = (runtime.ticket_keys.iter())
        .map(|key| data(Specifier::InlineBytes(derive(key, &policy))))
        .collect();
    Some(Secret {
        name: format!("tickets-{}", &policy[..16]),
        r#type: Some(secret::Type::SessionTicketKeys(TlsSessionTicketKeys {
            keys,
        })),
    })
}

/// A digest in hex.
fn policy(tls: &Tls) -> String {
    let text = tls.clients.as_ref().map_or_else(String::new, |clients| {
        let revoked = clients.revoked.as_deref().unwrap_or_default();
        format!("{:?}\0{}\0{revoked}", clients.auth, clients.roots)
    });
    hex(digest(&SHA256, text.as_bytes()).as_ref())
}

fn derive(key: &[u8], policy: &str) -> Vec<u8> {
    let key = hmac::Key::new(hmac::HMAC_SHA512, key);
    let block = |index| hmac::sign(&key, format!("{index} {policy}").as_bytes());
    [block(1).as_ref(), block(2).as_ref()].concat()[..KEY_BYTES].to_vec()
}
