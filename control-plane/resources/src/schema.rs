//! A profile's JSON Schema as Kubernetes takes it, and the way from camel case back to its keys.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

pub fn camel_case(key: &str) -> String {
    let mut words = key.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |all, word| {
        let (initial, rest) = word.split_at(word.ceil_char_boundary(1));
        all + &initial.to_uppercase() + rest
    })
}

pub fn snake_case(key: &str) -> String {
    let letters = key.chars().flat_map(|letter| {
        let gap = letter.is_ascii_uppercase().then_some('_');
        gap.into_iter().chain([letter.to_ascii_lowercase()])
    });
    letters.collect()
}

/// The value with the keys that its schema lists in snake case. Others, such as the names of
/// headers, are the user's.
pub fn with_own_keys(value: &Value, schema: &Value) -> Value {
    match value {
        Value::Array(items) => (items
            .iter()
            .map(|item| with_own_keys(item, &schema["items"])))
        .collect(),
        Value::Object(members) if schema["properties"].is_object() => {
            let convert = |(key, value): (&String, &Value)| {
                (
                    snake_case(key),
                    with_own_keys(value, &schema["properties"][key]),
                )
            };
            Value::Object(members.iter().map(convert).collect())
        }
        other => other.clone(),
    }
}

/// The keys of a schema that are spelled otherwise in a resource.
pub struct Keys(BTreeSet<String>);

impl Keys {
    pub fn of(schema: &Value) -> Self {
        let (mut keys, mut open) = (BTreeSet::new(), vec![schema]);
        while let Some(node) = open.pop() {
            let names = node["properties"]
                .as_object()
                .into_iter()
                .flat_map(Map::keys);
            keys.extend(names.map(|name| snake_case(name)));
            open.extend(node.as_object().into_iter().flat_map(Map::values));
        }
        keys.retain(|key| key.contains('_'));
        Self(keys)
    }

    /// A description or a message, with these keys in camel case.
    pub fn respell(&self, text: &str) -> String {
        let is_in_key = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        let pieces = text
            .split_inclusive(|letter| !is_in_key(letter))
            .map(|piece| {
                let word = piece.trim_end_matches(|letter| !is_in_key(letter));
                match self.0.contains(word) {
                    true => camel_case(word) + &piece[word.len()..],
                    false => piece.to_owned(),
                }
            });
        pieces.collect()
    }
}

/// A structural schema has no references, and one type for each value. It also has no defaults here,
/// as a key that the API server filled in would override the Gateway's.
pub fn structural(root: &Value) -> Value {
    convert(root, root, &Keys::of(root))
}

fn convert(node: &Value, root: &Value, keys: &Keys) -> Value {
    let reference = node["$ref"].as_str().and_then(|own| own.strip_prefix('#'));
    let choices = node["anyOf"].as_array().or(node["oneOf"].as_array());
    let mut schema = match (reference.and_then(|own| root.pointer(own)), choices) {
        (Some(named), _) => convert(named, root, keys),
        (None, Some(choices)) => {
            let choices = Vec::from_iter(choices.iter().filter(|own| own["type"] != "null"));
            match choices[..] {
                [only] => convert(only, root, keys),
                // Such as one value or a list. The controller checks it.
                _ => json!({"x-kubernetes-preserve-unknown-fields": true}),
            }
        }
        (None, None) => plain(node, root, keys),
    };
    if let Some(text) = node["description"].as_str() {
        schema["description"] = json!(keys.respell(&text.replace('\n', " ")));
    }
    schema
}

fn plain(node: &Value, root: &Value, keys: &Keys) -> Value {
    // `null` comes last among several types.
    let mut schema = json!({"type": node["type"].get(0).unwrap_or(&node["type"])});
    for key in [
        "enum",
        "minimum",
        "maximum",
        "minItems",
        "maxItems",
        "maxLength",
        "pattern",
    ] {
        if let Some(value) = node.get(key) {
            schema[key] = value.clone();
        }
    }
    if let Some(items) = node.get("items") {
        schema["items"] = convert(items, root, keys);
    }
    for (key, member) in node["properties"].as_object().into_iter().flatten() {
        schema["properties"][camel_case(key)] = convert(member, root, keys);
    }
    if let Some(required) = node["required"].as_array() {
        schema["required"] = (required.iter().filter_map(Value::as_str).map(camel_case)).collect();
    }
    schema
}
