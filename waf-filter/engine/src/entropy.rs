//! Shannon entropy, which is high in encrypted and packed payloads.

/// The entropy of `value` in bits per byte, if it is above `threshold`.
pub(crate) fn above(value: &[u8], threshold: f64) -> Option<f64> {
    // Entropy is at most the logarithm of the length, and of the number of distinct bytes.
    let least_distinct = threshold.exp2();
    let len = value.len() as f64;
    if len <= least_distinct {
        return None;
    }
    let mut counts = [0u32; 256];
    for &byte in value {
        if let Some(count) = counts.get_mut(usize::from(byte)) {
            *count += 1;
        }
    }
    let present = || counts.iter().filter(|&&count| count > 0);
    if present().count() as f64 <= least_distinct {
        return None;
    }
    let shares = present().map(|&count| f64::from(count) / len);
    let entropy = -shares.map(|share| share * share.log2()).sum::<f64>();
    (entropy > threshold).then_some(entropy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equally_likely_bytes_give_the_logarithm_of_their_number() {
        let all: Vec<u8> = (0..=255).collect();
        assert_eq!(above(&all, 6.5), Some(8.0));
        assert_eq!(above(&all[..64].repeat(9), 5.9), Some(6.0));
        assert_eq!(above(&all[..64].repeat(9), 6.0), None);
    }
}
