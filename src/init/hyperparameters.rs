//! Sizes, rates, regularisation and passes, from how much data there is and how strong its signal.
//!
//! Ids learn by AdaGrad with a large epsilon. An id's weight then grows in step with its evidence, as
//! under a ridge penalty, and each pass weakens that penalty. Early stopping picks the strength.

use super::column_type::ColumnType;
use super::features::{Feature, Features};
use super::inputs::InputStatements;
use super::label::{LabelColumn, LabelType};
use super::queries::Queries;
use super::request::Preset;
use super::statistics::signed_log1p;
use super::text::{list, short, with_digits};
use crate::data::Profile;

/// The `Features::effect` at which the rates below hold as they are written.
const USUAL_EFFECT: f64 = 0.08;
/// Over all passes, unless one pass has more.
const MOST_EXAMPLES: u64 = 30_000_000;
const MOST_PASSES: u64 = 100;
const MOST_MATCHES: f64 = 24e6;
const MOST_PASSES_OVER_MATCHES: u64 = 30;
const MOST_BATCH_ROWS: u64 = 1 << 20;
const HELD_OUT_QUERIES: f64 = 1000.0;
const FEWEST_QUERIES_TO_HOLD_OUT: usize = 100;
const MOST_TABLE_ROWS: u64 = 20_000_000;
const SHUFFLE_BYTES: u64 = 256 << 20;

pub(super) struct Hyperparameters {
    pub dim: usize,
    pub embedding_init: f64,
    pub hidden: [usize; 2],
    pub dropout: f64,
    /// Whether the score has a weight for each id, beside the other layers.
    pub has_linear_term: bool,
    preset: Preset,
    /// Above 1 where ids matter more than usual, or where rows are too many to overfit.
    rate_scale: f64,
    /// The size of one row's part in a batch's mean gradient, with 1 / batch for two classes.
    row_gradient: f64,
    /// The usual size of the values that multiply ids' rows.
    id_value: f64,
    /// Below 1 for rows of many features, whose steps all add up in the score.
    damping: f64,
    batch_size: u64,
    passes: u64,
    shuffle_buffer: u64,
    /// With the metric that picks the best pass.
    holdout: Option<(f64, &'static str)>,
    /// Whether the net learns by the optimizers here.
    has_epsilons: bool,
    is_large: bool,
    /// Whether rows are very few, or few beside many ids, so that the linear term must stay ahead of the network.
    overfits_soon: bool,
}

impl Hyperparameters {
    pub fn choose(preset: Preset, profile: &Profile, target: &LabelColumn, features: &Features<'_>) -> Self {
        // A stream may be of any length.
        let rows = profile.total_rows.unwrap_or(profile.rows as u64).max(1);
        let passes = profile.total_rows.map_or(1, |_| (MOST_EXAMPLES / rows).clamp(1, MOST_PASSES));
        let batch_size = 1 << (rows / 40).clamp(16, 256).max((rows / 1000).min(1024)).ilog2();
        let by_size = if passes == 1 { 2.0 } else { (rows as f64 / 250_000.0).sqrt().clamp(0.5, 2.0) };
        let rarer = target.moments.mean.min(1.0 - target.moments.mean) * rows as f64;
        // An AUC may still rise when the scores have become far too sure. Attention learns late, so it needs that time.
        let has_auc = matches!(target.kind, LabelType::Classes { .. }) && rarer >= 500.0;
        let metric = if preset == Preset::Din && has_auc { "auc" } else { "loss" };
        let entries: usize = features.used.iter().map(|feature| feature.column.entries.len()).sum();
        let row_bytes = (12 * entries / profile.rows + 16) as u64;
        let is_small = rows < 200;
        Self {
            dim: dim(preset, features),
            embedding_init: match preset {
                Preset::TwoTower => 0.03,
                // A vector is learned only through its products with the others.
                Preset::Dlrm => 0.05,
                _ => 0.01,
            },
            has_linear_term: match preset {
                Preset::Dnn => false,
                Preset::Mmoe | Preset::Rank => has_rare_ids(features),
                _ => true,
            },
            hidden: match rows {
                ..5000 => [64, 32],
                5000..1_000_000 => [128, 64],
                _ => [256, 128],
            },
            dropout: if rows < 1_000_000 { 0.3 } else { 0.0 },
            preset,
            rate_scale: (features.effect / USUAL_EFFECT).clamp(by_size, 3.0),
            row_gradient: target.loss_scale() / batch_size as f64,
            id_value: id_value(features),
            damping: damping(profile, features),
            has_epsilons: true,
            overfits_soon: is_small || (rows < 20_000 && has_rare_ids(features)),
            is_large: profile.total_rows.is_none_or(|rows| rows > 1_000_000),
            batch_size,
            passes: if is_small { passes.min(20) } else { passes },
            shuffle_buffer: rows.next_multiple_of(100_000).min(SHUFFLE_BYTES / row_bytes).min(1_000_000),
            holdout: (passes > 1 && !is_small).then(|| {
                ((1000.0 / rows as f64).clamp(0.01, 0.1).max(if rows < 200_000 { 0.05 } else { 0.0 }), metric)
            }),
        }
    }

    /// For a loss that is a sum over tasks, each weighed to count as two classes do. Experts are many, so each is small.
    pub fn for_tasks(self) -> Self {
        Self {
            hidden: self.hidden.map(|size| (size / 2).max(16)),
            row_gradient: 1.0 / self.batch_size as f64,
            holdout: self.holdout.map(|(fraction, _)| (fraction, "loss")),
            ..self
        }
    }

    /// An id that matters only beside a number gets faint gradients at first, and training would stop before it had learned.
    pub fn for_interactions(self) -> Self {
        Self { rate_scale: self.rate_scale.max(1.5), overfits_soon: false, ..self }
    }

    /// For a softmax of cosines over the batch. Its scale bounds how closely it can fit, so no rows are held out.
    /// Their loss would stop it too soon: it turns upwards while the ranking of unseen items still improves.
    pub fn for_matches(self, profile: &Profile, features: &Features<'_>) -> Self {
        let rows = profile.total_rows.unwrap_or(u64::MAX).max(1);
        let listed = features.used.iter().map(|feature| match feature.kind {
            ColumnType::Bag { each, .. } | ColumnType::Text { each, .. } => each,
            _ => 0.0,
        });
        // A hundred ids cost about as much as the rest of a row.
        let examples = MOST_MATCHES / (1.0 + listed.sum::<f64>() / 100.0);
        Self {
            dim: if (5000..MOST_EXAMPLES).contains(&rows) { 128 } else { 64 },
            batch_size: 1 << (rows / 250).clamp(32, 512).ilog2(),
            passes: (examples as u64 / rows).clamp(1, MOST_PASSES_OVER_MATCHES),
            holdout: None,
            has_epsilons: false,
            ..self
        }
    }

    /// For a loss in which a query counts as one row does in the others. `rows` are those of the sample.
    pub fn for_queries(self, queries: &Queries<'_>, rows: usize) -> Self {
        let batch_size = self.batch_size.max(queries.most_rows.next_power_of_two()).min(MOST_BATCH_ROWS);
        let holdout =
            self.holdout.filter(|_| queries.runs >= FEWEST_QUERIES_TO_HOLD_OUT).map(|(fraction, _)| {
                let fraction = (HELD_OUT_QUERIES / queries.runs as f64).clamp(fraction, 0.1);
                // Over few queries, NDCG is mostly noise.
                (
                    fraction,
                    if fraction * queries.runs as f64 >= 0.5 * HELD_OUT_QUERIES { "ndcg" } else { "loss" },
                )
            });
        Self {
            row_gradient: queries.runs as f64 / rows as f64 / batch_size as f64,
            passes: if holdout.is_none() { self.passes.min(10) } else { self.passes },
            batch_size,
            holdout,
            ..self
        }
    }

    pub fn embedding(&self, ids: &str) -> String {
        let (init, optimizer) = (short(self.embedding_init), self.embedding_optimizer());
        format!("embedding({ids}, dim={}, init={init}, optimizer={optimizer})", self.dim)
    }

    /// The linear term over those of the ids that it can learn from, if the score has one.
    pub fn linear(&self, inputs: &InputStatements) -> Option<String> {
        let mut ids = [&inputs.ids()[..], &inputs.linear_only].concat();
        ids.retain(|name| self.preset == Preset::Lr || !inputs.not_linear.contains(name));
        (self.has_linear_term && !ids.is_empty())
            .then(|| format!("linear({}, optimizer={})", list(&ids), self.linear_optimizer()))
    }

    /// One number from a network's last layer, with the linear term.
    pub fn head(&self, last: &str, inputs: &InputStatements) -> String {
        match self.linear(inputs) {
            Some(linear) => format!("add(fc({last}, size=1, init=0.01), {linear})"),
            None => format!("fc({last}, size=1)"),
        }
    }

    /// The arguments of a table that a candidate shares with its history. Its rows count in pairs, of which the ids' own
    /// effects say nothing, so they start larger than others and are never held back as much.
    pub fn history_table(&self) -> String {
        let rate_scale = self.rate_scale.max(2.0);
        let optimizer = self.adagrad(0.045 * rate_scale, 30.0 / (rate_scale * rate_scale * rate_scale), 0.0);
        format!("dim={}, init=0.1, optimizer={optimizer}", self.dim)
    }

    /// Those of a table for a list beside a history, such as its ratings. Its few rows are to steer the attention.
    pub fn side_table(&self) -> String {
        format!("dim={}, init=0.2, optimizer={}", self.dim, self.embedding_optimizer())
    }

    pub fn network(&self, input: &str) -> String {
        let dropout = if self.dropout > 0.0 { format!(", dropout={}", self.dropout) } else { String::new() };
        format!("mlp({input}, sizes={:?}, act=relu{dropout})", self.hidden)
    }

    fn linear_optimizer(&self) -> String {
        // Beside a factorisation and a network, a fast linear part learns the noise before they can learn the signal.
        let lr = if self.preset == Preset::DeepFm {
            0.03
        } else {
            (0.08 * self.rate_scale * self.rate_scale)
                .clamp(if self.preset == Preset::WideDeep { 0.1 } else { 0.05 }, 0.2)
        };
        self.adagrad(lr / self.id_value, 15.0 * self.id_value, 0.0)
    }

    pub fn pair_optimizer(&self) -> String {
        self.adagrad(0.05, 5.0, 0.0)
    }

    /// The argument that bounds a table of counts or pairs, which may gain a row with each row of the data.
    pub fn table_limit(&self) -> String {
        if self.is_large { format!(", max_rows={MOST_TABLE_ROWS}") } else { String::new() }
    }

    pub fn embedding_optimizer(&self) -> String {
        let rate_scale = self.rate_scale;
        let epsilon = 10.0 / (rate_scale * rate_scale * rate_scale);
        match self.preset {
            Preset::Fm => self.adagrad(
                0.04 * rate_scale / self.id_value,
                epsilon / 2.0 * self.id_value,
                0.15 / rate_scale,
            ),
            Preset::TwoTower => self.adagrad(0.04, 3.0, 0.0),
            // With no linear part to go before it, a network's first gradients are faint. So are those of products.
            _ if self.is_network_alone() || self.preset == Preset::Dlrm => {
                self.adagrad(0.05 * rate_scale / self.id_value, epsilon / 4.0 * self.id_value, 0.0)
            }
            Preset::WideDeep => {
                self.adagrad(0.06 * rate_scale.max(1.0) / self.id_value, epsilon * self.id_value, 0.0)
            }
            _ => self.adagrad(0.06 * rate_scale / self.id_value, epsilon * self.id_value, 0.0),
        }
    }

    pub fn dense_optimizer(&self) -> String {
        // The gradients that reach attention are too faint to pass a large epsilon.
        if self.preset == Preset::Din {
            return "adam(lr=0.002)".into();
        }
        if self.preset == Preset::WideDeep && !self.overfits_soon {
            return self.adagrad((0.012 * self.rate_scale).clamp(0.02, 0.025), 1.5 / self.rate_scale, 0.0);
        }
        let has_network = !matches!(self.preset, Preset::Lr | Preset::Fm);
        let lr = match self.preset {
            _ if self.is_network_alone() => 0.03,
            _ if has_network => (0.012 * self.rate_scale).clamp(0.01, 0.025),
            _ => 0.03 * self.rate_scale,
        };
        self.adagrad(lr, if self.is_network_alone() { 0.5 } else { 3.0 / self.rate_scale }, 0.0)
    }

    fn is_network_alone(&self) -> bool {
        matches!(self.preset, Preset::Dnn | Preset::Rank) && !self.has_linear_term
    }

    /// `epsilon` and `l2` are in units of one row's gradient.
    fn adagrad(&self, lr: f64, epsilon: f64, l2: f64) -> String {
        let [lr, epsilon, penalty] = [lr * self.damping, epsilon * self.row_gradient, l2 * self.row_gradient]
            .map(|it| with_digits(it, 2));
        let penalty = if l2 > 0.0 { format!(", l2={penalty}") } else { String::new() };
        format!("adagrad(lr={lr}, epsilon={epsilon}{penalty})")
    }

    pub fn statement(&self) -> String {
        let Self { batch_size, passes, shuffle_buffer, .. } = self;
        // A held-out row shares most of its history with rows that are learned from, and so flatters late passes.
        let patience = if self.preset == Preset::Din { 3 } else { 4 };
        let (comment, stop) = match self.holdout {
            Some((fraction, metric)) => (
                "# Training ends when the held-out rows stop improving, and keeps the best pass.\n",
                format!(", holdout={}, early_stop={metric}, patience={patience}", with_digits(fraction, 1)),
            ),
            None => ("", String::new()),
        };
        let advice = "# Each epsilon holds back rare ids. With more rows in a step, divide it by as much.\n";
        let advice = if self.has_epsilons { advice } else { "" };
        format!(
            "\n{comment}{advice}\
             defaults(batch_size={batch_size}, passes={passes}, shuffle_buffer={shuffle_buffer}{stop})\n"
        )
    }
}

/// Whether a row is a short list of telling ids, as in libsvm. No trial can name their pairs, but a factorisation finds them.
pub(super) fn suits_factorisation(features: &Features<'_>) -> bool {
    let ids_in_a_row = features.used.iter().map(|feature| match feature.kind {
        ColumnType::Bag { each, .. } if feature.column.values.is_empty() => Some(each),
        _ => None,
    });
    features.effect >= USUAL_EFFECT
        && ids_in_a_row.sum::<Option<f64>>().is_some_and(|ids| (2.0..=40.0).contains(&ids))
}

/// A rare id learns a weight of its own sooner than a vector. Where all ids are common, such weights only add noise.
fn has_rare_ids(features: &Features<'_>) -> bool {
    const MANY_IDS: usize = 500;
    features.used.iter().any(|Feature { column, kind }| {
        matches!(kind, ColumnType::Id | ColumnType::Bag { .. } | ColumnType::Text { .. })
            && column.texts.len() >= MANY_IDS
    })
}

/// The more columns stand side by side, the shorter each one's vector.
fn dim(preset: Preset, features: &Features<'_>) -> usize {
    let width = match preset {
        Preset::Fm | Preset::TwoTower => return 32,
        Preset::Dcn => 160,
        Preset::Mmoe => 320,
        _ => 640,
    };
    let most = if preset == Preset::DeepFm || features.used.len() <= 4 { 32 } else { 16 };
    1 << (width / features.used.len()).clamp(2, most).ilog2()
}

/// The root mean square over all ids, of which those without a value count as 1.
fn id_value(features: &Features<'_>) -> f64 {
    let (mut squares, mut ids) = (0.0, 0);
    for feature in features.used.iter().filter(|feature| !matches!(feature.kind, ColumnType::Vector { .. })) {
        let (values, entries) = (&feature.column.values, feature.column.entries.len());
        let is_logged = matches!(feature.kind, ColumnType::Bag { log1p: true, .. });
        let as_read =
            values.iter().map(|&value| if is_logged { signed_log1p(value.into()) } else { value.into() });
        squares += as_read.map(|value: f64| value * value).sum::<f64>();
        squares += (entries - values.len()) as f64;
        ids += entries;
    }
    if ids == 0 { 1.0 } else { (squares / ids as f64).sqrt().max(0.1) }
}

/// 1 up to 100 features in a row, and then falling by the power 3/4.
fn damping(profile: &Profile, features: &Features<'_>) -> f64 {
    let in_a_row = |feature: &Feature<'_>| match &feature.kind {
        ColumnType::Id | ColumnType::Period => feature.column.entries.len() as f64 / profile.rows as f64,
        ColumnType::Bag { each, .. } | ColumnType::Text { each, .. } => *each,
        ColumnType::Time(time) => time.parts.len() as f64,
        ColumnType::Number { .. } => 2.0,
        ColumnType::Vector { scales } => scales.len() as f64,
    };
    let root = (100.0 / features.used.iter().map(in_a_row).sum::<f64>()).min(1.0).sqrt();
    root * root.sqrt()
}
