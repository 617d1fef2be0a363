//! Our account with a CA.

use anyhow::{Context, anyhow, bail};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use instant_acme::{Account, AccountBuilder, AccountCredentials, NewAccount};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::task::block_in_place;

use crate::auth;
use crate::config::acme::Acme;
use crate::state::Records;
use crate::store::{Record, Unreadable};

#[derive(Serialize, Deserialize)]
struct Stored {
    /// As the CA has it.
    contact: Option<String>,
    credentials: serde_json::Value,
}

impl Stored {
    fn credentials(&self) -> anyhow::Result<AccountCredentials> {
        serde_json::from_str(&self.credentials.to_string())
            .map_err(|_| anyhow!("the stored account is damaged; remove it"))
    }
}

impl Record for Stored {
    const KIND: &str = "acme/accounts";
    const VERSION: u32 = 1;
}

/// The stored account, or a new one.
pub async fn open(acme: &Acme, store: &Records) -> anyhow::Result<Account> {
    let mut stored = match block_in_place(|| store.read::<Stored>(&name(&acme.directory))) {
        Ok(Some(stored)) => stored,
        Ok(None) => return register(acme, store).await,
        Err(Unreadable::Damaged(cause)) => {
            tracing::warn!("{cause}, so a new account is registered");
            return register(acme, store).await;
        }
        Err(Unreadable::Foreign(cause)) => bail!(cause),
    };
    let account = builder(acme)?.from_credentials(stored.credentials()?).await;
    let account = account.with_context(|| format!("cannot use {}", acme.directory))?;
    if stored.contact != acme.contact {
        let contact = Vec::from_iter(acme.contact.as_deref());
        account.update_contacts(&contact).await?;
        stored.contact.clone_from(&acme.contact);
        block_in_place(|| store.write(&name(&acme.directory), &stored))?;
    }
    Ok(account)
}

pub async fn register(acme: &Acme, store: &Records) -> anyhow::Result<Account> {
    let request = NewAccount {
        contact: &Vec::from_iter(acme.contact.as_deref()),
        terms_of_service_agreed: true,
        only_return_existing: false,
    };
    let created = builder(acme)?
        .create(&request, acme.directory.clone(), None)
        .await;
    let (account, credentials) =
        created.with_context(|| format!("cannot register at {}", acme.directory))?;
    let stored = Stored {
        contact: acme.contact.clone(),
        credentials: serde_json::to_value(credentials)?,
    };
    block_in_place(|| store.write(&name(&acme.directory), &stored))?;
    Ok(account)
}

/// Each directory has its own account.
fn name(directory: &str) -> String {
    let digest = Sha256::digest(directory).into_iter().take(8);
    digest.map(|byte| format!("{byte:02x}")).collect()
}

fn builder(acme: &Acme) -> anyhow::Result<AccountBuilder> {
    let Some(pem) = &acme.roots else {
        return Ok(Account::builder()?);
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    let tls = ClientConfig::builder_with_provider(auth::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_only()
        .enable_http1()
        .build();
    let client = Client::builder(TokioExecutor::new()).build(connector);
    Ok(Account::builder_with_http(Box::new(client)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_account_is_found_by_its_directory_and_opens() {
        let folder = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../tests/released/afc308d/state"
        );
        let records = Records::new(folder.as_ref(), None);
        let stored: Stored = records
            .read(&name("https://localhost:9/dir"))
            .unwrap()
            .unwrap();
        assert_eq!(stored.contact.as_deref(), Some("mailto:ops@redan.test"));
        assert!(stored.credentials().is_ok());
    }
}
