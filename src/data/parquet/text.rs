//! A value as the text that a CSV file of the same table holds, so that both are read by one set of rules.

use std::io::Write;

use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::leaf::{Leaf, ValueType};
use crate::math::bit_packing::word;
use crate::math::f16;

const SECOND_NS: i128 = 1_000_000_000;
const DAY_NS: i128 = 86_400 * SECOND_NS;
/// An INT96 counts Julian days.
const JULIAN_DAY_OF_1970: i128 = 2_440_588;
/// Enough for the 76 digits of the widest decimal that writers have.
const MAX_DECIMAL_BYTES: usize = 32;
const OUT_OF_RANGE: &[u8] = b"out of range";

impl Leaf {
    /// The number that a value's text stands for, to the precision of an `f32`. `None` if only the text can tell.
    #[inline]
    pub fn number(&self, value: &[u8]) -> Option<f64> {
        let number = match self.value_type {
            ValueType::Signed => signed(value) as f64,
            ValueType::Unsigned => word(value, 0) as f64,
            // Adding zero makes -0 and 0 the same bits.
            ValueType::Float => float(value) + 0.0,
            _ => return None,
        };
        (number as f32).is_finite().then_some(number)
    }

    /// `scratch` holds the text, unless the value is text already.
    #[inline]
    pub fn text<'a>(&self, value: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        if self.value_type == ValueType::Text || (self.value_type == ValueType::Binary && is_text(value)) {
            return value.trim_ascii();
        }
        scratch.clear();
        self.write(value, scratch);
        scratch
    }

    fn write(&self, value: &[u8], out: &mut Vec<u8>) {
        match self.value_type {
            ValueType::Null => {}
            ValueType::Boolean => out.extend_from_slice(if value == [0] { b"false" } else { b"true" }),
            ValueType::Signed => {
                let number = signed(value);
                out.extend((number < 0).then_some(b'-'));
                write_whole(number.unsigned_abs(), out);
            }
            ValueType::Unsigned => write_whole(word(value, 0), out),
            // Data frames use NaN for a missing number.
            ValueType::Float if float(value).is_nan() => {}
            ValueType::Float if value.len() == 8 => _ = write!(out, "{:?}", float(value)),
            ValueType::Float => _ = write!(out, "{:?}", float(value) as f32),
            ValueType::Decimal { scale, is_big_endian: true } => write_decimal(value, scale, out),
            ValueType::Decimal { scale, .. } => write_decimal(&signed(value).to_be_bytes(), scale, out),
            ValueType::Text | ValueType::Binary | ValueType::Uuid => {
                for (at, byte) in value.iter().enumerate() {
                    let has_dash = self.value_type == ValueType::Uuid && [4, 6, 8, 10].contains(&at);
                    _ = write!(out, "{}{byte:02x}", if has_dash { "-" } else { "" });
                }
            }
            ValueType::Date | ValueType::Time { .. } | ValueType::Timestamp { .. } => {
                self.write_time(value, out);
            }
        }
    }

    fn write_time(&self, value: &[u8], out: &mut Vec<u8>) {
        let ns = match self.value_type {
            _ if value.len() == 12 => {
                (i128::from(signed(&value[8..])) - JULIAN_DAY_OF_1970) * DAY_NS
                    + i128::from(signed(&value[..8]))
            }
            ValueType::Time { unit_ns } | ValueType::Timestamp { unit_ns, .. } => {
                i128::from(signed(value)) * i128::from(unit_ns)
            }
            _ => i128::from(signed(value)) * DAY_NS,
        };
        let moment = i64::try_from(ns / SECOND_NS).ok().and_then(|seconds| {
            let since_1970 = SignedDuration::new(seconds, (ns % SECOND_NS) as i32);
            DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(since_1970).ok()
        });
        let Some(moment) = moment else { return out.extend_from_slice(OUT_OF_RANGE) };
        _ = match self.value_type {
            ValueType::Timestamp { is_utc, .. } => {
                write!(out, "{} {}{}", moment.date(), moment.time(), if is_utc { "+00:00" } else { "" })
            }
            ValueType::Time { .. } => write!(out, "{}", moment.time()),
            _ => write!(out, "{}", moment.date()),
        };
    }
}

fn is_text(bytes: &[u8]) -> bool {
    !bytes.contains(&0) && str::from_utf8(bytes).is_ok()
}

/// An integer of 4 or 8 bytes.
#[inline]
fn signed(value: &[u8]) -> i64 {
    value.try_into().map_or_else(|_| word(value, 0) as i64, |four| i32::from_le_bytes(four).into())
}

#[inline]
fn float(value: &[u8]) -> f64 {
    match *value {
        [a, b] => f16::to_f32(u16::from_le_bytes([a, b])).into(),
        [a, b, c, d] => f32::from_le_bytes([a, b, c, d]).into(),
        _ => f64::from_bits(word(value, 0)),
    }
}

/// Ids are often whole numbers, and this is several times quicker than `write!`.
fn write_whole(mut number: u64, out: &mut Vec<u8>) {
    let (mut digits, mut start) = ([0; 20], 20);
    while number > 0 || start == digits.len() {
        start -= 1;
        (digits[start], number) = (b'0' + (number % 10) as u8, number / 10);
    }
    out.extend_from_slice(&digits[start..]);
}

/// `value` is a big-endian two's complement, of which `scale` digits follow the point.
fn write_decimal(value: &[u8], scale: usize, out: &mut Vec<u8>) {
    let Some(padding) = MAX_DECIMAL_BYTES.checked_sub(value.len()) else {
        return out.extend_from_slice(OUT_OF_RANGE);
    };
    let is_negative = value.first().is_some_and(|&byte| byte >= 0x80);
    let mut bytes = [if is_negative { 0xff } else { 0 }; MAX_DECIMAL_BYTES];
    bytes[padding..].copy_from_slice(value);
    let mut limbs: [u32; MAX_DECIMAL_BYTES / 4] =
        std::array::from_fn(|at| u32::from_be_bytes(bytes.as_chunks().0[at]));
    let mut carry = true;
    for limb in limbs.iter_mut().rev().filter(|_| is_negative) {
        (*limb, carry) = (!*limb).overflowing_add(carry.into());
    }
    // The digits come last to first.
    let (start, mut rest) = (out.len(), &mut limbs[..]);
    for digit in 0.. {
        let zeros = rest.iter().take_while(|&&limb| limb == 0).count();
        rest = &mut rest[zeros..];
        if rest.is_empty() && digit > scale {
            break;
        }
        let mut remainder = 0;
        for limb in rest.iter_mut() {
            let both = remainder << 32 | u64::from(*limb);
            (*limb, remainder) = ((both / 10) as u32, both % 10);
        }
        out.extend((digit == scale && scale > 0).then_some(b'.'));
        out.push(b'0' + remainder as u8);
    }
    out.extend(is_negative.then_some(b'-'));
    out[start..].reverse();
}
