//! What the SecLang of a `modsecurity-snippet` comes to.

const DEFAULTS: &str = "/etc/nginx/modsecurity/modsecurity.conf";
const CRS_FOLDER: &str = "/etc/nginx/owasp-modsecurity-crs/";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    On,
    DetectionOnly,
    Off,
}

#[derive(Default)]
pub struct Snippet {
    /// All but the lines that became the other fields.
    pub directives: String,
    pub engine: Option<Engine>,
    pub loads_crs: bool,
    /// What could not be carried, and why.
    pub losses: Vec<String>,
}

impl Snippet {
    pub fn read(text: &str) -> Self {
        let (mut snippet, mut is_continued) = (Self::default(), false);
        for mut line in unescape(text).lines() {
            // YAML's `>` joins lines.
            while !is_continued && let Some(rest) = snippet.take_setting(line) {
                line = rest;
            }
            is_continued = line.trim_end().ends_with('\\');
            if !line.is_empty() {
                snippet.directives += &format!("{line}\n");
            }
        }
        snippet
    }

    /// Gives the rest of a line that starts with a directive which becomes a field.
    fn take_setting<'a>(&mut self, line: &'a str) -> Option<&'a str> {
        let (name, rest) = line.trim_start().split_once(char::is_whitespace)?;
        let rest = rest.trim_start();
        let (value, rest) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        let value = value.trim_matches(['"', '\'']);
        match &*name.to_ascii_lowercase() {
            "secruleengine" => self.engine = Some(Engine::parse(value)?),
            "include" => self.include(value),
            _ => return None,
        }
        Some(rest.trim())
    }

    fn include(&mut self, path: &str) {
        let in_crs = path.strip_prefix(CRS_FOLDER).unwrap_or_default();
        match in_crs {
            _ if path == DEFAULTS => self.engine = Some(Engine::DetectionOnly),
            "nginx-modsecurity.conf" | "rules/*.conf" => self.loads_crs = true,
            "crs-setup.conf" => {}
            _ if in_crs.starts_with("rules/") => {
                self.loads_crs = true;
                self.losses.push(format!("`Include {path}` became all of the CRS"));
            }
            _ => self.losses.push(format!(
                "`Include {path}` is not carried: put the file in a ConfigMap, and name that in `configMapRefs`"
            )),
        }
    }
}

impl Engine {
    fn parse(word: &str) -> Option<Self> {
        let known = [
            ("on", Self::On),
            ("detectiononly", Self::DetectionOnly),
            ("off", Self::Off),
        ];
        let found = known
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(word));
        found.map(|(_, engine)| engine)
    }
}

/// The snippet stood in a string of nginx's configuration, so ModSecurity got it without these escapes.
fn unescape(text: &str) -> String {
    let (mut plain, mut letters) = (String::new(), text.chars().peekable());
    while let Some(letter) = letters.next() {
        let escaped = letters.next_if(|next| letter == '\\' && "\"'\\".contains(*next));
        plain.push(escaped.unwrap_or(letter));
    }
    plain
}
