//! A table of the file, for faults in its keys and for numbers that have a range.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use redan_compiler::Step;

use crate::diagnostic::Fault;

/// Thirty days.
const MAX_SECONDS: f64 = 2_592_000.0;

/// The keys that lead to a table in the file, for placing faults in it.
pub struct KeyPath(pub Vec<Step>);

impl KeyPath {
    pub fn within(&self, step: impl Into<Step>) -> Self {
        Self([self.0.clone(), vec![step.into()]].concat())
    }

    pub fn at(&self, key: &str) -> Vec<Step> {
        self.within(key).0
    }

    pub fn fault(&self, key: &str, message: impl Into<String>) -> Fault {
        Fault::new(self.at(key), message)
    }

    /// Refuses the first of the keys that is written. `why` completes a sentence that it begins.
    pub fn refuse(&self, keys: &[(&str, bool)], why: &str) -> Result<(), Fault> {
        match keys.iter().find(|(_, written)| *written) {
            Some((key, _)) => Err(self.fault(key, format!("`{key}` {why}"))),
            None => Ok(()),
        }
    }

    pub fn between<T: PartialOrd + Display>(
        &self,
        key: &str,
        written: Option<T>,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>, Fault> {
        self.in_range(key, written, range, ["between", "and"])
    }

    /// The same in the words of upstreams and routes.
    pub fn number<T: PartialOrd + Display>(
        &self,
        key: &str,
        written: Option<T>,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>, Fault> {
        self.in_range(key, written, range, ["from", "to"])
    }

    fn in_range<T: PartialOrd + Display>(
        &self,
        key: &str,
        written: Option<T>,
        range: RangeInclusive<T>,
        [from, to]: [&str; 2],
    ) -> Result<Option<T>, Fault> {
        match written {
            Some(number) if !range.contains(&number) => {
                let (least, most) = range.into_inner();
                Err(self.fault(key, format!("`{key}` must be {from} {least} {to} {most}")))
            }
            _ => Ok(written),
        }
    }

    pub fn seconds(&self, key: &str, written: Option<f64>) -> Result<Option<Duration>, Fault> {
        let seconds = self.number(key, written, 0.01..=MAX_SECONDS)?;
        Ok(seconds.map(Duration::from_secs_f64))
    }

    /// For a limit that 0 lifts.
    pub fn limit(&self, key: &str, written: Option<f64>) -> Result<Option<Duration>, Fault> {
        match written {
            Some(0.0) => Ok(Some(Duration::ZERO)),
            _ => self.seconds(key, written),
        }
    }
}
