//! The page that a browser gets for a block or another error.

pub const BUILT_IN: &str = include_str!("page.html");
pub const CONTENT_TYPE: &str = "text/html; charset=utf-8";
/// Envoy has a copy for each kind of error.
pub const MAX_LEN: usize = 64 << 10;

/// What stands for `{{status}}`, `{{message}}` and `{{request_id}}`. None may hold markup.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub status: &'a str,
    pub message: &'a str,
    pub request_id: &'a str,
}

#[derive(Debug)]
pub struct TemplateError {
    /// From 1.
    pub line: usize,
    pub cause: String,
}

impl<'a> Values<'a> {
    fn get(self, name: &str) -> Option<&'a str> {
        match name.trim().to_ascii_lowercase().as_str() {
            "status" => Some(self.status),
            "message" => Some(self.message),
            "request_id" => Some(self.request_id),
            _ => None,
        }
    }
}

/// Whether a request with this `Accept` is a browser's navigation. Scripts and API clients do not
/// name HTML first.
pub fn is_wanted(accept: &[u8]) -> bool {
    crate::fields::starts_with(accept, "text/html")
}

pub fn render(template: &str, values: Values<'_>) -> String {
    let mut pieces = template.split("{{");
    let mut page = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let filled = placeholder(piece).and_then(|(name, rest)| Some([values.get(name)?, rest]));
        page.extend(filled.unwrap_or(["{{", piece]));
    }
    page
}

pub fn check(template: &str) -> Result<(), TemplateError> {
    let fault = |line, cause| Err(TemplateError { line, cause });
    if template.len() > MAX_LEN || template.trim().is_empty() {
        return fault(1, "the page must have from 1 byte to 64 KiB".to_owned());
    }
    let known = Values {
        status: "",
        message: "",
        request_id: "",
    };
    for (line, text) in (1..).zip(template.lines()) {
        let mut names = text.split("{{").skip(1).filter_map(placeholder);
        if let Some((name, _)) = names.find(|(name, _)| known.get(name).is_none()) {
            let name = name.trim();
            return fault(
                line,
                format!(
                    "`{name}` is none of the placeholders `status`, `message` and `request_id`"
                ),
            );
        }
    }
    Ok(())
}

/// The word before `}}`, and what follows. Scripts and styles have such braces too.
fn placeholder(piece: &str) -> Option<(&str, &str)> {
    let is_part = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    (piece.split_once("}}"))
        .filter(|(name, _)| name.trim().chars().all(is_part) && !name.is_empty())
}
