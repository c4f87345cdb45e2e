//! The layers, loss and defaults of each preset.

use std::collections::BTreeMap;

use super::din;
use super::features::Features;
use super::hyperparameters::Hyperparameters;
use super::inputs::InputStatements;
use super::label::{LabelColumn, LabelType};
use super::request::Preset;
use super::text::{list, short, with_digits, wrapped};
use super::towers;
use super::trial::Findings;
use super::trial_layers::TrialLayers;
use crate::error::{Error, Result};
use crate::math::scalar;
use crate::net::spell;

impl Preset {
    /// All of the net that follows the label.
    pub(super) fn write(
        self,
        target: &LabelColumn,
        features: &Features<'_>,
        findings: &Findings<'_>,
        settings: &Hyperparameters,
    ) -> Result<String> {
        let (layers, terms) = match self {
            Self::Din => din::layers(features, settings)?,
            Self::TwoTower => two_towers(features, settings)?,
            _ => self.one_tower(features, TrialLayers::new(findings, settings), settings)?,
        };
        Ok(skipped(features)
            + &layers
            + &objective(&terms, target, features, settings)
            + &settings.statement())
    }

    /// The statements, and the terms whose sum is the score.
    fn one_tower(
        self,
        features: &Features<'_>,
        found: TrialLayers,
        settings: &Hyperparameters,
    ) -> Result<(String, Vec<String>)> {
        let inputs = &InputStatements::new(&features.used.iter().collect::<Vec<_>>(), "");
        let (ids, numbers) = (inputs.ids(), &inputs.numbers);
        let (mut text, mut terms) = (inputs.text.clone() + &found.text, found.terms);
        let mut define = |name: &str, call: String| {
            text += &format!("{name} = {call}\n");
            name.to_owned()
        };
        if settings.has_linear_term {
            terms.extend(settings.linear(inputs).map(|call| define("wide", call)));
            if !numbers.is_empty() {
                terms.push(define("slopes", format!("fc({}, size=1, init=0)", list(numbers))));
            }
        }
        let mut features = [&numbers[..], &inputs.pieces, &found.features].concat();
        if self != Self::Lr && !ids.is_empty() {
            features.insert(0, define("vectors", settings.embedding(&list(&ids))));
        }
        match self {
            Self::Fm | Self::DeepFm if !ids.is_empty() => terms.push(define("pairs", "fm(vectors)".into())),
            Self::Dlrm if !ids.is_empty() => {
                let sizes = [settings.hidden[1], settings.dim];
                let bottom = (!numbers.is_empty())
                    .then(|| define("bottom", format!("mlp({}, sizes={sizes:?})", list(numbers))));
                let vectors: Vec<_> = bottom.iter().map(String::as_str).chain(["vectors"]).collect();
                let pairs = define("pairs", format!("interact({})", vectors.join(", ")));
                features = bottom.into_iter().chain([pairs]).collect();
            }
            Self::Fm | Self::Dlrm => {
                let problem = "needs ids, and every column is a vector of numbers; use dnn";
                return Err(Error::input(format!("the {} preset {problem}", self.name())));
            }
            _ => {}
        }
        if !matches!(self, Self::Lr | Self::Fm) {
            let features = list(&features);
            let mut top = vec![define("hidden", settings.network(&features))];
            top.extend(
                (self == Self::Dcn).then(|| define("crossed", format!("cross_net({features}, layers=2)"))),
            );
            let init = if self == Self::Dnn { "" } else { ", init=0.01" };
            terms.push(define("deep", format!("fc({}, size=1{init})", list(&top))));
        }
        Ok((text, terms))
    }
}

fn two_towers(features: &Features<'_>, settings: &Hyperparameters) -> Result<(String, Vec<String>)> {
    let towers =
        towers::divide(&features.used.iter().collect::<Vec<_>>(), None).filter(|it| !it.query.is_empty());
    let towers = towers.ok_or_else(|| {
        Error::input("the two-tower preset needs two columns besides the label, one for each tower")
    })?;
    let mut text =
        "# Which column belongs to which tower is a guess, from names and from what varies together.\n\n"
            .to_owned();
    for (side, (name, prefix)) in
        [towers.query, towers.item].iter().zip([("query", "query_"), ("item", "item_")])
    {
        let (inputs, size) = (InputStatements::new(side, prefix), settings.dim);
        let (optimizer, init) = (settings.embedding_optimizer(), short(settings.embedding_init));
        let sum = |ids: &[String], pool| {
            (!ids.is_empty()).then(|| {
                format!("linear({}, size={size}{pool}, init={init}, optimizer={optimizer})", list(ids))
            })
        };
        let numbers = (!inputs.numbers.is_empty())
            .then(|| format!("fc({}, size={size}, init={init})", list(&inputs.numbers)));
        let parts = [sum(&inputs.singles, ""), sum(&inputs.bags, ", pool=mean"), numbers];
        let vector = match &parts.into_iter().flatten().collect::<Vec<_>>()[..] {
            [part] => part.clone(),
            parts => format!("add(\n    {})", parts.join(",\n    ")),
        };
        text += &format!("{}{name}_vector = normalize({vector})\n\n", inputs.text);
    }
    text += "# A cosine lies between -1 and 1, which is too narrow for a score until it is scaled.\n";
    text += "similarity = cos_sim(query_vector, item_vector, scale=3)\n";
    Ok((text, vec!["similarity".into()]))
}

fn objective(
    terms: &[String],
    target: &LabelColumn,
    features: &Features<'_>,
    settings: &Hyperparameters,
) -> String {
    let sum = if let [term] = terms { term.clone() } else { format!("add({})", terms.join(", ")) };
    let (mean, std, optimizer) = (target.moments.mean, target.moments.std, settings.dense_optimizer());
    let (mut text, weight) = importance(features);
    let (loss, metrics) = match target.kind {
        LabelType::Classes { .. } => {
            let rate = mean.clamp(1e-4, 1.0 - 1e-4);
            let odds = with_digits(scalar::ln(rate / (1.0 - rate)), 3);
            text += "\n# The intercept makes the first scores equal the share of positives.\n";
            text += &format!("score = sigmoid(slope_intercept({sum}, intercept={odds}))\n");
            let gauc = features.group.map(|column| format!(", gauc(score, y, ids({}))", spell(column)));
            let metrics = format!("metric(auc(score, y{weight}){})\n", gauc.unwrap_or_default());
            (format!("log_loss(score, y{weight})"), metrics)
        }
        LabelType::Matches => unreachable!("a log of matches has a net of its own"),
        LabelType::Quantity => {
            text += "\n# The layers predict the label in standard deviations from its mean.\n";
            let (slope, intercept) = (short(std), with_digits(mean, 7));
            text += &format!("score = slope_intercept({sum}, slope={slope}, intercept={intercept})\n");
            (format!("square_error(score, y{weight})"), format!("metric(rmse(score, y{weight}))\n"))
        }
    };
    text + &format!("\noutput(score)\nminimize({loss}, {optimizer})\n{metrics}")
}

/// The statement that reads the rows' weights, and the argument that uses them. Both are empty without weights.
pub(super) fn importance(features: &Features<'_>) -> (String, &'static str) {
    let read = |column| (format!("importance = numbers({})\n", spell(column)), ", weight=importance");
    features.weight.map(read).unwrap_or_default()
}

pub(super) fn skipped(features: &Features<'_>) -> String {
    let mut by_reason: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    features.skipped.iter().for_each(|(name, reason)| by_reason.entry(reason).or_default().push(spell(name)));
    let line = |(reason, names)| format!("# Left out ({reason}): {}\n", wrapped(names, "#   "));
    let lines: String = by_reason.into_iter().map(line).collect();
    if lines.is_empty() { lines } else { lines + "\n" }
}
