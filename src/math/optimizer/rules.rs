//! The update rules. They use no fused multiply-add, so even the portable kernel gives the same bits.
//!
//! A new one needs a variant of `Rule` and a `Formula`, and the compiler then names the matches to extend.
//! Its call is in ops/optimizers.rs.

use wire::{Codec, Malformed, Reader};

use super::schedule::Schedule;
use crate::math::lanes::{LANES, LaneJob, Lanes};

wire::choice! {
    /// How a gradient changes a weight. All state starts as zeros.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(crate) enum Rule {
        0 => Sgd,
        /// State: the sum of squared gradients.
        1 => AdaGrad { epsilon: f32 },
        /// State: the first moment, then the second.
        2 => Adam { beta1: f32, beta2: f32, epsilon: f32 },
        /// FTRL-proximal, with `lr` as its α. State: z, then the sum of squared gradients.
        3 => Ftrl { beta: f32, l1: f32 },
        /// State: for a whole row of a table, the sum of the mean squared gradients. A lone weight is a row.
        4 => AdaGradPerRow { epsilon: f32 },
        /// No optimizer: the "gradient" is how often a table row's id occurs in a row of the step, and the weight
        /// becomes its mean over all steps. Each update forgets the share `lr` of the past.
        /// State: the steps that the mean spans, and the clock at the last update.
        8 => Frequency,
        /// No optimizer: the "gradient" is how often a table row's id occurs in the step, and the weight is their sum.
        9 => Count,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Optimizer {
    pub rule: Rule,
    pub lr: f32,
    /// Adds `l2 × weight` to the clipped gradient. FTRL takes it as its λ₂ instead.
    pub l2: f32,
    /// Bounds each element of the mean gradient.
    pub clip: Option<f32>,
    pub schedule: Schedule,
}

/// No rule has this tag. A schedule follows it, so an optimizer that has none keeps the bytes of version 0.1.0.
const SCHEDULE_MARK: u8 = u8::MAX;

impl Codec for Optimizer {
    fn put(&self, out: &mut Vec<u8>) {
        if self.schedule != Schedule::NONE {
            (SCHEDULE_MARK, self.schedule).put(out);
        }
        ((self.rule, self.lr), (self.l2, self.clip)).put(out);
    }

    fn take(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let schedule = if reader.take_mark(SCHEDULE_MARK) { reader.take()? } else { Schedule::NONE };
        let ((rule, lr), (l2, clip)) = reader.take()?;
        Ok(Self { rule, lr, l2, clip, schedule })
    }
}

impl Optimizer {
    /// For weights that do not learn. It has no state.
    pub(crate) const FROZEN: Self = Self::plain(Rule::Sgd, 0.0);

    /// With no penalty and no bound.
    pub(crate) const fn plain(rule: Rule, lr: f32) -> Self {
        Self { rule, lr, l2: 0.0, clip: None, schedule: Schedule::NONE }
    }

    pub(crate) fn is_frozen(&self) -> bool {
        *self == Self::FROZEN
    }

    /// The name that files give its state.
    pub(crate) fn name(&self) -> &'static str {
        match self.rule {
            Rule::Sgd => "sgd",
            Rule::AdaGrad { .. } => "adagrad",
            Rule::AdaGradPerRow { .. } => "adagrad_per_row",
            Rule::Adam { .. } => "adam",
            Rule::Ftrl { .. } => "ftrl",
            Rule::Frequency => "frequency",
            Rule::Count => "count",
        }
    }

    /// How many floats of state each weight has.
    pub(crate) fn slots(&self) -> usize {
        match self.rule {
            Rule::Sgd | Rule::Count => 0,
            Rule::AdaGrad { .. } | Rule::AdaGradPerRow { .. } => 1,
            Rule::Adam { .. } | Rule::Ftrl { .. } | Rule::Frequency => 2,
        }
    }

    /// Prepares update number `step`, counted from 1. Gradients are multiplied by `scale`, which is 1/rows.
    pub(crate) fn prepare(&self, step: u64, scale: f32) -> Update {
        let share = self.schedule.share(step.max(1));
        let lr = f64::from(self.lr) * share;
        let (rate, root_correction) = match self.rule {
            Rule::Adam { beta1, beta2, .. } => {
                let correction = |beta: f32| 1.0 - power(beta.into(), step.max(1));
                ((lr / correction(beta1)) as f32, (1.0 / correction(beta2).sqrt()) as f32)
            }
            Rule::Ftrl { .. } => (1.0 / self.lr, 1.0),
            Rule::Sgd | Rule::AdaGrad { .. } | Rule::AdaGradPerRow { .. } => (lr as f32, 1.0),
            Rule::Count => (-1.0, 1.0),
            Rule::Frequency => ((step % CLOCK_STEPS + 1) as f32, 1.0),
        };
        let shrink = (lr * f64::from(self.schedule.weight_decay)) as f32;
        let scale = if self.rule == Rule::Count { 1.0 } else { scale };
        Update { optimizer: *self, scale, rate, root_correction, share: share as f32, shrink }
    }
}

/// By repeated squaring, since `powi` may round differently on another platform.
fn power(mut base: f64, mut exponent: u64) -> f64 {
    let mut product = 1.0;
    while exponent > 0 {
        if exponent & 1 == 1 {
            product *= base;
        }
        base *= base;
        exponent >>= 1;
    }
    product
}

/// One step of an optimizer. A weight whose gradient or result is not finite stays as it was, with its
/// state, and the call returns `false`.
#[derive(Clone, Copy)]
pub(crate) struct Update {
    pub(super) optimizer: Optimizer,
    pub(super) scale: f32,
    /// The learning rate: Adam's with its first bias correction, and FTRL's inverted. For a frequency, the clock.
    /// A count adds its gradient, as SGD does at a rate of -1.
    pub(super) rate: f32,
    /// Adam's second bias correction, as a factor on the root of the moment.
    root_correction: f32,
    /// What the schedule leaves of `lr`. Only FTRL's `rate` lacks it.
    share: f32,
    /// The share of each weight that weight decay takes.
    pub(super) shrink: f32,
}

/// 2⁻¹⁰⁰. A smaller moment becomes zero before it can decay into the subnormal numbers, which are slow.
const NEGLIGIBLE: f32 = f32::from_bits((127 - 100) << 23);

pub(super) struct UpdateWeights<'a> {
    pub update: &'a Update,
    pub weights: &'a mut [f32],
    pub state: [&'a mut [f32]; 2],
    pub gradients: &'a [f32],
}

impl LaneJob for UpdateWeights<'_> {
    /// Whether everything was finite.
    type Output = bool;

    #[inline(always)]
    fn run<L: Lanes>(self) -> bool {
        match self.update.optimizer.rule {
            Rule::Sgd | Rule::Count => self.update_all::<L, 0>(Sgd),
            Rule::AdaGrad { epsilon } | Rule::AdaGradPerRow { epsilon } => {
                self.update_all::<L, 1>(AdaGrad { epsilon })
            }
            Rule::Adam { beta1, beta2, epsilon } => self.update_all::<L, 2>(Adam { beta1, beta2, epsilon }),
            Rule::Ftrl { beta, l1 } => self.update_all::<L, 2>(Ftrl { beta, l1 }),
            Rule::Frequency => self.update_all::<L, 2>(Frequency),
        }
    }
}

impl UpdateWeights<'_> {
    #[inline(always)]
    fn update_all<L: Lanes, const SLOTS: usize>(self, formula: impl Formula) -> bool {
        let Self { update: &update, weights, state: [first, second], gradients } = self;
        let len = gradients.len();
        let parts = [weights, first, second];
        assert!(parts[..1 + SLOTS].iter().all(|part| part.len() == len));
        let (parts, whole) = (parts.map(<[f32]>::as_mut_ptr), len - len % LANES);
        let mut finite = true;
        // SAFETY: the gradients and the parts in use all hold `len` floats.
        unsafe {
            for start in (0..whole).step_by(LANES) {
                finite &=
                    update_vector::<L, SLOTS>(&formula, &update, parts, gradients.as_ptr(), start, LANES);
            }
            if whole < len {
                finite &= update_vector::<L, SLOTS>(
                    &formula,
                    &update,
                    parts,
                    gradients.as_ptr(),
                    whole,
                    len - whole,
                );
            }
        }
        finite
    }
}

/// Updates one vector, and tells whether all of it was finite.
///
/// # Safety
/// The gradients, the weights and `SLOTS` parts of state hold `count` floats from `start` on.
#[inline(always)]
unsafe fn update_vector<L: Lanes, const SLOTS: usize>(
    formula: &impl Formula,
    update: &Update,
    parts: [*mut f32; 3],
    gradients: *const f32,
    start: usize,
    count: usize,
) -> bool {
    let mut old = [L::zero(); 3];
    for (old, part) in old.iter_mut().zip(&parts).take(1 + SLOTS) {
        // SAFETY: the caller's promise.
        *old = unsafe { L::read_up_to(part.wrapping_add(start), count) };
    }
    // SAFETY: the caller's promise.
    let gradient = unsafe { L::read_up_to(gradients.wrapping_add(start), count) }.mul(L::splat(update.scale));
    let clipped = match update.optimizer.clip {
        Some(clip) => gradient.clamp(L::splat(-clip), L::splat(clip)),
        None => gradient,
    };
    let mut new = formula.next(update, old, clipped);
    if update.shrink != 0.0 {
        new = formula.shrunk(update, new, L::splat(update.shrink).mul(old[0]));
    }
    // x - x is zero for a finite x, and NaN for any other. The weight is ready last.
    let mut fault = gradient.sub(gradient);
    for value in new[..1 + SLOTS].iter().rev() {
        fault = fault.add(value.sub(*value));
    }
    let finite = !fault.any_nan();
    for (new, part) in new.iter_mut().zip(&parts).take(1 + SLOTS) {
        // SAFETY: the caller's promise.
        unsafe {
            if !finite {
                std::hint::cold_path();
                *new = fault.if_less(L::splat(1.0), *new, L::read_up_to(part.wrapping_add(start), count));
            }
            new.write_up_to(part.wrapping_add(start), count);
        }
    }
    finite
}

trait Formula {
    /// From the weight and its state to their next values. All zeros must give finite ones: spare lanes are so.
    fn next<L: Lanes>(&self, update: &Update, old: [L; 3], gradient: L) -> [L; 3];

    /// Takes `amount` off the weight, for good.
    #[inline(always)]
    fn shrunk<L: Lanes>(&self, _: &Update, [weight, first, second]: [L; 3], amount: L) -> [L; 3] {
        [weight.sub(amount), first, second]
    }
}

#[inline(always)]
fn with_l2<L: Lanes>(update: &Update, weight: L, gradient: L) -> L {
    gradient.add(L::splat(update.optimizer.l2).mul(weight))
}

#[inline(always)]
fn flushed<L: Lanes>(moment: L) -> L {
    moment.abs().if_less(L::splat(NEGLIGIBLE), L::zero(), moment)
}

/// An epsilon of zero would make 0/0 of a weight that has had no gradient.
#[inline(always)]
fn positive<L: Lanes>(epsilon: f32) -> L {
    L::splat(epsilon.max(f32::MIN_POSITIVE))
}

struct Sgd;

impl Formula for Sgd {
    #[inline(always)]
    fn next<L: Lanes>(&self, update: &Update, [weight, first, second]: [L; 3], gradient: L) -> [L; 3] {
        [weight.sub(L::splat(update.rate).mul(with_l2(update, weight, gradient))), first, second]
    }
}

struct AdaGrad {
    epsilon: f32,
}

impl Formula for AdaGrad {
    #[inline(always)]
    fn next<L: Lanes>(&self, update: &Update, [weight, squares, unused]: [L; 3], gradient: L) -> [L; 3] {
        let gradient = with_l2(update, weight, gradient);
        let squares = squares.add(gradient.mul(gradient));
        let change = L::splat(update.rate).mul(gradient).div(squares.sqrt().add(positive(self.epsilon)));
        [weight.sub(change), squares, unused]
    }
}

struct Adam {
    beta1: f32,
    beta2: f32,
    epsilon: f32,
}

impl Formula for Adam {
    #[inline(always)]
    fn next<L: Lanes>(&self, update: &Update, [weight, mean, square]: [L; 3], gradient: L) -> [L; 3] {
        let gradient = with_l2(update, weight, gradient);
        let mean = L::splat(self.beta1).mul(mean).add(L::splat(1.0 - self.beta1).mul(gradient));
        let square =
            L::splat(self.beta2).mul(square).add(L::splat(1.0 - self.beta2).mul(gradient.mul(gradient)));
        let root = square.sqrt().mul(L::splat(update.root_correction)).add(positive(self.epsilon));
        [weight.sub(L::splat(update.rate).mul(mean).div(root)), flushed(mean), flushed(square)]
    }
}

/// A frequency's clock counts steps from 1 to this, which an f32 holds exactly, and then starts again.
const CLOCK_STEPS: u64 = 1 << 23;

/// A row is updated only in the steps that have its id, so the mean also takes in the steps since the last one.
/// The first update only sets the clock: an id that is new to a stream is not rare for having come late.
struct Frequency;

impl Formula for Frequency {
    #[inline(always)]
    fn next<L: Lanes>(&self, update: &Update, [mean, span, last]: [L; 3], share: L) -> [L; 3] {
        let (now, half) = (L::splat(update.rate), L::splat(0.5));
        let elapsed = now.sub(last);
        let elapsed = elapsed.if_less(half, elapsed.add(L::splat(CLOCK_STEPS as f32)), elapsed);
        let span = span.mul(L::splat(1.0 - update.optimizer.lr)).add(elapsed);
        let next = mean.add(share.sub(mean.mul(elapsed)).div(span));
        [last.if_less(half, mean, next), last.if_less(half, L::zero(), span), now]
    }
}

/// Algorithm 1 of McMahan et al., "Ad Click Prediction: a View from the Trenches".
struct Ftrl {
    beta: f32,
    l1: f32,
}

impl Formula for Ftrl {
    #[inline(always)]
    fn next<L: Lanes>(&self, update: &Update, [weight, z, old_squares]: [L; 3], gradient: L) -> [L; 3] {
        let (inverse_lr, l1) = (L::splat(update.rate), L::splat(self.l1));
        let squares = old_squares.add(gradient.mul(gradient));
        let root = squares.sqrt();
        let sigma = root.sub(old_squares.sqrt()).mul(inverse_lr);
        // A lower α would shrink the weights that z stands for, so a schedule shortens the step alone.
        let z = z.add(gradient.mul(L::splat(update.share)).sub(sigma.mul(weight)));
        let shrunk = l1.xor(z.sign_bit()).sub(z).div(self.curvature(update, root));
        [l1.if_less(z.abs(), shrunk, L::zero()), z, squares]
    }

    /// The next weight comes from z.
    #[inline(always)]
    fn shrunk<L: Lanes>(&self, update: &Update, [weight, z, squares]: [L; 3], amount: L) -> [L; 3] {
        let amount = L::zero().if_less(weight.abs(), amount, L::zero());
        [weight.sub(amount), z.add(amount.mul(self.curvature(update, squares.sqrt()))), squares]
    }
}

impl Ftrl {
    #[inline(always)]
    fn curvature<L: Lanes>(&self, update: &Update, root: L) -> L {
        root.add(positive(self.beta)).mul(L::splat(update.rate)).add(L::splat(update.optimizer.l2))
    }
}
