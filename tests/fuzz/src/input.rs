//! Reads a fuzzer's bytes as text that a person can write and read too.

const RULE: &[u8] = b"\n====\n";

pub fn split<'a>(input: &'a [u8], mark: &[u8]) -> (&'a [u8], &'a [u8]) {
    match input.windows(mark.len()).position(|part| part == mark) {
        Some(at) => (&input[..at], &input[at + mark.len()..]),
        None => (input, &[]),
    }
}

/// The parts between lines of `====`. Missing ones are empty.
pub fn sections<const N: usize>(mut input: &[u8]) -> [&[u8]; N] {
    std::array::from_fn(|_| {
        let section;
        (section, input) = split(input, RULE);
        section
    })
}

pub fn joined(sections: &[&[u8]]) -> Vec<u8> {
    sections.join(RULE)
}

/// Lines of `name: value`, a blank line and a body.
pub struct Message<'a> {
    pub headers: Vec<(&'a [u8], &'a [u8])>,
    pub body: &'a [u8],
}

impl<'a> Message<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let (head, body) = split(text, b"\n\n");
        let lines = head.split(|&byte| byte == b'\n');
        // Envoy gives names in lower case.
        let headers = (lines.map(|line| split(line, b": ")))
            .filter(|(name, _)| !name.iter().any(u8::is_ascii_uppercase));
        Self {
            headers: headers.collect(),
            body,
        }
    }

    pub fn header(&self, name: &str) -> &'a [u8] {
        let found = self.headers.iter().find(|(n, _)| *n == name.as_bytes());
        found.map_or(&[], |(_, value)| value)
    }
}
