//! The `two-tower` preset for a log of matches, in which the other items of a batch serve as negatives.

use super::column_type::ColumnType;
use super::features::{Feature, Features};
use super::histories::{self, History};
use super::hyperparameters::Hyperparameters;
use super::inputs::InputStatements;
use super::preset::{importance, skipped};
use super::text::{in_quotes, list, with_digits};
use super::towers::{self, Towers, determines};
use crate::data::{Column, Profile};
use crate::error::{Error, Result};
use crate::math::scalar;
use crate::net::spell;

const TABLE: &str = "init=0.1, optimizer=by_row";
/// A history's share of its tower at the start. The rows' lengths then change it.
const HISTORY_WEIGHT: f64 = 0.5;

/// All of the net that follows the label.
pub(super) fn write(
    profile: &Profile,
    features: &Features<'_>,
    settings: &Hyperparameters,
) -> Result<String> {
    let (towers, histories) = divide(&features.used).ok_or_else(|| {
        Error::input("the two-tower preset needs two columns besides any label, one for each tower")
    })?;
    let (dim, key) = (settings.dim, spell(&towers.item_key.name));
    let mut text = skipped(features);
    text += "# Which column belongs to which tower is a guess, from names and from what varies together.\n";
    text += &format!("item_key = ids({key})\nby_row = adam(lr=0.01)\n\n");

    let (inputs, mut parts) = side(&towers.item, Some(towers.item_key), "item_", dim);
    if is_id(towers.item_key, &towers.item) || !histories.is_empty() {
        text += &format!("item_row = embedding(item_key, dim={dim}, table=items, {TABLE})\n");
        parts.insert(0, "item_row".into());
    }
    text += &format!("{inputs}item_vector = normalize({})\n\n", sum(&parts));

    let (inputs, mut parts) = side(&towers.query, towers.query_key, "query_", dim);
    if let Some(user) = towers.query_key.filter(|user| is_id(user, &towers.query)) {
        text += &format!(
            "query_row = embedding(ids({}), dim={dim}, table=queries, {TABLE})\n",
            spell(&user.name)
        );
        parts.insert(0, "query_row".into());
    }
    for (number, History { list, split, .. }) in (1..).zip(&histories) {
        let (column, split) =
            (spell(&list.column.name), split.map(|mark| format!(", split={}", in_quotes(mark))));
        let name = if number == 1 { "history".into() } else { format!("history_{number}") };
        text += &format!("# {column} lists ids of {key}, so it takes the mean of their rows.\n");
        let ids = format!("ids({column}{}, space={key})", split.unwrap_or_default());
        text += &format!("{name} = embedding({ids}, dim={dim}, pool=mean, table=items)\n");
        parts.push(format!("slope_intercept({name}, slope={HISTORY_WEIGHT})"));
    }
    text += &format!("{inputs}query_vector = normalize({})\n\n", sum(&parts));

    let (importance, weight) = importance(features);
    let scale = with_digits(scale(towers.item_key, profile), 2);
    Ok(format!(
        "{text}{importance}# The other items of a batch serve as negatives. A lower scale fits less closely.\n\
         choice = in_batch_softmax(query_vector, item_vector, scale={scale}, item=item_key{weight})\n\
         score = dot(query_vector, item_vector)\n\n\
         output(score)\n\
         minimize(choice, adam(lr=0.001))\n\
         metric(recall(query_vector, item_vector, item_key, k=20{weight}))\n{}",
        settings.statement()
    ))
}

/// The towers without the histories, which are the lists of ids of the item's key.
fn divide<'a, 'b>(features: &'a [Feature<'b>]) -> Option<(Towers<'a, 'b>, Vec<History<'a, 'b>>)> {
    let mut histories = histories::find(features);
    histories.retain(|it| !determines(it.candidate.column, it.list.column));
    let listed = histories.iter().map(|it| it.candidate.column).max_by_key(|column| column.texts.len());
    let without = |histories: &[History<'a, 'b>]| {
        let is_other = |feature: &&Feature<'_>| !histories.iter().any(|it| std::ptr::eq(it.list, *feature));
        towers::divide(&features.iter().filter(is_other).collect::<Vec<_>>(), listed)
    };
    let item_key = without(&histories)?.item_key;
    histories.retain(|it| std::ptr::eq(it.candidate.column, item_key));
    let towers = without(&histories)?;
    (!towers.query.is_empty() || !histories.is_empty()).then_some((towers, histories))
}

fn is_id(column: &Column, features: &[&Feature<'_>]) -> bool {
    features.iter().any(|it| std::ptr::eq(it.column, column) && matches!(it.kind, ColumnType::Id))
}

/// The statements that read a tower's features, but for a key that is an id, and the layers that they add to it.
fn side(
    features: &[&Feature<'_>],
    key: Option<&Column>,
    prefix: &'static str,
    dim: usize,
) -> (String, Vec<String>) {
    let is_key = |feature: &&Feature<'_>| key.is_some_and(|key| is_id(key, &[*feature]));
    let others: Vec<_> = features.iter().copied().filter(|feature| !is_key(feature)).collect();
    let inputs = InputStatements::new(&others, prefix);
    let sum = |ids: &[String], pool| {
        (!ids.is_empty()).then(|| format!("linear({}, size={dim}{pool}, {TABLE})", list(ids)))
    };
    let numbers =
        (!inputs.numbers.is_empty()).then(|| format!("fc({}, size={dim}, init=0.03)", list(&inputs.numbers)));
    let parts = [sum(&inputs.singles, ""), sum(&inputs.bags, ", pool=mean"), numbers];
    (inputs.text, parts.into_iter().flatten().collect())
}

fn sum(parts: &[String]) -> String {
    if let [part] = parts { part.clone() } else { format!("add(\n    {})", parts.join(",\n    ")) }
}

/// The logits span twice the scale, and must be able to lift a few items above all the others.
fn scale(item_key: &Column, profile: &Profile) -> f64 {
    // Ids that a sample shows once stand for others that it does not show (Chao's estimate).
    let [once, twice] =
        [1, 2].map(|times| item_key.texts.iter().filter(|(_, rows)| *rows == times).count() as f64);
    let unseen = if profile.is_whole() { 0.0 } else { once * once / (2.0 * twice + 2.0) };
    (0.75 * scalar::ln(item_key.texts.len() as f64 + unseen)).max(5.0)
}
