//! Prints an `f32` exactly as `{}` does, several times faster over the range that scores have.

use std::io::Write;

/// Appends the fewest digits that read back as `value`, with no exponent.
pub(super) fn print(value: f32, out: &mut Vec<u8>) {
    let Some((mut digits, mut places)) = shortest(value) else {
        let _ = write!(out, "{value}");
        return;
    };
    let mut text = [b'0'; 24];
    let mut start = text.len();
    let mut put = |byte: u8| {
        start -= 1;
        text[start] = byte;
    };
    loop {
        put(b'0' + (digits % 10) as u8);
        (digits, places) = (digits / 10, places - 1);
        if places == 0 {
            put(b'.');
        } else if places < 0 && digits == 0 {
            break;
        }
    }
    if value < 0.0 {
        put(b'-');
    }
    out.extend_from_slice(&text[start..]);
}

/// The digits, and how many of them follow the point. Only for magnitudes from 2⁻³⁴ up to 2²³.
fn shortest(value: f32) -> Option<(u64, i32)> {
    let (exponent, fraction) = (value.to_bits() >> 23 & 0xff, value.to_bits() & 0x7f_ffff);
    // The magnitude is `quarters` / 2^`shift`, and its neighbours lie four quarters away.
    let shift = 152u32.checked_sub(exponent).filter(|shift| (3..=59).contains(shift))?;
    let quarters = u64::from(fraction | 1 << 23) << 2;
    // Enough places that ten or more numbers read back as the value; 77/256 is just under log₁₀ 2.
    let mut places = (shift * 77 / 256 + 2) as i32;
    let scale = u128::from(10u64.pow(places as u32));
    let scaled = |quarters: u64| ((u128::from(quarters) * scale) >> shift) as u64;
    // Below a power of two, floats are twice as dense.
    let below = if fraction == 0 { 1 } else { 2 };
    let (mut low, mut middle, mut high) = (scaled(quarters - below), scaled(quarters), scaled(quarters + 2));
    let mut rounds_up = false;
    while places > 0 && high / 10 > low / 10 {
        rounds_up = middle % 10 >= 5;
        (low, middle, high, places) = (low / 10, middle / 10, high / 10, places - 1);
    }
    Some((middle + u64::from(rounds_up || middle == low), places))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agrees_with_std(all_bits: impl Iterator<Item = u32>) {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for value in all_bits.map(f32::from_bits) {
            ours.clear();
            theirs.clear();
            print(value, &mut ours);
            write!(theirs, "{value}").unwrap();
            assert!(ours == theirs, "{value} was printed as {}", ours.escape_ascii());
        }
    }

    #[test]
    fn numbers_print_as_std_prints_them() {
        agrees_with_std((0..=u32::MAX).step_by(9973));
        let short_fractions = (0..1 << 15).map(|high: u32| high << 17);
        agrees_with_std(short_fractions.flat_map(|bits| [bits.wrapping_sub(1), bits, bits + 1]));
        agrees_with_std((0..20_000).map(|thousandths| (thousandths as f32 / 1000.0).to_bits()));
    }

    #[test]
    #[ignore = "takes a minute"]
    fn every_number_in_the_fast_range_prints_as_std_prints_it() {
        agrees_with_std(2f32.powi(-35).to_bits()..2f32.powi(24).to_bits());
    }
}
