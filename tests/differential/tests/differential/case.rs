//! A generated request: fields in their places, and the bytes that carry them.

use std::fmt;

use fastrand::Rng;
use redan_differential::{Crs, Message, Response, Samples};

use crate::values::{hostile, ordinary, pick};

const BOUNDARY: &str = "----part7d1c";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Path,
    Query,
    Header,
    Cookie,
    Form,
    Json,
    XmlText,
    XmlAttribute,
    Part,
    FileName,
}

#[derive(Clone, PartialEq)]
pub struct Field {
    pub place: Place,
    pub name: Vec<u8>,
    pub value: Vec<u8>,
}

#[derive(Clone)]
pub struct Case {
    pub seed: u64,
    pub method: &'static str,
    pub fields: Vec<Field>,
    pub response: Response,
}

pub struct Generator {
    requests: Samples,
    responses: Samples,
}

impl Generator {
    pub fn new(crs: &Crs) -> Self {
        Self {
            requests: Samples::new(crs, "REQUEST").unwrap(),
            responses: Samples::new(crs, "RESPONSE").unwrap(),
        }
    }

    pub fn case(&self, seed: u64) -> Case {
        use Place::*;
        let rng = &mut Rng::with_seed(seed);
        let bodies: [&[Place]; 6] = [
            &[],
            &[],
            &[Form, Form, Form, Form],
            &[Json, Json, Json, Json],
            &[XmlText, XmlText, XmlText, XmlAttribute],
            &[Part, Part, Part, FileName],
        ];
        let body = bodies[rng.usize(..bodies.len())];
        let places = [&[Path, Query, Query, Header, Cookie], body].concat();
        let is_ordinary = rng.u8(..8) == 0;
        let fields: Vec<_> = (0..rng.u8(1..5))
            .map(|_| {
                let place = places[rng.usize(..places.len())];
                self.field(rng, place, is_ordinary)
            })
            .collect();
        let has_body = fields.iter().any(|field| body.contains(&field.place));
        let method = match (rng.u8(..16), has_body) {
            (0, _) => pick(rng, "GET¦POST¦PUT¦DELETE¦OPTIONS"),
            (_, true) => "POST",
            (_, false) => "GET",
        };
        let leaks = !is_ordinary && rng.u8(..4) == 0;
        let response = Response {
            status: if leaks && rng.u8(..8) == 0 { 500 } else { 200 },
            content_type: pick(rng, "text/html¦text/html¦text/plain¦image/png"),
            body: match leaks {
                true => self.responses.draw(rng),
                false => ordinary(rng),
            },
        };
        Case {
            seed,
            method,
            fields,
            response,
        }
    }

    fn field(&self, rng: &mut Rng, place: Place, is_ordinary: bool) -> Field {
        let names = match place {
            Place::Header => {
                "user-agent¦referer¦x-note¦x-filename¦accept¦accept-encoding¦range¦authorization"
            }
            _ => "q¦id¦note¦Page¦user_name¦next¦phpsessid¦_ga",
        };
        let mut field = Field {
            place,
            name: pick(rng, names).into(),
            value: ordinary(rng),
        };
        let has_free_name = matches!(
            place,
            Place::Query | Place::Cookie | Place::Form | Place::Json | Place::Part
        );
        match rng.u8(..10) {
            _ if is_ordinary => {}
            0..2 => {}
            2 if has_free_name => field.name = hostile(rng, &self.requests),
            _ => field.value = hostile(rng, &self.requests),
        }
        field
    }
}

impl Case {
    pub fn at(&self, places: &[Place]) -> impl Iterator<Item = &Field> {
        (self.fields.iter()).filter(|field| places.contains(&field.place))
    }

    /// Well-formed, and such that Envoy would pass it on as it is.
    pub fn message(&self) -> Message {
        let mut target = String::from("/shop");
        for field in self.at(&[Place::Path]) {
            target += &format!("/{}", percent(&field.value, b"/;'()*,=:@", "%20"));
        }
        if let Some(query) = self.pairs(Place::Query) {
            target += &format!("?{query}");
        }

        let mut headers: Vec<(String, Vec<u8>)> = Vec::new();
        let mut set = |name: &str, value: &[u8]| {
            headers.retain(|(other, _)| other != name);
            headers.push((name.to_owned(), value.trim_ascii().to_vec()));
        };
        set("host", b"shop.example.com");
        set("user-agent", b"Mozilla/5.0");
        set("accept", b"*/*");
        for field in self.at(&[Place::Header]) {
            set(&text(&field.name), &one_line(&field.value, b""));
        }
        let cookies: Vec<_> = (self.at(&[Place::Cookie]))
            .map(|field| [one_line(&field.name, b";="), one_line(&field.value, b";")].join(&b'='))
            .collect();
        if !cookies.is_empty() {
            set("cookie", &cookies.join(&b"; "[..]));
        }
        let (content_type, body) = self.body().unwrap_or_default();
        if !body.is_empty() {
            set("content-type", content_type.as_bytes());
            set("content-length", body.len().to_string().as_bytes());
        }
        Message {
            method: self.method.to_owned(),
            target,
            headers,
            body,
            response: Some(self.response.clone()),
        }
    }

    fn body(&self) -> Option<(String, Vec<u8>)> {
        self.fields.iter().find_map(|field| {
            let (content_type, body) = match field.place {
                Place::Form => (
                    "application/x-www-form-urlencoded",
                    self.pairs(field.place)?,
                ),
                Place::Json => ("application/json", self.json()),
                Place::XmlText | Place::XmlAttribute => ("application/xml", self.xml()),
                Place::Part | Place::FileName => {
                    let content_type = format!("multipart/form-data; boundary={BOUNDARY}");
                    return Some((content_type, self.multipart()));
                }
                _ => return None,
            };
            Some((content_type.to_owned(), body.into_bytes()))
        })
    }

    fn pairs(&self, place: Place) -> Option<String> {
        let (bare, space): (&[u8], _) = match self.seed % 2 {
            0 => (b"", "%20"),
            _ => (b"/;'()*,:@$!", "+"),
        };
        let encode = |bytes| percent(bytes, bare, space);
        let places = [place];
        let pairs: Vec<_> = (self.at(&places))
            .map(|field| format!("{}={}", encode(&field.name), encode(&field.value)))
            .collect();
        (!pairs.is_empty()).then(|| pairs.join("&"))
    }

    fn json(&self) -> String {
        let quote = |bytes| serde_json::Value::from(text(bytes)).to_string();
        let members: Vec<_> = (self.at(&[Place::Json]))
            .map(|field| format!("{}:{}", quote(&field.name), quote(&field.value)))
            .collect();
        let object = format!("{{{}}}", members.join(","));
        match self.seed % 4 {
            0 => format!(r#"{{"order":{object},"count":2,"gift":true}}"#),
            1 => format!(r#"{{"items":["a",{object}]}}"#),
            _ => object,
        }
    }

    fn xml(&self) -> String {
        let mut xml = String::from("<?xml version=\"1.0\"?><order>");
        for field in self.at(&[Place::XmlText, Place::XmlAttribute]) {
            let name = text(&field.name);
            let value: String = (text(&field.value).chars())
                .map(|character| match character {
                    '<' => "&lt;".into(),
                    '&' => "&amp;".into(),
                    '>' | '"' | '\t' | '\n' | '\r' => format!("&#{};", u32::from(character)),
                    // XML has no way to write these.
                    ..' ' | '\u{fffe}' | '\u{ffff}' => " ".into(),
                    _ => character.to_string(),
                })
                .collect();
            xml += &match field.place {
                Place::XmlText => format!("<{name}>{value}</{name}>"),
                _ => format!("<item {name}=\"{value}\"/>"),
            };
        }
        xml + "</order>"
    }

    fn multipart(&self) -> Vec<u8> {
        let quote = |bytes| [b"\"", &*one_line(bytes, b"\"\\"), b"\""].concat();
        let mut body = Vec::new();
        for field in self.at(&[Place::Part, Place::FileName]) {
            body.extend(format!("--{BOUNDARY}\r\nContent-Disposition: form-data; name=").bytes());
            body.extend(quote(&field.name));
            if field.place == Place::FileName {
                body.extend(b"; filename=");
                body.extend(quote(&field.value));
                body.extend(b"\r\nContent-Type: text/plain\r\n\r\nA file.");
            } else {
                body.extend(b"\r\n\r\n");
                body.extend(&field.value);
            }
            body.extend(b"\r\n");
        }
        body.extend(format!("--{BOUNDARY}--\r\n").bytes());
        body
    }

    /// The smallest case, by dropping fields and bytes, of which `holds` is still true.
    pub fn shrink(mut self, holds: impl Fn(&Self) -> bool) -> Self {
        let attempt = |case: &mut Self, edit: &dyn Fn(&mut Self)| {
            let mut smaller = case.clone();
            edit(&mut smaller);
            if holds(&smaller) {
                *case = smaller;
            }
        };
        attempt(&mut self, &|case| case.response.body.clear());
        for index in (0..self.fields.len()).rev() {
            attempt(&mut self, &|case| drop(case.fields.remove(index)));
        }
        for index in 0..self.fields.len() {
            for at in (0..self.fields[index].value.len()).rev() {
                attempt(&mut self, &|case| _ = case.fields[index].value.remove(at));
            }
        }
        self
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let message = self.message();
        write!(f, "case {}: {} {}", self.seed, self.method, message.target)?;
        for (name, value) in &message.headers {
            write!(f, " | {name}: {}", value.escape_ascii())?;
        }
        let Response {
            status,
            content_type,
            body,
        } = &self.response;
        write!(f, " | {}", message.body.escape_ascii())?;
        write!(f, " => {status} {content_type} {}", body.escape_ascii())
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn percent(bytes: &[u8], bare: &[u8], space: &str) -> String {
    let encode = |&byte: &u8| match byte {
        b' ' => space.to_owned(),
        _ if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) || bare.contains(&byte) => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    bytes.iter().map(encode).collect()
}

/// Escapes what cannot stand in a header, and the bytes in `reserved`.
fn one_line(bytes: &[u8], reserved: &[u8]) -> Vec<u8> {
    let encode = |&byte: &u8| match byte.is_ascii_control() || reserved.contains(&byte) {
        true => format!("%{byte:02X}").into_bytes(),
        false => vec![byte],
    };
    bytes.iter().flat_map(encode).collect()
}
