//! Our account with a CA.

use anyhow::{Context, anyhow, bail};
use instant_acme::{Account, AccountCredentials, NewAccount};
use redan_config::text::hex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::task::block_in_place;

use super::Records;
use super::client::Authority;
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
pub async fn open(ca: &Authority<'_>, store: &Records) -> anyhow::Result<Account> {
    let acme = ca.settings;
    let mut stored = match block_in_place(|| store.read::<Stored>(&name(&acme.directory))) {
        Ok(Some(stored)) => stored,
        Ok(None) => return register(ca, store).await,
        Err(Unreadable::Damaged(cause)) => {
            tracing::warn!("{cause}, so a new account is registered");
            return register(ca, store).await;
        }
        Err(Unreadable::Foreign(cause)) => bail!(cause),
    };
    let account = ca.accounts()?.from_credentials(stored.credentials()?).await;
    let account = account.with_context(|| format!("cannot use {}", acme.directory))?;
    if stored.contact != acme.contact {
        let contact = Vec::from_iter(acme.contact.as_deref());
        account.update_contacts(&contact).await?;
        stored.contact.clone_from(&acme.contact);
        block_in_place(|| store.write(&name(&acme.directory), &stored))?;
    }
    Ok(account)
}

pub async fn register(ca: &Authority<'_>, store: &Records) -> anyhow::Result<Account> {
    let acme = ca.settings;
    let request = NewAccount {
        contact: &Vec::from_iter(acme.contact.as_deref()),
        terms_of_service_agreed: true,
        only_return_existing: false,
    };
    let created = ca
        .accounts()?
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
    hex(&Sha256::digest(directory)[..8])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_account_is_found_by_its_directory_and_opens() {
        let folder = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../tests/released/afc308d/state"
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
