//! The weight of each class at each score, which is all that a ranking metric needs.

use wire::{Codec, Malformed, Reader};

pub(super) const MAX_BINS: usize = 1 << 20;
/// Weights are counted in units of 2^-40.
const FRACTION_BITS: u32 = 40;
/// Leaves room in a `u128` for 2^40 rows of this weight.
const MAX_WEIGHT: f32 = (1u64 << 48) as f32;
const SIGN: u32 = 1 << 31;

/// Probabilities crowd around 0, ½ and 1. A score is binned by its distance from the anchor of its zone,
/// so that bins stay narrow at all three when low bits are dropped. Each subtraction is exact.
const ANCHORS: [f32; 4] = [0.0, 0.5, 1.0, 0.0];
const ZONE_STARTS: [f32; 3] = [0.25, 0.75, 2.0];
pub(super) const SCORE_KEY_BITS: u32 = 34;

/// Maps floats to integers of the same order.
pub(super) fn ordered(value: f32) -> u32 {
    let bits = (value + 0.0).to_bits(); // Adding 0 turns −0 into 0.
    bits ^ ((bits as i32 >> 31) as u32 | SIGN)
}

fn unordered(key: u32) -> f32 {
    f32::from_bits(key ^ ((!key as i32 >> 31) as u32 | SIGN))
}

/// The score that a bin's key stands for.
pub(super) fn score_of(key: u128) -> f64 {
    f64::from(unordered(key as u32)) + f64::from(ANCHORS[(key >> 32) as usize % 4])
}

/// A score, a class and a weight, packed so that rows sort by score.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PackedRow(u64);

impl PackedRow {
    pub fn new((score, label, weight): (f32, f32, f32)) -> Self {
        let class = if label > 0.5 { SIGN } else { 0 };
        Self(u64::from(ordered(score)) << 32 | u64::from(weight.min(MAX_WEIGHT).to_bits() & !SIGN | class))
    }

    pub fn rank(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn is_positive(self) -> bool {
        self.0 as u32 & SIGN != 0
    }

    pub fn weighs_one(self) -> bool {
        self.0 as u32 & !SIGN == 1f32.to_bits()
    }

    pub fn score_key(self) -> u64 {
        let score = unordered(self.rank());
        let zone = ZONE_STARTS.iter().filter(|&&start| score >= start).count();
        (zone as u64) << 32 | u64::from(ordered(score - ANCHORS[zone]))
    }

    pub fn bin(self, key: u128) -> Bin {
        let bits = self.0 as u32 & !SIGN;
        // The mantissa with its leading bit at the top, shifted down to its place in fixed point.
        let top = u128::from(bits << 8 | SIGN) << 96;
        let weight = top.checked_shr(254 - FRACTION_BITS - (bits >> 23)).unwrap_or(0);
        let positive = weight * u128::from(self.is_positive());
        Bin { key, negative: weight - positive, positive }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Bin {
    /// A group in the upper half, a score key in the lower.
    pub key: u128,
    negative: u128,
    positive: u128,
}

impl Bin {
    /// The bin of so many negative and positive rows of weight 1.
    pub fn of_rows(key: usize, rows: [u32; 2]) -> Self {
        let [negative, positive] = rows.map(|rows| u128::from(rows) << FRACTION_BITS);
        Self { key: key as u128, negative, positive }
    }

    /// The bin of one row, for a metric that counts rows in the place of the negatives, and sums an amount in the other.
    pub fn of_amount(key: u128, amount: f32) -> Self {
        Self { negative: 1 << FRACTION_BITS, ..PackedRow::new((0.0, 1.0, amount)).bin(key) }
    }

    /// The weights of the negative and the positive rows.
    pub fn weights(&self) -> (f64, f64) {
        // Two hardware conversions are several times quicker than one `u128 as f64`.
        let real = |units: u128| {
            let units = (units >> 64) as u64 as f64 * (1u128 << 64) as f64 + units as u64 as f64;
            units / (1u64 << FRACTION_BITS) as f64
        };
        (real(self.negative), real(self.positive))
    }
}

/// The total weight of some bins, and the area under their ROC curve.
#[derive(Default)]
pub(super) struct Area {
    pub negative: f64,
    pub positive: f64,
    ordered_pairs: f64,
}

impl Area {
    pub fn of(bins: &[Bin]) -> Self {
        let mut area = Self::default();
        for (negative, positive) in bins.iter().map(Bin::weights) {
            area.ordered_pairs += positive * (area.negative + negative / 2.0);
            area.negative += negative;
            area.positive += positive;
        }
        area
    }

    pub fn auc(&self) -> Option<f64> {
        let pairs = self.negative * self.positive;
        (pairs > 0.0).then(|| (self.ordered_pairs / pairs).min(1.0))
    }
}

/// Bins with rising keys.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Bins(pub Vec<Bin>);

impl Bins {
    /// Collects at most `most` bins whose keys never fall, adding up those with equal keys.
    pub fn collect(most: usize, bins: impl Iterator<Item = Bin>) -> Self {
        let mut out = vec![Bin::default(); most + 1];
        let mut last = 0;
        let mut open = Bin { key: u128::MAX, ..Bin::default() };
        // Whether a key repeats is a coin toss, so this masks in place of branching.
        for bin in bins {
            let is_new = bin.key != open.key || last == 0;
            let carry = u128::from(is_new).wrapping_sub(1);
            open.key = bin.key;
            open.negative = bin.negative.wrapping_add(open.negative & carry);
            open.positive = bin.positive.wrapping_add(open.positive & carry);
            last += usize::from(is_new);
            out[last - 1] = open;
        }
        out.truncate(last);
        Self(out)
    }

    /// Both lists as one, with `low_bits` cleared in every key.
    pub fn merged(mut a: &[Bin], mut b: &[Bin], low_bits: u32) -> Self {
        let most = a.len() + b.len();
        let mask = u128::MAX << low_bits;
        let masked = |bin: &Bin| Bin { key: bin.key & mask, ..*bin };
        if a.is_empty() || b.is_empty() {
            return Self::collect(most, if a.is_empty() { b } else { a }.iter().map(masked));
        }
        let in_order = std::iter::from_fn(|| {
            let from_a = match (a.first(), b.first()) {
                (Some(x), Some(y)) => x.key <= y.key,
                (x, _) => x.is_some(),
            };
            let bin = std::hint::select_unpredictable(from_a, a, b).first()?;
            (a, b) = (&a[usize::from(from_a)..], &b[usize::from(!from_a)..]);
            Some(bin)
        });
        Self::collect(most, in_order.map(masked))
    }
}

/// A count, then three varints a bin. Rotating moves the bits that are usually zero out of the way,
/// so that a bin of unweighted rows takes about three bytes.
impl Codec for Bins {
    fn put(&self, out: &mut Vec<u8>) {
        let zero_bits = self.0.iter().fold(0, |any, bin| any | bin.key).trailing_zeros() % 128;
        (self.0.len() as u32, zero_bits as u8).put(out);
        let mut previous = 0;
        for bin in &self.0 {
            put_varint((bin.key - previous).rotate_right(zero_bits), out);
            put_varint(bin.negative.rotate_right(FRACTION_BITS), out);
            put_varint(bin.positive.rotate_right(FRACTION_BITS), out);
            previous = bin.key;
        }
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (count, zero_bits): (u32, u8) = reader.take()?;
        if count as usize > MAX_BINS {
            return Err(Malformed("a metric has too many bins"));
        }
        let mut key = 0u128;
        let bins = (0..count).map(|_| {
            let gap = take_varint(reader)?.rotate_left(zero_bits.into());
            key = key.checked_add(gap).ok_or(Malformed("a metric's bins are out of order"))?;
            let negative = take_varint(reader)?.rotate_left(FRACTION_BITS);
            Ok(Bin { key, negative, positive: take_varint(reader)?.rotate_left(FRACTION_BITS) })
        });
        bins.collect::<Result<_, _>>().map(Self)
    }
}

fn put_varint(mut value: u128, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
fn take_varint(reader: &mut Reader<'_>) -> Result<u128, Malformed> {
    let mut value = 0;
    for shift in (0..19).map(|byte| 7 * byte) {
        let byte = reader.bytes(1)?[0];
        value |= u128::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Malformed("a number is too long"))
}
