//! An explanation for people.

use std::collections::BTreeMap;
use std::fmt;

use redan_config::text::{printable, visible};

use super::decoding::{Decoding, DecodingChain};
use super::{Cache, Explanation, Match, Score};
use crate::Verdict;
use crate::simulator::{cautions, exclusion_toml, exclusion_yaml};
use crate::terminal::{BAD, DOUBTFUL, FAINT, GOOD, STRONG, paint};

/// A rule may match every field of a large body.
const TRAILS_SHOWN: usize = 5;
const EXCUSES_SHOWN: usize = 10;

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let or =
            |text: &Option<String>, none: &str| text.as_deref().map_or(none.to_owned(), printable);
        row(f, "Request", &self.request)?;
        if let Some(path) = &self.resolved_path {
            row(f, "Path", &format!("{path}, once resolved"))?;
        }
        if self.route.is_some() || self.verdict != Verdict::Refuse {
            row(f, "Route", &or(&self.route, "none of this file"))?;
        }
        for entry in &self.inherited {
            row(f, "Inherits", &printable(&entry.to_string()))?;
        }
        if self.verdict != Verdict::Refuse {
            row(
                f,
                "Profile",
                &or(&self.profile, "none, so the WAF does not look"),
            )?;
        }
        if !self.presets.is_empty() {
            row(f, "Presets", &self.presets.join(", "))?;
        }
        self.excuses(f)?;
        for found in &self.matches {
            write!(f, "\n{found}")?;
        }
        if !self.matches.is_empty() {
            writeln!(f)?;
        }
        if let Some(Score { inbound, threshold }) = self.score {
            let threshold = threshold.map(|threshold| format!("; {threshold} or more blocks"));
            row(
                f,
                "Score",
                &format!("{inbound}{}", threshold.unwrap_or_default()),
            )?;
        }
        if let Some(anomaly) = &self.anomaly {
            let cause = (!anomaly.field.is_empty())
                .then(|| format!(", for {}: {}", anomaly.field, anomaly.reason));
            let text = format!("{} of 100{}", anomaly.score, cause.unwrap_or_default());
            row(f, "Anomaly", &visible(text))?;
        }
        row(f, "Verdict", &self.verdict())?;
        if let Some(cache) = &self.cache {
            row(f, "Cache", &cache.to_string())?;
        }
        self.remedy(f)?;
        for note in &self.notes {
            write!(f, "\n{}", paint(FAINT, printable(note)))?;
        }
        Ok(())
    }
}

impl Explanation {
    fn excuses(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut groups = BTreeMap::<_, Vec<&str>>::new();
        for own in &self.excused {
            groups
                .entry((&own.by, &own.field))
                .or_default()
                .push(&own.rule);
        }
        for ((by, field), rules) in groups.iter().take(EXCUSES_SHOWN) {
            let field = field.as_ref().map(|field| format!(" in {field}"));
            let text = format!("{}{}, by {by}", rules.join(", "), field.unwrap_or_default());
            row(f, "Let off", &visible(text))?;
        }
        match groups.len().saturating_sub(EXCUSES_SHOWN) {
            0 => Ok(()),
            more => row(
                f,
                "",
                &format!("and in {more} more fields, which --json lists"),
            ),
        }
    }

    fn verdict(&self) -> String {
        let status = self
            .status
            .map(|status| format!(" with {status}"))
            .unwrap_or_default();
        match self.verdict {
            Verdict::Pass if self.matches.is_empty() => paint(GOOD, "passes"),
            Verdict::Pass => paint(GOOD, "passes") + ", and the matches are logged",
            Verdict::Shadow => {
                paint(DOUBTFUL, format!("would be blocked{status}")) + ", but is only logged"
            }
            Verdict::Challenge => {
                paint(DOUBTFUL, format!("challenged{status}"))
                    + ", unless its browser has solved one"
            }
            Verdict::Block => paint(BAD, format!("blocked{status}")),
            Verdict::Refuse => {
                let reason = printable(self.reason.as_deref().unwrap_or_default());
                paint(BAD, format!("refused{status}")) + &format!(" before the WAF: {reason}")
            }
        }
    }

    fn remedy(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(obstacle) = &self.obstacle {
            writeln!(f, "\nNo exclusion lets it pass: {obstacle}.")?;
        }
        let Some(profile) = self
            .profile
            .as_deref()
            .filter(|_| !self.exclusions.is_empty())
        else {
            return Ok(());
        };
        let effect = if self.exclusions_tried {
            "lets it pass"
        } else {
            "switches these matches off"
        };
        writeln!(f, "\nIf the request is harmless, this {effect}:")?;
        let mut exclusions: Vec<redan_compiler::Exclusion> = Vec::new();
        for own in self
            .exclusions
            .iter()
            .map(|exclusion| exclusion.exclusion())
        {
            match exclusions.iter_mut().find(|known| known.field == own.field) {
                Some(known) => known.rule.extend(own.rule),
                None => exclusions.push(own),
            }
        }
        for exclusion in &exclusions {
            writeln!(f)?;
            for caution in cautions(exclusion) {
                writeln!(f, "{}", paint(DOUBTFUL, format!("# Warning: {caution}.")))?;
            }
            let write = if self.is_cluster {
                exclusion_yaml
            } else {
                exclusion_toml
            };
            f.write_str(&write(profile, exclusion))?;
        }
        Ok(())
    }
}

fn row(f: &mut fmt::Formatter<'_>, name: &str, text: &str) -> fmt::Result {
    writeln!(f, "{}{text}", paint(STRONG, format!("{name:9}")))
}

impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = paint(STRONG, format!("Rule {}", visible(&self.rule)));
        writeln!(
            f,
            "{}",
            format!("{title}  {}", visible(&self.message)).trim_end()
        )?;
        if let (Some(file), Some(line)) = (&self.file, self.line) {
            writeln!(
                f,
                "  {}",
                paint(FAINT, format!("{}:{line}", printable(file)))
            )?;
        }
        self.trails
            .iter()
            .take(TRAILS_SHOWN)
            .try_for_each(|trail| trail.fmt(f))?;
        match self.trails.len().saturating_sub(TRAILS_SHOWN) {
            0 => Ok(()),
            more => writeln!(f, "  and {more} more, which --json lists"),
        }
    }
}

impl fmt::Display for DecodingChain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (
            self.field.as_ref().map(visible),
            self.variable.as_ref().map(visible),
        ) {
            (Some(field), Some(variable)) => {
                writeln!(f, "  in {field} {}", paint(FAINT, format!("({variable})")))?
            }
            (field, variable) => writeln!(f, "  in {}", field.or(variable).unwrap_or_default())?,
        }
        let width = self
            .steps
            .iter()
            .map(|step| step.step.len())
            .max()
            .unwrap_or_default();
        for Decoding {
            step,
            text,
            matched,
        } in &self.steps
        {
            write!(f, "    {}  ", paint(FAINT, format!("{step:width$}")))?;
            match *matched {
                None => writeln!(f, "{text}")?,
                Some((start, end)) => {
                    writeln!(
                        f,
                        "{}{}{}",
                        &text[..start],
                        paint(BAD, &text[start..end]),
                        &text[end..]
                    )?;
                    writeln!(
                        f,
                        "{}{}",
                        " ".repeat(width + 6 + start),
                        paint(BAD, "^".repeat(end - start))
                    )?;
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.bypass {
            None => {
                return f
                    .write_str("could serve it, if it holds a fresh response that may be shared");
            }
            Some("route") => "the route is not cached",
            Some("method") => "only GET and HEAD are",
            Some("rule") => "a `bypass` rule of the profile applies",
            Some("authorization") => "it has credentials",
            Some("request-body") => "it has a body",
            Some("request-no-store") => "it says `no-store`",
            Some("precondition") => "it has `If-Match` or `If-Unmodified-Since`",
            Some(_) => "it is gRPC, or asks for an upgrade",
        };
        write!(f, "not served from it: {cause}")
    }
}
