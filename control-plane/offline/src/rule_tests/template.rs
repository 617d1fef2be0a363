//! The part of Go's templates that test files use: `{{ "a" | repeat 100 }}` and `{{ .name }}`.
//!
//! Braces around anything else stay as they are, since template injections are test data too.

use std::collections::BTreeMap;

use base64::Engine;

use super::request::form_encode;

pub type Variables = BTreeMap<String, String>;

const MAX_BYTES: usize = 256 << 20;

enum Token<'a> {
    Value(String),
    Function(&'a str),
    Pipe,
}

pub fn expand(text: &str, variables: &Variables) -> Result<String, String> {
    let (mut out, mut rest) = (String::new(), text);
    while let Some((before, inside)) = rest.split_once("{{") {
        out += before;
        let trimmed = inside.strip_prefix("- ");
        match action(trimmed.unwrap_or(inside), variables) {
            Some((tokens, after)) => {
                if trimmed.is_some() {
                    out.truncate(out.len() - (before.len() - before.trim_end().len()));
                }
                out += &evaluate(&tokens)?;
                rest = after;
            }
            None => {
                out.push('{');
                rest = &rest[before.len() + 1..];
            }
        }
        within_limit(out.len())?;
    }
    Ok(out + rest)
}

/// The tokens up to the closing braces, and what follows those.
fn action<'a>(mut text: &'a str, variables: &Variables) -> Option<(Vec<Token<'a>>, &'a str)> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start();
        let closed = text.strip_prefix("-}}").map(str::trim_start);
        if let Some(after) = closed.or(text.strip_prefix("}}")) {
            let has_value = tokens.iter().any(|token| matches!(token, Token::Value(_)));
            return has_value.then_some((tokens, after));
        }
        let (token, after) = token(text, variables)?;
        tokens.push(token);
        text = after;
    }
}

fn token<'a>(text: &'a str, variables: &Variables) -> Option<(Token<'a>, &'a str)> {
    let word = |text: &'a str| {
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        text.split_at(end.unwrap_or(text.len()))
    };
    Some(match text.chars().next()? {
        '|' => (Token::Pipe, &text[1..]),
        '"' => {
            let mut strings = serde_json::Deserializer::from_str(text).into_iter();
            let value = strings.next()?.ok()?;
            (Token::Value(value), &text[strings.byte_offset()..])
        }
        '`' => {
            let (value, after) = text[1..].split_once('`')?;
            (Token::Value(value.to_owned()), after)
        }
        '.' => {
            let (name, after) = word(&text[1..]);
            (Token::Value(variables.get(name)?.clone()), after)
        }
        '0'..='9' => (Token::Value(word(text).0.to_owned()), word(text).1),
        'a'..='z' => (Token::Function(word(text).0), word(text).1),
        _ => return None,
    })
}

fn evaluate(tokens: &[Token<'_>]) -> Result<String, String> {
    let malformed = || "a template has the form {{ \"text\" | repeat 3 }}".to_owned();
    let mut piped: Option<String> = None;
    for command in tokens.split(|token| matches!(token, Token::Pipe)) {
        piped = Some(match command {
            [Token::Value(value)] if piped.is_none() => value.clone(),
            [Token::Function(name), written @ ..] => {
                let written = written.iter().map(|token| match token {
                    Token::Value(value) => Ok(value.as_str()),
                    _ => Err(malformed()),
                });
                let arguments = written.chain(piped.as_deref().map(Ok));
                call(name, &arguments.collect::<Result<Vec<_>, _>>()?)?
            }
            _ => return Err(malformed()),
        });
    }
    piped.ok_or_else(malformed)
}

fn call(function: &str, arguments: &[&str]) -> Result<String, String> {
    let result = match (function, arguments) {
        ("repeat", [count, text]) => {
            let count: usize = (count.parse()).map_err(|_| format!("`{count}` is not a count"))?;
            within_limit(count.saturating_mul(text.len()))?;
            text.repeat(count)
        }
        ("upper", [text]) => text.to_uppercase(),
        ("lower", [text]) => text.to_lowercase(),
        ("b64enc", [text]) => base64::engine::general_purpose::STANDARD.encode(text),
        ("urlquery", [text]) => form_encode(text),
        _ => {
            return Err(format!(
                "cannot call `{function}` in a template, which has `repeat N`, `upper`, `lower`, \
                 `b64enc` and `urlquery`; `encoded_data` sends bytes as they are"
            ));
        }
    };
    within_limit(result.len()).map(|()| result)
}

fn within_limit(size: usize) -> Result<(), String> {
    match size {
        0..=MAX_BYTES => Ok(()),
        _ => Err(format!("the template exceeds {} MiB", MAX_BYTES >> 20)),
    }
}

#[cfg(test)]
mod tests {
    use super::{Variables, expand};

    #[test]
    fn pipelines_expand_and_other_braces_stay() {
        let variables = Variables::from([("who".to_owned(), "a b".to_owned())]);
        for (template, expanded) in [
            (r#"x{{ "ab" | repeat 3 }}y"#, "xabababy"),
            (r#"{{repeat 2 "}}\n"}}"#, "}}\n}}\n"),
            ("a \n{{- `b` | upper -}} \n c", "aBc"),
            ("{{{ .who | urlquery }}}", "{a+b}"),
            (
                "{{7*7}} {{config}} {{.x}} {{",
                "{{7*7}} {{config}} {{.x}} {{",
            ),
        ] {
            assert_eq!(expand(template, &variables).as_deref(), Ok(expanded));
        }
    }

    #[test]
    fn an_unknown_function_or_a_huge_result_is_refused() {
        let error = |text| expand(text, &Variables::new()).unwrap_err();
        assert!(error("{{ randAlpha 5 }}").contains("`randAlpha`"));
        assert!(error(r#"{{ "a" | repeat 99999999999 }}"#).contains("256 MiB"));
    }
}
