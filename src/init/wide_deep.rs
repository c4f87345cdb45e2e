//! The `wide-deep` preset, which is the default: a linear term and a network, over the inputs that a trial has chosen.

use super::features::Features;
use super::hyperparameters::Hyperparameters;
use super::inputs::InputStatements;
use super::text::{list, name_list, with_digits};
use super::trial::{Counted, Findings};
use crate::net::spell;

/// The statements, and the terms whose sum is the score.
pub(super) fn layers(
    features: &Features<'_>,
    findings: &Findings<'_>,
    settings: &Hyperparameters,
) -> (String, Vec<String>) {
    let inputs = InputStatements::new(&features.used.iter().collect::<Vec<_>>(), "");
    let (ids, mut text) = (inputs.ids(), inputs.text.clone());
    let (mut terms, mut deep) = (Vec::new(), [&inputs.numbers[..], &inputs.pieces].concat());
    let limit = settings.table_limit();
    if !findings.counted.ids.is_empty() {
        text += "# How often each id was seen in training.\n";
        text += &counts(
            "counts",
            &format!("ids({}){limit}", name_list(&findings.counted.ids)),
            &findings.counted,
        );
        deep.push("counts".into());
    }
    if !findings.counted_pairs.ids.is_empty() {
        text += "# How often each of these pairs was.\n";
        text +=
            &counts("pair_counts", &(crosses(&findings.counted_pairs.ids) + &limit), &findings.counted_pairs);
        deep.push("pair_counts".into());
    }
    if !findings.pairs.is_empty() {
        text += "# Pairs of ids that say more than their two sides do.\n";
        text += &format!(
            "pairs = linear({}{limit}, optimizer={})\n\n",
            crosses(&findings.pairs),
            settings.pair_optimizer()
        );
        terms.push("pairs".into());
    }
    let mut define = |name: &str, call: String| {
        text += &format!("{name} = {call}\n");
        name.to_owned()
    };
    terms.extend(settings.linear(&inputs).map(|call| define("wide", call)));
    if !inputs.numbers.is_empty() {
        terms.push(define("slopes", format!("fc({}, size=1, init=0)", list(&inputs.numbers))));
    }
    if !ids.is_empty() {
        deep.insert(0, define("vectors", settings.embedding(&list(&ids))));
    }
    if !deep.is_empty() {
        define("hidden", settings.network(&list(&deep)));
        terms.push(define("deep", "fc(hidden, size=1, init=0.01)".into()));
    }
    (text, terms)
}

/// Brought near to a mean of 0.
fn counts<T>(name: &str, arguments: &str, counted: &Counted<T>) -> String {
    let intercept = with_digits(-0.5 * counted.mean_log_count(), 2);
    format!("{name} = slope_intercept(log_count({arguments}), slope=0.5, intercept={intercept})\n\n")
}

fn crosses(pairs: &[[&str; 2]]) -> String {
    let cross = |[a, b]: &[&str; 2]| format!("\n    cross_ids(ids({}), ids({}))", spell(a), spell(b));
    format!("[{}]", pairs.iter().map(cross).collect::<Vec<_>>().join(","))
}
