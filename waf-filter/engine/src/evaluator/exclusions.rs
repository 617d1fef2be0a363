//! Whether a profile's exclusions cover a match.

use super::evaluate::{Evaluator, Provenance};
use super::tables::NO_FIELD;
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

    pub(super) fn is_excluded(&self, rule: &Rule, origin: Provenance) -> bool {
        let exclusions = &self.chosen.profile().exclusions;
        if exclusions.is_empty() {
            return false;
        }
        let (id, label) = (rule.id.to_string(), self.label(origin));
        exclusions.iter().any(|exclusion| {
            let names_rule = exclusion
                .rules
                .iter()
                .any(|own| *own == id || rule.has_tag(own));
            // An exclusion that names no rule leaves alone those that only keep the score.
            let covers = match &label {
                Some(label) => {
                    (names_rule || exclusion.rules.is_empty()) && exclusion.covers_field(label)
                }
                None => names_rule && exclusion.fields.is_empty(),
            };
            covers && exclusion.applies_to_path(self.request.path())
        })
    }
}
