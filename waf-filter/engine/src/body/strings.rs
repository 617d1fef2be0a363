//! The text in binary data whose format is unknown, such as Thrift, Avro, BSON or a DNS message.

use super::{Fault, is_binary};
use crate::entropy;
use crate::request::{Fields, Place, Span};
use crate::turns;

/// No shorter text is an attack.
const LEAST_LEN: usize = 5;
/// In bits per byte. Compressed or encrypted data has more, and what looks like text in it is chance.
const MAX_ENTROPY: f64 = 7.0;
const WINDOW: usize = 1024;

/// `data` is the body, or a part of it.
pub(crate) async fn parse(body: &[u8], data: &[u8], fields: &mut Fields) -> Result<(), Fault> {
    if data.len() < LEAST_LEN {
        return Ok(());
    }
    let threshold = entropy::Threshold::new(MAX_ENTROPY);
    let mut windows = Vec::new();
    for start in (0..data.len()).step_by(WINDOW) {
        turns::after(2 * WINDOW).await;
        // The last one overlaps the one before, to be as long.
        let start = start.min(data.len().saturating_sub(WINDOW));
        let window = data.get(start..start + WINDOW).unwrap_or(data);
        windows.push(threshold.exceeded_by(window).is_none());
    }
    for run in data.split(|&byte| is_binary(byte) || byte > b'~') {
        turns::after(run.len() + 4).await;
        // A length in front of the text may be a printable byte itself.
        let text = match run {
            [len, text @ ..] if [1, 2].map(|n| n * text.len()).contains(&(*len).into()) => text,
            _ => run,
        };
        let (span, start) = (
            Span::in_body(body, text),
            Span::in_body(data, text).range().start,
        );
        let is_chance = text.len() < 32 && windows.get(start / WINDOW) != Some(&true);
        if text.len() >= LEAST_LEN && !is_chance {
            fields.add_flat(Place::Text, Span::default(), span)?;
        }
    }
    Ok(())
}
