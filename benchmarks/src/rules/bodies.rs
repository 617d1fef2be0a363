//! Forms built so that a screen can rule out as little as possible.

use std::io::Write;

use anyhow::{Result, ensure};
use fastrand::Rng;
use redan_differential::{Crs, Engine, Redan, Samples, Settings};

use super::runner::PAGE_BYTES;
use crate::workload::{INJECTION, Request, form_encode};

/// On the wire, without its name.
const SMALL_VALUE_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub enum Content {
    /// Texts that the rules' own patterns would match but for one byte.
    NearMisses,
    RandomBytes,
    /// Escapes within escapes, so that every transformation has work to do.
    DeepEscapes,
}

#[derive(Clone, Copy)]
pub enum Layout {
    OneValue,
    ManyValues,
}

pub const CONTENTS: [(&str, Content); 3] = [
    ("near misses", Content::NearMisses),
    ("random bytes", Content::RandomBytes),
    ("deep escapes", Content::DeepEscapes),
];
pub const LAYOUTS: [(&str, Layout); 2] = [
    ("one value", Layout::OneValue),
    ("many values", Layout::ManyValues),
];

pub struct Bodies {
    /// Encoded. Each passes on its own, though a run of them may not.
    near_misses: Vec<Vec<u8>>,
}

impl Bodies {
    pub fn new(crs: &Crs) -> Result<Self> {
        let samples = Samples::new(crs, "REQUEST")?;
        let judge = Redan::new(crs, Settings::blocking(1))?;
        let rng = &mut Rng::with_seed(0);
        let mut near_misses: Vec<_> = (0..10_000)
            .map(|_| encode(&samples.near_miss(rng)))
            .collect();
        near_misses.retain(|value| {
            let request = post(rng, [b"text=", &value[..]].concat());
            judge.judge(&request.to_message()).refused.is_none()
        });
        ensure!(near_misses.len() > 1000, "too few near misses pass");
        Ok(Self { near_misses })
    }

    /// The same seed always gives the same request.
    pub fn request(&self, content: Content, layout: Layout, bytes: usize, seed: u64) -> Request {
        let rng = &mut Rng::with_seed(seed);
        let body = self.form(rng, content, layout, bytes);
        post(rng, body)
    }

    /// With an injection as its last field.
    pub fn attack(&self, content: Content, layout: Layout, bytes: usize) -> Request {
        let rng = &mut Rng::with_seed(0);
        let mut body = self.form(rng, content, layout, bytes);
        body.extend(format!("&last={}", form_encode(INJECTION, "+")).bytes());
        post(rng, body)
    }

    fn form(&self, rng: &mut Rng, content: Content, layout: Layout, bytes: usize) -> Vec<u8> {
        let mut body = b"text=".to_vec();
        let mut value_start = body.len();
        while body.len() < bytes {
            if matches!(layout, Layout::ManyValues) && body.len() - value_start >= SMALL_VALUE_BYTES
            {
                let _ = write!(body, "&text{value_start}=");
                value_start = body.len();
            }
            match content {
                Content::NearMisses => {
                    body.extend(&self.near_misses[rng.usize(..self.near_misses.len())]);
                    body.push(b'+');
                }
                Content::RandomBytes => body.extend(encode(&[rng.u8(..)])),
                Content::DeepEscapes => body.extend(encode(deep_escape(rng).as_bytes())),
            }
        }
        body
    }
}

/// A letter under two to five layers, each of which escapes the first byte of the one below.
fn deep_escape(rng: &mut Rng) -> String {
    let mut text = rng.alphabetic().to_string();
    for _ in 0..rng.u8(2..6) {
        let first = u32::from(text.remove(0));
        let escape = match rng.u8(..6) {
            0 => format!("%{first:02x}"),
            1 => format!("%u{first:04x}"),
            2 => format!("&#{first};"),
            3 => format!("&#x{first:x};"),
            4 => format!("\\u{first:04x}"),
            _ => format!("\\x{first:02x}"),
        };
        text.insert_str(0, &escape);
    }
    text
}

/// As little as a form needs, which packs the most into a body.
fn encode(value: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    for &byte in value {
        if byte.is_ascii_graphic() && !b"%&+=".contains(&byte) {
            encoded.push(byte);
        } else {
            let _ = write!(encoded, "%{byte:02X}");
        }
    }
    encoded
}

fn post(rng: &mut Rng, body: Vec<u8>) -> Request {
    let line = format!("POST /{PAGE_BYTES}/notes");
    Request::new(rng, &line, "application/x-www-form-urlencoded", body)
}
