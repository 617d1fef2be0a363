//! The certificates of `[acme]`, as `redan status` shows them.

use std::fmt;

use redan_fleet::acme::Renewal;
use redan_fleet::clock::{now, roughly};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct CertificateStatus {
    domain: String,
    /// Absent while a placeholder serves, and negative once it has expired.
    expires_in_secs: Option<i64>,
    error: Option<String>,
    retry_in_secs: Option<u64>,
}

impl CertificateStatus {
    pub fn of(renewal: &Renewal) -> Self {
        let (term, now) = (renewal.term.as_ref(), now());
        Self {
            domain: renewal.domain.clone(),
            expires_in_secs: term.and_then(|term| term.not_after.checked_signed_diff(now)),
            error: renewal.error.clone(),
            retry_in_secs: renewal.retry_at.map(|at| at.saturating_sub(now)),
        }
    }
}

impl fmt::Display for CertificateStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Certificate for {}: ", self.domain)?;
        match self.expires_in_secs.map(u64::try_from) {
            None => write!(f, "not issued yet, a self-signed one serves")?,
            Some(Ok(left)) => write!(f, "expires in {}", roughly(left))?,
            Some(Err(_)) => write!(f, "expired")?,
        }
        if let (Some(error), Some(wait)) = (&self.error, self.retry_in_secs) {
            write!(
                f,
                "\n  The last attempt failed, and the next is in {}: {error}",
                roughly(wait)
            )?;
        }
        Ok(())
    }
}
