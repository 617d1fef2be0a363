//! What becomes of a request.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    /// The WAF would block it, but only logs that.
    Shadow,
    /// It passes only with the cookie of a solved challenge.
    Challenge,
    Block,
    /// The gateway turns it away before the WAF sees it.
    Refuse,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Shadow => "shadow",
            Self::Challenge => "challenge",
            Self::Block => "block",
            Self::Refuse => "refuse",
        }
    }

    /// Whether the WAF would block it, in shadow mode too.
    pub fn is_objection(self) -> bool {
        matches!(self, Self::Shadow | Self::Block)
    }
}
