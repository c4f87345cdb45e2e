//! Sizes, rates, regularisation and passes, from how much data there is.

use super::Preset;
use super::features::Features;
use super::statistics::with_digits;
use super::target::Target;
use crate::data::Profile;

pub(super) struct Settings {
    pub dim: usize,
    pub embedding_init: f64,
    pub hidden: Vec<usize>,
    pub dropout: f64,
    rows: u64,
}

impl Settings {
    pub fn choose(_preset: Preset, profile: &Profile, _target: &Target, _features: &Features<'_>) -> Self {
        Self {
            dim: 8,
            embedding_init: 0.01,
            hidden: vec![64, 32],
            dropout: 0.1,
            rows: profile.total_rows.unwrap_or(0),
        }
    }
    pub fn linear_optimizer(&self) -> String {
        format!("adagrad(lr={})", with_digits(0.01, 2))
    }
    pub fn embedding_optimizer(&self) -> String {
        "adagrad(lr=0.02)".into()
    }
    pub fn dense_optimizer(&self) -> String {
        "adam(lr=0.001)".into()
    }
    pub fn statement(&self) -> String {
        format!("defaults(batch_size=256, passes=100, shuffle_buffer={}, holdout=0.1)\n", self.rows)
    }
}
