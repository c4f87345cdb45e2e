//! Every choice of a simulation, drawn from its seed.

use std::time::Duration;

use crate::math::random;

pub struct Rng {
    seed: u64,
    draws: u64,
}

impl Rng {
    pub fn new(seed: u64) -> Self {
        Self { seed: random::bits(0, seed), draws: 0 }
    }

    /// An independent generator, so that one part's number of draws does not change what another draws.
    pub fn fork(&mut self) -> Self {
        Self::new(self.below(usize::MAX) as u64)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.draws += 1;
        random::below(self.seed, self.draws, bound as u64) as usize
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    pub fn up_to(&mut self, longest: Duration) -> Duration {
        Duration::from_micros(self.below(longest.as_micros() as usize + 1) as u64)
    }
}
