//! Writes `docs/reference.md` from the schema of `redan.toml`.

use serde_json::Value;

const INTRODUCTION: &str = "\
# Configuration reference

Every key of `redan.toml`. [Write a first configuration](get-started/configure.md) introduces the file.
This page is generated from the [JSON Schema](../envoy/schemas/redan.schema.json), which `redan export schema config` prints.
";

/// In the order in which a file is usually written. Other tables follow by name.
const FIRST: [&str; 5] = ["server", "tls", "acme", "upstreams", "route"];

pub fn page(root: &Value) -> String {
    let mut tables = Vec::from_iter(root["properties"].as_object().unwrap());
    tables.sort_by_key(|(name, _)| {
        FIRST
            .iter()
            .position(|first| first == name)
            .unwrap_or(FIRST.len())
    });
    let mut text = INTRODUCTION.to_owned();
    for (name, schema) in tables {
        let (heading, table) = find_table(root, name, schema).expect(name);
        section(root, &heading, &description(name, schema), table, &mut text);
    }
    text
}

fn section(root: &Value, heading: &str, about: &str, table: &Value, text: &mut String) {
    let level = if heading.replace(".NAME", "").contains('.') {
        "###"
    } else {
        "##"
    };
    *text +=
        &format!("\n{level} `{heading}`\n\n{about}\n\n| Key | Type | Meaning |\n|---|---|---|\n");
    let mut inner = Vec::new();
    for (key, schema) in table["properties"].as_object().unwrap() {
        let path = format!("{}.{key}", heading.trim_matches(['[', ']']));
        let mut about = description(&path, schema);
        let is_required = table["required"]
            .as_array()
            .is_some_and(|keys| keys.contains(&key.as_str().into()));
        if is_required && !about.contains("Required") {
            about += " Required.";
        }
        match find_table(root, &path, schema) {
            Some((heading, table)) => inner.push((heading, about, table)),
            None => {
                *text += &format!(
                    "| `{key}` | {} | {} |\n",
                    kind(root, schema),
                    about.replace('|', r"\|")
                )
            }
        }
    }
    for (heading, about, table) in inner {
        section(root, &heading, &about, table, text);
    }
}

/// Panics for a key that nobody has described.
fn description(path: &str, schema: &Value) -> String {
    let text = schema["description"].as_str();
    text.unwrap_or_else(|| panic!("`{path}` needs a doc comment"))
        .replace('\n', " ")
}

/// The forms that a value may take, with references followed.
fn forms<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    if let Some(pointer) = schema["$ref"].as_str() {
        return forms(root, root.pointer(&pointer[1..]).unwrap());
    }
    match ["anyOf", "oneOf", "allOf"]
        .iter()
        .find_map(|keyword| schema[keyword].as_array())
    {
        Some(choices) => choices
            .iter()
            .flat_map(|choice| forms(root, choice))
            .collect(),
        None => vec![schema],
    }
}

/// The table that a key holds, alone, in a list or by name, with its heading in TOML.
fn find_table<'a>(root: &'a Value, path: &str, schema: &'a Value) -> Option<(String, &'a Value)> {
    let table = |schema| {
        forms(root, schema)
            .into_iter()
            .find(|form| form["properties"].is_object())
    };
    forms(root, schema).into_iter().find_map(|form| {
        let places = [
            (format!("[{path}]"), form),
            (format!("[[{path}]]"), &form["items"]),
            (format!("[{path}.NAME]"), &form["additionalProperties"]),
        ];
        places
            .into_iter()
            .find_map(|(heading, schema)| Some((heading, table(schema)?)))
    })
}

fn kind(root: &Value, schema: &Value) -> String {
    let mut kinds: Vec<String> = Vec::new();
    for form in forms(root, schema) {
        let values = form["enum"]
            .as_array()
            .into_iter()
            .flatten()
            .chain(form.get("const"));
        let values: Vec<_> = values.map(|value| format!("`{value}`")).collect();
        let name = form["type"].as_str().or(form["type"][0].as_str());
        match name.unwrap_or_default() {
            _ if !values.is_empty() => kinds.extend(values),
            // One that may hold itself stands for one value or a list of them.
            "array" if forms(root, &form["items"]).contains(&form) => kinds.push("a list".into()),
            "array" => kinds.push(format!("list of {}", kind(root, &form["items"]))),
            "object" if form["additionalProperties"] == true => kinds.push("table".into()),
            "object" => kinds.push(format!(
                "table of {}",
                kind(root, &form["additionalProperties"])
            )),
            "string" => kinds.push("text".into()),
            other => kinds.push(other.into()),
        }
    }
    kinds.join(" or ")
}
