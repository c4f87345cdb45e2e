//! The layers for what a trial has found: counts of ids, and pairs of them.

use super::hyperparameters::Hyperparameters;
use super::text::{name_list, with_digits};
use super::trial::{Counted, Findings};
use crate::net::spell;

#[derive(Default)]
pub(super) struct TrialLayers {
    pub text: String,
    /// The names that are added to the score, and those that the network reads.
    pub terms: Vec<String>,
    pub features: Vec<String>,
}

impl TrialLayers {
    pub fn new(findings: &Findings<'_>, settings: &Hyperparameters) -> Self {
        let (mut layers, limit) = (Self::default(), settings.table_limit());
        let Findings { counted, counted_pairs, pairs, .. } = findings;
        if !counted.ids.is_empty() {
            layers.text += "# How often each id was seen in training.\n";
            layers.add_counts("counts", &format!("ids({}){limit}", name_list(&counted.ids)), counted);
        }
        if !counted_pairs.ids.is_empty() {
            layers.text += "# How often each of these pairs was.\n";
            layers.add_counts("pair_counts", &(crosses(&counted_pairs.ids) + &limit), counted_pairs);
        }
        if !pairs.is_empty() {
            let (pairs, optimizer) = (crosses(pairs), settings.pair_optimizer());
            layers.text += "# Pairs of ids that say more than their two sides do.\n";
            layers.text += &format!("pairs = linear({pairs}{limit}, optimizer={optimizer})\n\n");
            layers.terms.push("pairs".into());
        }
        layers
    }

    /// Brought near to a mean of 0.
    fn add_counts<T>(&mut self, name: &str, arguments: &str, counted: &Counted<T>) {
        let intercept = with_digits(-0.5 * counted.mean_log_count(), 2);
        self.text += &format!(
            "{name} = slope_intercept(log_count({arguments}), slope=0.5, intercept={intercept})\n\n"
        );
        self.features.push(name.into());
    }
}

fn crosses(pairs: &[[&str; 2]]) -> String {
    let cross = |[a, b]: &[&str; 2]| format!("\n    cross_ids(ids({}), ids({}))", spell(a), spell(b));
    format!("[{}]", pairs.iter().map(cross).collect::<Vec<_>>().join(","))
}
