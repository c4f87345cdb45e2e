use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use wire::Codec;

use super::*;

#[derive(Clone, Default)]
struct Rows {
    scores: Vec<f32>,
    labels: Vec<f32>,
    weights: Vec<f32>,
    groups: Vec<u64>,
}

impl Rows {
    /// Rows whose chance to be positive is a uniform number, which `score` turns into their score.
    fn random(count: usize, groups: u64, score: impl Fn(f64, usize) -> f64) -> Self {
        let mut random = SplitMix64::seed_from_u64(count as u64);
        let mut uniform = || (random.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
        let mut rows = Self::default();
        for row in 0..count {
            let chance = uniform();
            rows.scores.push(score(chance, row) as f32);
            rows.labels.push((uniform() < chance).into());
            rows.weights.push((uniform() * 3.0) as f32);
            rows.groups.push((uniform() * groups as f64) as u64);
        }
        rows
    }

    fn of(scores: &[f32], labels: &[f32], weights: &[f32]) -> Self {
        Self {
            scores: scores.into(),
            labels: labels.into(),
            weights: weights.into(),
            groups: vec![0; scores.len()],
        }
    }

    fn view(&self, rows: std::ops::Range<usize>) -> Scores<'_> {
        Scores {
            k: 0,
            scores: &self.scores[rows.clone()],
            labels: &self.labels[rows.clone()],
            weights: Some(&self.weights[rows.clone()]),
            groups: Some(&self.groups[rows]),
        }
    }

    /// The counts of each `each` rows, with the scores standing in for losses.
    fn counts_by(&self, kinds: &[MetricKind], each: usize) -> Vec<MetricCounts> {
        let metric = |&kind| Metric { name: format!("{kind:?}").to_lowercase(), kind, slide_steps: 0 };
        let mut meter = Meter::new(&kinds.iter().map(metric).collect::<Vec<_>>());
        let part = |start: usize| {
            let end = self.scores.len().min(start + each);
            for batch in (start..end).step_by(1000).map(|row| row..end.min(row + 1000)) {
                meter.add_losses(&self.scores[batch.clone()]);
                (0..kinds.len()).for_each(|index| meter.add(index, self.view(batch.clone())));
            }
            meter.take()
        };
        (0..self.scores.len()).step_by(each).map(part).collect()
    }

    fn counts(&self, kinds: &[MetricKind]) -> MetricCounts {
        self.counts_by(kinds, self.scores.len()).remove(0)
    }

    /// The weighted Mann-Whitney statistic of some rows, and their weight.
    fn exact_auc(&self, mut rows: Vec<usize>) -> (f64, f64) {
        rows.sort_by(|&a, &b| self.scores[a].total_cmp(&self.scores[b]));
        let weight = |rows: &[usize], label: f32| -> f64 {
            rows.iter()
                .filter(|&&row| self.labels[row] == label)
                .map(|&row| f64::from(self.weights[row]))
                .sum()
        };
        let (mut below, mut wins) = (0.0, 0.0);
        for tied in rows.chunk_by(|&a, &b| self.scores[a] == self.scores[b]) {
            wins += weight(tied, 1.0) * (below + weight(tied, 0.0) / 2.0);
            below += weight(tied, 0.0);
        }
        (wins / below / weight(&rows, 1.0), below + weight(&rows, 1.0))
    }

    fn exact_gauc(&self) -> f64 {
        let mut rows: Vec<usize> = (0..self.scores.len()).collect();
        rows.sort_by_key(|&row| self.groups[row]);
        let groups =
            rows.chunk_by(|&a, &b| self.groups[a] == self.groups[b]).map(|rows| self.exact_auc(rows.into()));
        let defined = groups.filter(|(auc, _)| auc.is_finite());
        let (total, weights) =
            defined.fold((0.0, 0.0), |sum, (auc, weight)| (sum.0 + auc * weight, sum.1 + weight));
        total / weights
    }
}

fn merged<'a>(parts: impl Iterator<Item = &'a MetricCounts>) -> MetricCounts {
    parts.fold(MetricCounts::default(), |mut total, counts| {
        total.merge(&MetricCounts::from_bytes(&counts.to_bytes()).unwrap()).unwrap();
        total
    })
}

#[test]
fn auc_is_near_exact_wherever_the_scores_lie() {
    let stray =
        |u: f64, row: usize, usual: f64| if row.is_multiple_of(5) { (-80.0 * u).exp() } else { usual };
    let shapes: [&dyn Fn(f64, usize) -> f64; 9] = [
        &|u, _| u,
        &|u, _| 0.0001 + u * 1e-6,
        &|u, _| 0.49 + u * 0.02,
        &|u, _| (u * 10.0).floor(),
        &|u, _| (u - 0.5) * 1e30,
        &|u, _| 1000.0 + u,
        &|u, _| 1.0 / (1.0 + (60.0 * (0.5 - u)).exp()),
        &|u, row| stray(u, row, 0.4999 + u * 0.0002),
        &|u, row| stray(u, row, 1.0 - (1.0 - u) * 1e-4),
    ];
    for (index, shape) in shapes.iter().enumerate() {
        let rows = Rows::random(300_000, 1, shape);
        let error = rows.counts(&[MetricKind::Auc]).figures().get("auc").unwrap()
            - rows.exact_auc((0..300_000).collect()).0;
        assert!(error.abs() < 1e-5, "shape {index} is off by {error}");
    }
}

#[test]
fn auc_and_gauc_are_exact_on_few_rows() {
    let rows = Rows::random(20_000, 3000, |u, _| (u * 5000.0).round() / 1000.0 - 1.0);
    let figures = rows.counts(&[MetricKind::Auc, MetricKind::Gauc]).figures();
    assert!((figures.get("auc").unwrap() - rows.exact_auc((0..20_000).collect()).0).abs() < 1e-10);
    assert!((figures.get("gauc").unwrap() - rows.exact_gauc()).abs() < 1e-10);
}

#[test]
fn any_split_and_order_of_merging_gives_the_same_counts() {
    let kinds =
        [MetricKind::Auc, MetricKind::Gauc, MetricKind::Accuracy, MetricKind::Rmse, MetricKind::Calibration];
    let rows = Rows::random(150_000, 500, |u, _| u * u * u);
    let whole = rows.counts(&kinds);
    for each in [7001, 70_000] {
        let parts = rows.counts_by(&kinds, each);
        assert!(merged(parts.iter()) == whole && merged(parts.iter().rev()) == whole);
    }
    assert!(whole.clone().merge(&rows.counts(&[MetricKind::Auc])).is_err());
}

#[test]
fn what_a_meter_saw_before_never_changes_its_counts() {
    let wide = Rows::random(100_000, 1, |u, _| u);
    let narrow = Rows::random(100_000, 1, |u, _| 0.1 + u / 100.0);
    let metrics = [Metric { name: "auc".into(), kind: MetricKind::Auc, slide_steps: 0 }];
    let measure = |meter: &mut Meter, rows: &Rows| {
        meter.add(0, Scores { weights: None, ..rows.view(0..100_000) });
        meter.take()
    };
    let mut used = Meter::new(&metrics);
    for rows in [&wide, &wide, &narrow, &narrow, &wide] {
        assert!(measure(&mut used, rows) == measure(&mut Meter::new(&metrics), rows));
    }
}

#[test]
fn gauc_of_very_many_rows_samples_groups_and_says_so() {
    let rows = Rows::random(1_200_000, 100_000, |u, _| u);
    let whole = rows.counts(&[MetricKind::Gauc]);
    assert!(merged(rows.counts_by(&[MetricKind::Gauc], 500_000).iter().rev()) == whole);
    assert!((whole.figures().get("gauc").unwrap() - rows.exact_gauc()).abs() < 2e-3);
    assert!(whole.figures().to_string().ends_with("(from 1 group in 2)"));
}

#[test]
fn an_undefined_metric_says_why() {
    let figures = Rows::of(&[0.25, 0.75], &[0.0, 0.0], &[1.0, 1.0])
        .counts(&[MetricKind::Auc, MetricKind::Gauc])
        .figures();
    assert_eq!(
        figures.to_string(),
        "loss 0.50000  auc undefined (0 positive and 2 negative rows)  \
         gauc undefined (none of 1 groups has both classes)"
    );
    assert_eq!(figures.json().to_string(), r#"{"examples":2,"loss":0.5,"auc":null,"gauc":null}"#);
}

#[test]
fn weighted_means_match_their_definitions() {
    let rows = Rows::of(&[0.75, 0.25, 0.5], &[1.0, 1.0, 0.0], &[2.0, 1.0, 1.0]);
    let figures = rows.counts(&[MetricKind::Accuracy, MetricKind::Rmse, MetricKind::Calibration]).figures();
    assert_eq!(figures.get("accuracy"), Some(0.75));
    assert_eq!(figures.get("rmse"), Some(((2.0 * 0.0625 + 0.5625 + 0.25) / 4.0f64).sqrt()));
    assert_eq!(figures.get("calibration"), Some(2.25 / 3.0));
    let classes = Rows::of(&[2.0, 1.0, 0.0, 3.0], &[2.0, 2.0, 0.0, 1.0], &[1.0; 4]);
    assert_eq!(classes.counts(&[MetricKind::Accuracy]).figures().get("accuracy"), Some(0.5));
}

#[test]
fn a_rate_counts_as_a_positive_and_a_negative_row() {
    let kinds = [MetricKind::Auc, MetricKind::Gauc, MetricKind::Accuracy, MetricKind::Calibration];
    let rates = Rows::of(&[0.25, 0.75, 0.625], &[0.25, 0.5, 1.0], &[4.0, 2.0, 1.0]).counts(&kinds).figures();
    let apart =
        Rows::of(&[0.25, 0.25, 0.75, 0.75, 0.625], &[1.0, 0.0, 1.0, 0.0, 1.0], &[1.0, 3.0, 1.0, 1.0, 1.0]);
    assert!(rates.metrics().eq(apart.counts(&kinds).figures().metrics()));
    assert_eq!(rates.get("auc"), Some(apart.exact_auc((0..5).collect()).0));
    assert_eq!(rates.get("accuracy"), Some(5.0 / 7.0));
}

#[test]
fn the_loss_of_sampled_rows_is_a_mean_over_the_rows_that_they_stand_for() {
    let counts = |losses: &[f32], weights: &[f32]| {
        let mut meter = Meter::new(&[Metric { name: "auc".into(), kind: MetricKind::Auc, slide_steps: 0 }]);
        meter.add_losses(losses);
        meter.add_sample_weights(weights);
        meter.take()
    };
    let parts = [counts(&[3.0, 4.0 * 0.5], &[1.0, 4.0]), counts(&[1.0], &[1.0])];
    let figures = merged(parts.iter()).figures();
    assert_eq!((figures.examples(), figures.get("loss")), (3, Some(1.0)));
}

#[test]
fn the_loss_is_summed_exactly() {
    let rows = Rows::of(&[1e30, 1e-40, -1e30, 1e-40], &[0.0; 4], &[1.0; 4]);
    assert_eq!(rows.counts(&[]).figures().get("loss"), Some(f64::from(1e-40f32) / 2.0));
}

#[test]
fn the_window_holds_only_the_latest_steps() {
    let rows = Rows::random(500, 1, |u, _| u);
    let mut meter = Meter::new(&[Metric { name: "auc".into(), kind: MetricKind::Auc, slide_steps: 2 }]);
    for step in 0..5 {
        meter.add(0, rows.view(step * 100..(step + 1) * 100));
        meter.end_step();
        meter.take();
    }
    let sliding = meter.window().figures().get("auc_last_2").unwrap();
    assert!((sliding - rows.exact_auc((300..500).collect()).0).abs() < 1e-10);
}

#[test]
fn the_curves_of_true_probabilities_are_calibrated_and_enclose_the_auc() {
    let counts = Rows::random(200_000, 1, |u, _| u).counts(&[MetricKind::Auc]);
    let Curves { roc, calibration } = counts.curves().unwrap();
    let area: f64 = roc.windows(2).map(|pair| (pair[1].0 - pair[0].0) * (pair[1].1 + pair[0].1) / 2.0).sum();
    assert!((area - counts.figures().get("auc").unwrap()).abs() < 1e-3);
    assert_eq!(calibration.len(), 20);
    assert!(calibration.iter().all(|(score, rate)| (score - rate).abs() < 0.02));
}

#[test]
fn damaged_bytes_never_cause_a_panic() {
    let whole = Rows::random(20, 3, |u, _| u).counts(&[MetricKind::Auc, MetricKind::Gauc, MetricKind::Rmse]);
    let bytes = whole.to_bytes();
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        if let Ok(mut counts) = MetricCounts::from_bytes(&damaged) {
            let _ = (counts.curves(), counts.merge(&whole), counts.figures(), counts.to_bytes());
        }
        assert!(MetricCounts::from_bytes(&bytes[..bit / 8]).is_err());
    }
}

fn ndcg_counts(rows: &Rows, k: usize, each: usize) -> Vec<MetricCounts> {
    let mut meter = Meter::new(&[Metric { name: "ndcg".into(), kind: MetricKind::Ndcg, slide_steps: 0 }]);
    let part = |start: usize| {
        meter.add(0, Scores { k, ..rows.view(start..rows.scores.len().min(start + each)) });
        MetricCounts::from_bytes(&meter.take().to_bytes()).unwrap()
    };
    (0..rows.scores.len()).step_by(each).map(part).collect()
}

#[test]
fn ndcg_shares_places_among_ties_and_weighs_groups() {
    let (scores, grades) = ([5.0, 2.0, 2.0, 2.0, 9.0, 1.0, 7.0], [0.0, 3.0, 0.5, 0.0, 4.0, 0.0, 0.0]);
    let mut rows = Rows::of(&scores, &grades, &[1.0, 1.0, 1.0, 1.0, 0.0, 2.0, 4.0]);
    rows.groups[5..].fill(1);
    let (half, second) = (2f64.sqrt() - 1.0, 1.0 / 3f64.log2());
    // The second group has no gain, so it counts as 1, with the mean of its rows' weights.
    let expected = ((7.0 + half) / 3.0 * second / (7.0 + half * second) + 3.0) / 4.0;
    let found = merged(ndcg_counts(&rows, 2, 1).iter()).figures().get("ndcg").unwrap();
    assert!((found - expected).abs() < 1e-7, "{found} is not {expected}");
}

#[test]
fn ndcg_merges_exactly_also_when_groups_are_too_many() {
    for (count, groups, is_sampled) in [(3000, 40, false), (450_000, 1 << 30, true)] {
        let rows = Rows::random(count, groups, |chance, _| (chance * 20.0).floor());
        let whole = ndcg_counts(&rows, 10, count).remove(0);
        assert!(merged(ndcg_counts(&rows, 10, count / 3 + 1).iter().rev()) == whole);
        assert_eq!(whole.figures().to_string().contains("from 1 group in 2"), is_sampled);
    }
}
