//! Whether a profile's exclusions cover a match.

use super::evaluate::{Evaluator, Provenance};
use super::tables::NO_FIELD;
use crate::exclusion::{Exclusion, Exclusions};
use crate::seclang::{Rule, Source};

impl Evaluator<'_> {
    /// The field that a value came from, as exclusions and logs name it.
    pub fn label(&self, origin: Provenance) -> Option<String> {
        let (source, entry) = match origin {
            Provenance::Entry(source, index) => (source, self.facts.tables.entries.get(index)?),
            Provenance::Field(index) => {
                return Some(
                    self.request
                        .label(self.request.fields().get(index as usize)?),
                );
            }
            Provenance::Fact | Provenance::Variable | Provenance::Derived => return None,
        };
        let name = String::from_utf8_lossy(self.request.bytes(entry.name));
        Some(match source {
            _ if entry.field != NO_FIELD => return self.label(Provenance::Field(entry.field)),
            Source::Cookies => format!("cookie:{name}"),
            Source::ResponseHeaders => format!("response-header:{name}"),
            Source::ResponseBody => "response-body".to_owned(),
            _ if source.is_request_body() => "body".to_owned(),
            _ => "uri".to_owned(),
        })
    }

    #[inline]
    pub(super) fn is_excluded(&mut self, rule: &Rule, origin: Provenance) -> bool {
        let profile = self.chosen.profile();
        (self.request.is_file && profile.off_for_files.contains(&rule.id))
            || (!profile.exclusions.is_empty() && self.has_exclusion(rule, origin))
    }

    fn has_exclusion(&mut self, rule: &Rule, origin: Provenance) -> bool {
        let exclusions =
            Exclusions::new(&self.chosen.profile().exclusions, self.request, self.host);
        let may_be_referer = matches!(origin, Provenance::Entry(Source::Headers, _));
        if exclusions.applicable().next().is_none() && !may_be_referer {
            return false;
        }
        let (mut digits, label) = (itoa::Buffer::new(), self.label(origin));
        let id = digits.format(rule.id);
        // An exclusion that names no rule leaves alone those that only keep the score.
        let has_rule = |own: &Exclusion| {
            own.names(|name| name == id || rule.has_tag(name))
                || (label.is_some() && own.covers_attacks())
        };
        let found = exclusions.covering(label.as_deref(), has_rule);
        if let Some(exclusion) = found.filter(|_| rule.is_reported()) {
            (self.findings.evidence).excuse(id, label.as_deref(), exclusion);
        }
        found.is_some()
    }
}
