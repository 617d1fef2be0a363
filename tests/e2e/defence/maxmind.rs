//! Writes a database in the MaxMind DB format, version 2.

use std::net::IpAddr;

use serde_json::{Value, json};

#[derive(Clone, Copy)]
enum Branch {
    Empty,
    Node(usize),
    Data(usize),
}

/// Each entry is an address, the length of its network's prefix, and its record. None may overlap.
pub fn database(entries: &[(&str, usize, Value)]) -> Vec<u8> {
    let (mut nodes, mut data) = (vec![[Branch::Empty; 2]], Vec::new());
    for (address, length, record) in entries {
        let (bits, length) = match address.parse().unwrap() {
            IpAddr::V4(v4) => (u32::from(v4).into(), 96 + length),
            IpAddr::V6(v6) => (u128::from(v6), *length),
        };
        let (side, mut node) = (|depth: usize| (bits >> (127 - depth)) as usize & 1, 0);
        for depth in 0..length - 1 {
            node = match nodes[node][side(depth)] {
                Branch::Node(next) => next,
                _ => {
                    nodes[node][side(depth)] = Branch::Node(nodes.len());
                    nodes.push([Branch::Empty; 2]);
                    nodes.len() - 1
                }
            };
        }
        nodes[node][side(length - 1)] = Branch::Data(data.len());
        data.extend(encode("", record));
    }
    let count = nodes.len();
    let tree = nodes.iter().flatten().flat_map(|branch| {
        let number = match branch {
            Branch::Empty => count,
            Branch::Node(node) => *node,
            Branch::Data(offset) => count + 16 + offset,
        };
        (number as u32).to_be_bytes()
    });
    let metadata = json!({
        "binary_format_major_version": 2, "binary_format_minor_version": 0, "build_epoch": 1,
        "database_type": "Test", "description": {"en": "made up"}, "ip_version": 6,
        "languages": ["en"], "node_count": count, "record_size": 32,
    });
    let marker = b"\xab\xcd\xefMaxMind.com".to_vec();
    [
        tree.collect(),
        vec![0; 16],
        data,
        marker,
        encode("", &metadata),
    ]
    .concat()
}

/// The key decides how wide a number is.
fn encode(key: &str, value: &Value) -> Vec<u8> {
    let (kind, size, content) = match value {
        Value::String(text) => (2, text.len(), text.clone().into_bytes()),
        Value::Object(map) => {
            let member =
                |(key, value): (&String, _)| [encode("", &json!(key)), encode(key, value)].concat();
            (7, map.len(), map.iter().flat_map(member).collect())
        }
        Value::Array(items) => (
            11,
            items.len(),
            items.iter().flat_map(|item| encode("", item)).collect(),
        ),
        number => {
            let (kind, size) = match key {
                "build_epoch" => (9, 8),
                "node_count" | "autonomous_system_number" => (6, 4),
                _ => (5, 2),
            };
            (
                kind,
                size,
                number.as_u64().unwrap().to_be_bytes()[8 - size..].to_vec(),
            )
        }
    };
    assert!(size < 29);
    let head = match kind {
        ..=7 => vec![kind << 5 | size as u8],
        _ => vec![size as u8, kind - 7],
    };
    [head, content].concat()
}
