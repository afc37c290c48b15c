//! Kubernetes quantities, exact to the thousandth to which the API server rounds them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A non-negative amount in thousandths of a unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(pub i128);

/// The largest amount that we accept, because the scheduler counts in 64 bits. The API server caps an amount with a
/// binary suffix at this value, and so do we. It passes a larger decimal amount on, which the scheduler reads as an
/// arbitrary number. We cannot predict that, so we refuse such an amount.
const LARGEST: i128 = i64::MAX as i128 * 1000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("{text:?} is not a quantity; {}", advice(text))]
    Malformed { text: String },
    #[error("{0:?} is negative")]
    Negative(String),
    #[error("{0:?} is absurdly large")]
    Absurd(String),
}

fn advice(text: &str) -> String {
    let (number, unit) = text.trim().split_at(number_length(text.trim()));
    let prefix = match unit.trim().to_ascii_lowercase().as_str() {
        _ if number.is_empty() => None,
        "k" | "kb" | "kib" | "ki" => Some("K"),
        "mb" | "mib" | "mi" => Some("M"),
        "g" | "gb" | "gib" | "gi" => Some("G"),
        "t" | "tb" | "tib" | "ti" => Some("T"),
        _ => None,
    };
    match prefix {
        Some(prefix) => format!("write {number}{prefix}i"),
        None => "write a number with an optional suffix, such as 250m, 0.5 or 128Mi".into(),
    }
}

fn number_length(text: &str) -> usize {
    text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len())
}

/// The exponents of ten and of two that a suffix stands for: `k` is (3, 0), and `Mi` is (0, 20).
fn scale(suffix: &str) -> Option<(i64, u32)> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    if let Some(step) = DECIMAL.iter().position(|s| *s == suffix) {
        return Some((3 * (step as i64 - 3), 0));
    }
    if let Some(step) = BINARY.iter().position(|s| *s == suffix) {
        return Some((0, 10 * (step as u32 + 1)));
    }
    Some((suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(), 0))
}

impl Quantity {
    /// Returns `self` × `by` / `over`, capped at the largest amount that can be parsed so that sums cannot overflow.
    pub fn scaled(self, by: Quantity, over: Quantity) -> Quantity {
        Quantity((self.0.saturating_mul(by.0) / over.0).min(LARGEST))
    }

    /// Rounds down to whole millicores for CPU, and to whole units for any other resource.
    pub fn rounded_down(self, resource: &str) -> Quantity {
        if resource == "cpu" { self } else { Quantity(self.0 / 1000 * 1000) }
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let malformed = || QuantityError::Malformed { text: text.into() };
        let absurd = || QuantityError::Absurd(text.into());
        let trimmed = text.trim();
        let unsigned = trimmed.strip_prefix(['+', '-']).unwrap_or(trimmed);
        let (number, suffix) = unsigned.split_at(number_length(unsigned));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(malformed());
        }
        let (tens, twos) = scale(suffix).ok_or_else(malformed)?;
        let fraction = fraction.trim_end_matches('0');
        let digits = (whole.bytes().chain(fraction.bytes()))
            .try_fold(0u128, |n, digit| n.checked_mul(10)?.checked_add((digit - b'0').into()))
            .and_then(|n| n.checked_mul(1 << twos))
            .ok_or_else(absurd)?;
        if digits == 0 {
            return Ok(Quantity(0));
        }
        if trimmed.starts_with('-') {
            return Err(QuantityError::Negative(text.into()));
        }
        let exponent = tens + 3 - fraction.len() as i64;
        let power = u32::try_from(exponent.unsigned_abs()).ok().and_then(|e| 10u128.checked_pow(e));
        let milli = match exponent {
            0.. => power.and_then(|power| digits.checked_mul(power)).ok_or_else(absurd)?,
            _ => power.map_or(1, |power| digits.div_ceil(power)),
        };
        let milli = if twos > 0 { milli.min(LARGEST.unsigned_abs()) } else { milli };
        i128::try_from(milli).ok().filter(|milli| *milli <= LARGEST).map(Quantity).ok_or_else(absurd)
    }
}

impl fmt::Display for Quantity {
    /// Writes the quantity in a form that parses back to exactly the same amount.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 % 1000 != 0 {
            return write!(f, "{}m", self.0);
        }
        let units = self.0 / 1000;
        match [(30, "Gi"), (20, "Mi"), (10, "Ki")].iter().find(|(bits, _)| units != 0 && units % (1 << bits) == 0) {
            Some((bits, suffix)) => write!(f, "{}{suffix}", units >> bits),
            None => write!(f, "{units}"),
        }
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_exact_and_rounds_up() {
        for (text, milli) in [
            ("5", 5000),
            ("5.", 5000),
            (".5", 500),
            ("+5.25", 5250),
            ("500u", 1),
            ("1n", 1),
            ("1e-99", 1),
            ("0.1Gi", 107_374_182_400),
            ("128e6", 128_000_000_000),
            ("1E3", 1_000_000),
            ("1E", 10i128.pow(21)),
            ("2Ei", (2 << 60) * 1000),
            ("9Ei", LARGEST),
            ("2k", 2_000_000),
            ("-0", 0),
        ] {
            assert_eq!(text.parse(), Ok(Quantity(milli)), "{text}");
            assert_eq!(Quantity(milli).to_string().parse(), Ok(Quantity(milli)), "{text}");
        }
    }

    #[test]
    fn errors_suggest_the_fix() {
        let error = |text: &str| text.parse::<Quantity>().unwrap_err().to_string();
        assert_eq!(error("1GB"), r#""1GB" is not a quantity; write 1Gi"#);
        assert_eq!(error("512 mi"), r#""512 mi" is not a quantity; write 512Mi"#);
        assert_eq!(error("-1"), r#""-1" is negative"#);
        assert_eq!(error("1e2000000000"), r#""1e2000000000" is absurdly large"#);
        for text in ["", ".", "1K", "1.2.3", "Mi", "1e", "0,5"] {
            assert!(error(text).contains("is not a quantity"), "{text}");
        }
    }
}
