//! When two JSON values count as the same.

use std::borrow::Cow;

use crate::vocabulary::{Digest, json};

/// Longer integers are written with an exponent, so that `1e999999` stays short.
const MAX_DIGITS: usize = 64;

/// A value in a form that is the same for all of its spellings.
#[derive(Hash)]
pub(super) enum Scalar<'a> {
    Text(Cow<'a, str>),
    /// A number, `true`, `false` or `null`.
    Literal(Cow<'a, str>),
}

impl<'a> Scalar<'a> {
    /// `None` for an array or an object.
    pub(super) fn parse(json: &'a str) -> Option<Self> {
        match json.bytes().next()? {
            b'"' => json::string(json).map(Self::Text),
            b'[' | b'{' => None,
            b'-' | b'0'..=b'9' => Some(Self::Literal(normalize(json))),
            _ => Some(Self::Literal(json.into())),
        }
    }

    /// What a filter's value matches. Ids are written both as numbers and as strings, so a number
    /// and its digits match each other. A string such as `12e3` is more likely a hex id, and does not.
    pub(super) fn matching(json: &str) -> Option<Vec<Digest>> {
        let own = Scalar::parse(json)?;
        let other = match &own {
            Scalar::Text(it) if is_number(it) && !it.contains(['e', 'E']) => {
                Some(Scalar::Literal(normalize(it)))
            }
            Scalar::Literal(_) if is_number(json) => Some(Scalar::Text(json.into())),
            _ => None,
        };
        Some(other.iter().chain([&own]).map(Digest::of).collect())
    }
}

pub(super) fn is_number(text: &str) -> bool {
    text.starts_with(|first: char| first == '-' || first.is_ascii_digit())
        && text.ends_with(|last: char| last.is_ascii_digit())
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// One spelling for all JSON numbers of the same value. It works on the digits, since a float would
/// make neighbouring ids above 2^53 equal.
fn normalize(number: &str) -> Cow<'_, str> {
    if number.len() <= MAX_DIGITS && number.bytes().all(|byte| byte.is_ascii_digit()) {
        return number.into();
    }
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let digits = digits.trim_start_matches(['-', '0']);
    let significant = digits.trim_end_matches('0');
    let sign = if number.starts_with('-') { "-" } else { "" };
    let shift = (digits.len() - significant.len()) as i128 - fraction.len() as i128;
    match exponent.parse::<i64>().map(|it| i128::from(it) + shift) {
        _ if significant.is_empty() => "0".into(),
        Ok(zeros @ 0..) if zeros + significant.len() as i128 <= MAX_DIGITS as i128 => {
            format!("{sign}{significant}{}", "0".repeat(zeros as usize)).into()
        }
        Ok(exponent) => format!("{sign}{significant}e{exponent}").into(),
        Err(_) => number.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_equal_exactly_when_their_values_are() {
        let long = format!("1{}", "0".repeat(70));
        let groups: [&[&str]; 8] = [
            &["30", "30.0", "3e1", "300E-1", "0.3e+2"],
            &["-30", "-30.00"],
            &["0", "-0", "0.0", "0e99999999999999999999"],
            &["0.5", "5e-1", "0.50"],
            &["9007199254740992", "9007199254740992.0"],
            &["9007199254740993", "9.007199254740993e15"],
            &["1e70", &long],
            &["1e999999999"],
        ];
        for (index, group) in groups.iter().enumerate() {
            for (other_index, other) in groups.iter().enumerate() {
                for number in *group {
                    let is_same = normalize(number) == normalize(other[0]);
                    assert_eq!(is_same, index == other_index, "{number} {}", other[0]);
                }
            }
        }
    }
}
