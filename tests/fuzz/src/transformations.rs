//! A value, through each transformation. What the compiler assumes of each is true.

use redan_engine::matching::Classes;
use redan_engine::transform::Transform::{self, *};

pub fn check(value: &[u8]) -> bool {
    let classes = Classes::scan(value);
    for &(name, transform) in Transform::NAMES {
        let result = apply(transform, value);
        let trigger = transform.trigger();
        let is_triggered = trigger == Classes::ALL || trigger.0 & classes.0 != 0;
        assert!(
            is_triggered || result == value,
            "{name} has another trigger"
        );
        assert!(
            transform.can_grow() || result.len() <= value.len(),
            "{name} grew"
        );
    }
    for (there, back) in [
        (Base64Encode, Base64Decode),
        (Base64Encode, Base64DecodeExt),
        (HexEncode, HexDecode),
        (UrlEncode, UrlDecode),
    ] {
        // As in ModSecurity, some encoders stop at a zero byte.
        let text = value.split(|&byte| byte == 0).next().unwrap_or_default();
        assert_eq!(apply(back, &apply(there, text)), text, "{there:?}");
    }
    true
}

fn apply(transform: Transform, value: &[u8]) -> Vec<u8> {
    let mut result = value.to_vec();
    assert_eq!(transform.apply(value, &mut result), result != value);
    result
}

pub fn seeds() -> Vec<Vec<u8>> {
    crate::samples::values()
}
