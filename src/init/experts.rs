//! The `mmoe` preset: a score for each of several labels, from experts that all of them share.

use super::features::Features;
use super::hyperparameters::Hyperparameters;
use super::inputs::InputStatements;
use super::label::{LabelColumn, LabelType};
use super::preset::{importance, skipped};
use super::text::{list, short, with_digits};
use crate::error::{Error, Result};
use crate::math::scalar;
use crate::net::spell;

/// Each task has two metrics, of which a net may have 64.
const MAX_TASKS: usize = 32;
const MAX_EXPERTS: usize = 8;

/// All of the net from its labels to its `defaults`.
pub(super) fn write(
    tasks: &[LabelColumn],
    features: &Features<'_>,
    settings: &Hyperparameters,
) -> Result<String> {
    if tasks.len() > MAX_TASKS {
        return Err(Error::input(format!("--label names {} columns, and may name {MAX_TASKS}", tasks.len())));
    }
    // Every other name that this net defines lacks these endings, so no column's name can clash with one.
    let name = |task: &LabelColumn, part: &str| spell(&format!("{}_{part}", task.column));
    let mut text = String::new();
    for task in tasks {
        let skips = if task.has_gaps { ", missing=skip" } else { "" };
        text += &task.named_statement(&name(task, "label"), skips);
    }
    let inputs = InputStatements::new(&features.used.iter().collect::<Vec<_>>(), "");
    let (ids, mut parts) = (inputs.ids(), inputs.numbers.clone());
    text += &format!("\n{}{}", skipped(features), inputs.text);
    if !ids.is_empty() {
        text += &format!("vectors = {}\n", settings.embedding(&list(&ids)));
        parts.insert(0, "vectors".into());
    }
    text += &format!("shared = concat({})\n\n", parts.join(", "));
    let experts: Vec<_> =
        (1..=(tasks.len() + 1).clamp(3, MAX_EXPERTS)).map(|it| format!("expert_{it}")).collect();
    for expert in &experts {
        text += &format!("{expert} = {}\n", settings.network("shared"));
    }
    let (importance, weight) = importance(features);
    text += &importance;
    let (mut factors, mut metrics) = (Vec::new(), String::new());
    for task in tasks {
        let [label, gate, tower, sum, score, loss] =
            ["label", "gate", "tower", "sum", "score", "loss"].map(|part| name(task, part));
        text += &format!("\n{gate} = fc(shared, size={}, act=softmax)\n", experts.len());
        text += &format!(
            "{tower} = fc(mix({gate}, {}), size={}, act=relu)\n",
            list(&experts),
            settings.hidden[1]
        );
        text += &format!("{sum} = {}\n", settings.head(&tower, &inputs));
        let (mean, std) = (task.moments.mean, task.moments.std);
        let metric = if let LabelType::Classes { .. } = task.kind {
            let rate = mean.clamp(1e-4, 1.0 - 1e-4);
            let odds = with_digits(scalar::ln(rate / (1.0 - rate)), 3);
            text += &format!("{score} = sigmoid(slope_intercept({sum}, intercept={odds}))\n");
            text += &format!("{loss} = log_loss({score}, {label}{weight})\n");
            "auc"
        } else {
            let (slope, intercept) = (short(std), with_digits(mean, 7));
            text += &format!("{score} = slope_intercept({sum}, slope={slope}, intercept={intercept})\n");
            text += &format!("{loss} = square_error({score}, {label}{weight})\n");
            "rmse"
        };
        factors.push(short(1.0 / task.loss_scale()));
        metrics += &format!(
            "metric({}={metric}({score}, {label}{weight}), {loss}=mean({loss}))\n",
            name(task, metric)
        );
    }
    let all = |part: &str| tasks.iter().map(|task| name(task, part)).collect::<Vec<_>>().join(", ");
    let (optimizer, factors) = (settings.dense_optimizer(), factors.join(", "));
    text += &format!("\noutput({})\n", all("score"));
    text += &format!("minimize([{}], {optimizer}, weights=[{factors}])\n{metrics}", all("loss"));
    Ok(text + &settings.statement())
}
