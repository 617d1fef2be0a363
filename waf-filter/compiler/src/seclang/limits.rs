//! Brings the limits that SecLang sets together with the profile's own.

use redan_engine::plan;
use redan_engine::seclang::Settings;

use super::Compiler;
use super::settings::Configured;
use crate::Profile;
use crate::policy::MAX_JSON_DEPTH;

/// Envoy can hold this much of any response, and one more chunk.
const LEAST_RESPONSE_ROOM: u64 = 1 << 20;

impl Compiler<'_> {
    /// Rules can only lower the profile's body limits, since Envoy's buffer is sized by those.
    pub(super) fn limit_requests(&mut self, configured: &Configured, profile: &mut plan::Profile) {
        if let Some((depth, word)) = &configured.json_depth {
            profile.max_json_depth = (*depth).clamp(1, MAX_JSON_DEPTH);
            if *depth > MAX_JSON_DEPTH {
                self.warn(word.problem(format!(
                    "JSON that nests deeper than {MAX_JSON_DEPTH} is refused"
                )));
            }
        }
        let is_partial = !configured.settings.rejects_large_request;
        let Some(word) = &configured.request_limit_word else {
            profile.passes_rest |= is_partial;
            return;
        };
        let (limit, own) = (configured.settings.request_limit, profile.max_body);
        if limit > own {
            self.warn(word.problem(format!(
                "the profile's max_body_mb allows only {own} bytes, and applies first"
            )));
        }
        // A higher limit does not ask for any of the bytes below it to go unread.
        if is_partial && limit <= profile.inspect_limit.into() {
            (profile.inspect_limit, profile.passes_rest) = (limit as u32, true);
        }
        if is_partial && profile.passes_rest {
            profile.inspect_ceiling = limit.min(profile.inspect_ceiling.into()) as u32;
        }
    }

    /// The settings, with what becomes of a large response. Unless they say `ProcessPartial`, one
    /// whose body the rules would read is read whole or refused.
    pub(super) fn limit_responses(
        &mut self,
        configured: &Configured,
        profile: &Profile,
        is_read: bool,
    ) -> Settings {
        let mut settings = configured.settings.clone();
        settings.rejects_large_response = configured.rejects_large_response.unwrap_or(is_read);
        let most = profile.inspect_limit().max(LEAST_RESPONSE_ROOM);
        if let Some((limit, word)) = &configured.response_limit {
            settings.response_limit = most.min(*limit) as u32;
            if *limit > most {
                self.warn(word.problem(format!(
                    "the limit is {most} bytes here, the most that the profile holds of a request"
                )));
            }
        } else if settings.rejects_large_response {
            settings.response_limit = most as u32;
        }
        settings
    }
}
