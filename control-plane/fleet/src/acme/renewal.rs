//! When a certificate is due. Times are seconds since 1970.

use serde::{Deserialize, Serialize};

/// With the factor below, five attempts fall into the first hour, which is as many failed
/// validations as Let's Encrypt allows.
const FIRST_WAIT: u64 = 15;
const WAIT_FACTOR: u64 = 4;
const LONGEST_WAIT: u64 = 6 * 3600;

/// Who issued a certificate, and for which time.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Validity {
    pub directory: String,
    pub not_before: u64,
    pub not_after: u64,
}

impl Validity {
    /// With a third of its life left, or at once if another CA is wanted.
    pub(super) fn renewal(&self, directory: &str) -> u64 {
        match self.directory == directory {
            true => self.not_after - self.not_after.saturating_sub(self.not_before) / 3,
            false => 0,
        }
    }
}

/// How a domain's renewals are going.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Renewal {
    pub domain: String,
    /// Absent while a placeholder serves.
    pub term: Option<Validity>,
    /// Why the last attempt failed, if it did.
    pub error: Option<String>,
    pub retry_at: Option<u64>,
    pub failures: u64,
    /// The wait after the last failure in a row.
    pub(super) wait: u64,
}

impl Renewal {
    pub(super) fn due(&self, directory: &str) -> u64 {
        let renewal = self.term.as_ref().map_or(0, |term| term.renewal(directory));
        renewal.max(self.retry_at.unwrap_or(0))
    }

    /// Returns the time of the next attempt.
    pub(super) fn fail(&mut self, cause: String, directory: &str, now: u64) -> u64 {
        self.wait = (self.wait * WAIT_FACTOR).clamp(FIRST_WAIT, LONGEST_WAIT);
        let next = self.due(directory).max(now + self.wait);
        (self.error, self.retry_at) = (Some(cause), Some(next));
        self.failures += 1;
        next
    }

    /// Starts afresh, after a success or with other settings.
    pub(super) fn reset(&mut self) {
        (self.error, self.retry_at, self.wait) = (None, None, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_wait_ever_longer_and_at_most_six_hours() {
        let mut renewal = Renewal::default();
        let attempts = [(); 9].map(|()| {
            let attempt = renewal.due("ca");
            renewal.fail("no".into(), "ca", attempt);
            attempt
        });
        assert_eq!(attempts[..6], [0, 15, 75, 315, 1275, 5115]);
        assert_eq!(attempts[8] - attempts[7], 6 * 3600);
    }

    #[test]
    fn a_certificate_is_due_with_a_third_left_or_when_the_ca_changes() {
        let term = Validity {
            directory: "ca".into(),
            not_before: 1000,
            not_after: 1900,
        };
        assert_eq!([term.renewal("ca"), term.renewal("other")], [1600, 0]);
    }
}
