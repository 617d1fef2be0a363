//! Advice as TOML to paste, with its evidence in comments.

use std::fmt;

use redan_config::text::{counted, number, visible};

use super::Advice;
use super::needs::{Evidence, MAX_CLIENTS, Proposal};
use crate::simulator::exclusion_toml;
use crate::terminal::{DOUBTFUL, FAINT, paint};

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let read = match (self.requests, self.events) {
            (requests, 0) => counted(requests, "request"),
            (0, events) => counted(events, "audit record"),
            (requests, events) => format!(
                "{} and {}",
                counted(requests, "request"),
                counted(events, "audit record")
            ),
        };
        writeln!(
            f,
            "# The WAF objects to {} of {read}.",
            number(self.blocked)
        )?;
        if !self.proposals.is_empty() {
            writeln!(
                f,
                "# Read each exclusion before you paste it: an attack in the recording gets one too."
            )?;
            if let Some(count) = self.still_blocked {
                writeln!(
                    f,
                    "# With all of them, it objects to {} of the requests.",
                    number(count)
                )?;
            }
        }
        for (obstacle, count) in &self.obstacles {
            warn(
                f,
                &format!("no exclusion helps {}: {obstacle}", number(*count)),
            )?;
        }
        for (gap, count) in &self.lacking {
            writeln!(f, "# {} lacked {}.", counted(*count, "request"), gap.what())?;
        }
        if self.passed_over > 0 {
            writeln!(
                f,
                "# Passed over, as they never reach the WAF: {}.",
                number(self.passed_over)
            )?;
        }
        for line in self.unreadable.lines() {
            warn(f, &format!("unreadable: {line}"))?;
        }
        self.proposals
            .iter()
            .try_for_each(|proposal| write!(f, "\n{proposal}"))
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.route.is_empty() {
            writeln!(
                f,
                "{}",
                paint(FAINT, format!("# On the route {}", visible(&self.route)))
            )?;
        }
        for Evidence {
            rule,
            message,
            requests,
            clients,
            place,
            request,
            detail,
            ..
        } in &self.evidence
        {
            let clients = match clients.len() {
                0 => String::new(),
                MAX_CLIENTS => format!(" from {MAX_CLIENTS} or more clients"),
                count => format!(" from {}", counted(count as u64, "client")),
            };
            let lines = [
                format!("{} {message}", visible(rule)),
                format!(
                    "  {}{clients}, such as {request} ({place})",
                    counted(*requests, "request")
                ),
                format!("  {detail}"),
            ];
            for line in lines
                .iter()
                .filter(|line| !matches!(line.trim(), "" | "***"))
            {
                writeln!(f, "{}", paint(FAINT, format!("# {}", line.trim_end())))?;
            }
        }
        self.warnings
            .iter()
            .try_for_each(|warning| warn(f, warning))?;
        f.write_str(&exclusion_toml(&self.profile, &self.exclusion))
    }
}

fn warn(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    writeln!(f, "{}", paint(DOUBTFUL, format!("# Warning: {text}.")))
}
