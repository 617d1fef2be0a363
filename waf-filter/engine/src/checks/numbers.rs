//! Check digits of card and identity numbers. Bytes other than digits are ignored.

fn digits(text: &[u8]) -> impl DoubleEndedIterator<Item = u32> {
    text.iter()
        .filter_map(|&byte| char::from(byte).to_digit(10))
}

fn exactly<const N: usize>(text: &[u8]) -> Option<[u32; N]> {
    let mut digits = digits(text);
    let mut number = [0; N];
    for slot in &mut number {
        *slot = digits.next()?;
    }
    digits.next().is_none().then_some(number)
}

fn all_alike(number: &[u32]) -> bool {
    number.array_windows().all(|[a, b]| a == b)
}

fn weighted(number: &[u32], weights: impl IntoIterator<Item = u32>) -> u32 {
    number.iter().zip(weights).map(|(d, w)| d * w).sum()
}

/// A payment card's number.
pub fn luhn(text: &[u8]) -> bool {
    let products = digits(text).rev().zip([1, 2].into_iter().cycle());
    let terms = products.map(|(digit, weight)| digit * weight % 10 + digit * weight / 10);
    terms.reduce(|sum, term| (sum + term) % 10) == Some(0)
}

/// A Brazilian taxpayer's number.
pub fn cpf(text: &[u8]) -> bool {
    exactly::<11>(text).is_some_and(|number| {
        let check = |top| weighted(&number, (2..=top).rev()) * 10 % 11 % 10;
        let [.., first, second] = number;
        !all_alike(&number) && first == check(10) && second == check(11)
    })
}

/// A social security number of the United States, by the rules of before 2011, as in ModSecurity.
pub fn ssn(text: &[u8]) -> bool {
    exactly::<9>(text).is_some_and(|number| {
        let value = number.iter().fold(0, |sum, digit| sum * 10 + digit);
        let (area, group, serial) = (value / 1_000_000, value / 10_000 % 100, value % 10_000);
        let issued = matches!(area, 1..=665 | 667..=739) && group != 0 && serial != 0;
        let ascending = number.array_windows().all(|&[a, b]| a + 1 == b);
        issued && !ascending && !all_alike(&number)
    })
}

/// An Austrian social insurance number.
pub fn svnr(text: &[u8]) -> bool {
    exactly::<10>(text).is_some_and(|number| {
        let [first, _, _, check, ..] = number;
        let sum = weighted(&number, [3, 7, 9, 0, 5, 8, 4, 2, 1, 6]);
        first != 0 && !all_alike(&number) && sum % 11 == check
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(test: fn(&[u8]) -> bool, valid: &[&str], invalid: &[&str]) {
        for number in valid {
            assert!(test(number.as_bytes()), "{number}");
        }
        for number in invalid.iter().chain(&["", "none"]) {
            assert!(!test(number.as_bytes()), "{number}");
        }
    }

    #[test]
    fn card_numbers_pass_the_luhn_check() {
        let valid = ["4111 1111 1111 1111", "378282246310005"];
        check(luhn, &valid, &["4111111111111112"]);
    }

    #[test]
    fn a_cpf_has_two_check_digits() {
        let invalid = ["529.982.247-26", "529.982.247-15", "111.111.111-11"];
        check(cpf, &["529.982.247-25"], &invalid);
    }

    #[test]
    fn an_ssn_could_have_been_issued() {
        let invalid = ["666-12-3456", "123-45-6789", "536-00-4399", "536-90-43991"];
        check(ssn, &["536-90-4399"], &invalid);
    }

    #[test]
    fn an_svnr_has_its_check_digit_in_fourth_place() {
        check(svnr, &["1237 010180"], &["1238 010180", "0000000000"]);
    }
}
