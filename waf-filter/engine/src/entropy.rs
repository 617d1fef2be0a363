//! Shannon entropy, which is high in encrypted and packed payloads.

pub(crate) struct Threshold {
    bits: f64,
    /// Entropy is at most the logarithm of the number of distinct bytes, so with no more than this
    /// many a value is below the threshold.
    distinct: usize,
}

impl Threshold {
    pub fn new(bits: f64) -> Self {
        Self {
            bits,
            distinct: bits.exp2() as usize,
        }
    }

    /// The entropy of `value` in bits per byte, if it is above the threshold.
    #[inline]
    pub fn exceeded_by(&self, value: &[u8]) -> Option<f64> {
        const LETTERS_AND_SPACE: usize = 27;
        let is_other = |byte: &&u8| !byte.is_ascii_lowercase() && **byte != b' ';
        if value.len() <= self.distinct
            || value.iter().filter(is_other).count() + LETTERS_AND_SPACE <= self.distinct
        {
            return None;
        }
        Some(entropy(value)).filter(|&entropy| entropy > self.bits)
    }
}

fn entropy(value: &[u8]) -> f64 {
    let mut counts = [0u32; 256];
    for &byte in value {
        if let Some(count) = counts.get_mut(usize::from(byte)) {
            *count += 1;
        }
    }
    let present = counts.iter().filter(|&&count| count > 0);
    let shares = present.map(|&count| f64::from(count) / value.len() as f64);
    -shares.map(|share| share * share.log2()).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equally_likely_bytes_give_the_logarithm_of_their_number() {
        let all: Vec<u8> = (0..=255).collect();
        assert_eq!(Threshold::new(6.5).exceeded_by(&all), Some(8.0));
        assert_eq!(Threshold::new(5.9).exceeded_by(&all[64..128]), Some(6.0));
        assert_eq!(Threshold::new(6.0).exceeded_by(&all[..64].repeat(9)), None);
        assert_eq!(
            Threshold::new(3.9).exceeded_by(b"abcdefghijklmnop"),
            Some(4.0)
        );
    }
}
