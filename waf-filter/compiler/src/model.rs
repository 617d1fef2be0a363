//! The file of a learned model.
//!
//! Format 1 is the line `redan-model 1`, and then lines of Base64. They hold the SHA-256 of the rest,
//! and for each shape its key in 8 bytes, little-endian, and the costs of its features.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use redan_engine::anomaly::{Features, Model};
use sha2::{Digest, Sha256};

const MAGIC: &str = "redan-model";
const FORMAT: &str = "1";
const SHAPE_LEN: usize = 8 + Features::COUNT;

pub fn write(model: &Model) -> String {
    let shapes = model.shapes();
    let shapes =
        Vec::from_iter(shapes.flat_map(|(key, costs)| [&key.to_le_bytes(), costs].concat()));
    let bytes = [&Sha256::digest(&shapes), &shapes[..]].concat();
    let lines = bytes
        .chunks(57)
        .map(|line| BASE64_STANDARD.encode(line) + "\n");
    format!("{MAGIC} {FORMAT}\n{}", String::from_iter(lines))
}

pub fn read(text: &str) -> Result<Model, &'static str> {
    let mut words = text.split_whitespace();
    match (words.next(), words.next()) {
        (Some(MAGIC), Some(FORMAT)) => shapes(&String::from_iter(words))
            .ok_or("it is damaged; restore it, or take `model` out and run `redan learn`"),
        (Some(MAGIC), _) => Err("it has a newer format; upgrade Redan and its filters"),
        _ => Err("it is no model; `redan learn` writes one"),
    }
}

fn shapes(base64: &str) -> Option<Model> {
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    let (hash, rest) = bytes.split_at_checked(32)?;
    (Sha256::digest(rest).as_slice() == hash).then_some(())?;
    let shape = |shape: &[u8]| {
        let (key, costs) = shape.split_first_chunk()?;
        Some((u64::from_le_bytes(*key), costs.try_into().ok()?))
    };
    let shapes: Option<BTreeMap<_, _>> = rest.chunks(SHAPE_LEN).map(shape).collect();
    Some(Model::new(&shapes?))
}
