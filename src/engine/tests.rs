use super::*;
use crate::batch::Bags;
use crate::data::{IdInput, Label, LabelRole, NumberInput};
use crate::math::{EMULATES_AVX512, hash, random};

const INPUTS: &str = r#"
y = label(y)
class = label(class)
w = numbers(w, transform=log1p)
x = numbers(x, size=7)
single = ids(a, b, c)
bags = ids(d, e, split=" ")
valued = ids(f, split=" ", values=g)
h = fc(x, size=19, act=tanh)
g = fc(x, size=19)
one = fc(x, size=1)
seq = sequence(ids(s, t, split=" "), dim=3, last=4)
long = sequence(ids(u, split=" ", values=v), dim=19, last=4)
"#;

/// Every op, in each of its paths, on the way to a loss.
const LAYERS: &[&str] = &[
    "fc(h, size=1)",
    "fc(h, size=33, act=tanh)",
    "fc([h, x, one], size=5, act=sigmoid)",
    "fc(h, size=11, act=softmax)",
    "mlp(h, sizes=[17, 3], act=tanh, dropout=0.3)",
    "add(fc(h, size=6, share=s), fc(g, size=6, share=s))",
    "cross_net(h, layers=2)",
    "concat(one, h, x, h)",
    "add(one, h, g, h)",
    "mul(one, h, g, h)",
    "sub(h, g)",
    "sub(sub(one, h), one)",
    "mix(fc(g, size=3, act=softmax), [h, g, h])",
    "interact(h, g, h)",
    "interact(embedding([single, bags], dim=19), h)",
    "slice(h, start=3, size=9)",
    "add(h, stop_gradient(w))",
    "fc(h, size=21, act=gelu)",
    "mlp(g, sizes=[5, 18], act=silu)",
    "prelu(x)",
    "fc([piecewise_linear(w, edges=[[0, 0.3, 1]]), h], size=3)",
    "dot(h, g)",
    "dot(h, h)",
    "normalize(g)",
    "cos_sim(h, g, scale=3)",
    "slope_intercept(h, slope=-2, intercept=1)",
    "layer_norm(g)",
    "batch_norm(h)",
    "embedding(single, dim=3)",
    "embedding([bags, single, valued], dim=5, pool=mean)",
    "add(embedding(ids(p, space=s), dim=9, table=t), embedding(ids(q, space=s, split=\" \"), dim=9, table=t))",
    "concat(one, embedding(single, dim=3), x, embedding([bags, valued], dim=5, pool=mean))",
    "linear([single, bags, valued])",
    "linear([valued, single], size=3, pool=mean)",
    "fm(embedding([single, bags, valued], dim=10, pool=mean))",
];

const SEQUENCE_LAYERS: &[&str] = &[
    "concat(pool(seq), pool(long, how=sum), pool(seq, how=last))",
    "pool(mul(add(long, h), one, layer_norm(dropout(long, rate=0.3))))",
    "pool(mlp([seq, x, long], sizes=[5], act=tanh))",
    "attention(h, long, sizes=[5, 3], softmax=false, act=tanh)",
    "attention(fc(x, size=6), seq, sizes=4, act=tanh)",
    "pool(gru(seq, size=7))",
    "pool(gru(repeat(x, seq), size=2), how=last)",
    "pool(self_attention(fc(add_positions(seq), size=51)))",
    "pool(transformer(seq, heads=2, layers=2, causal=true, dropout=0.1, act=tanh), how=last)",
];

const LOSSES: &[&str] = &[
    "log_loss(sigmoid(one), y, weight=w)",
    "log_loss(mul(sigmoid(one), fc(h, size=1, act=sigmoid)), y)",
    "cross_entropy(fc(h, size=2, act=softmax), y)",
    "cross_entropy(fc(h, size=5, act=softmax), class, weight=w)",
    "cross_entropy(slope_intercept(softmax(g), slope=0.81, intercept=0.01), class)",
    "square_error(h, g)",
    "rank_loss(one, label(grade), ids(query), weight=w)",
    "[rank_loss(one, label(m, missing=skip), ids(query)), log_loss(sigmoid(one), label(n, missing=skip))]",
    "bpr(one, fc(h, size=1), weight=w)",
    "in_batch_softmax(h, g, scale=0.7, weight=w)",
    "in_batch_softmax(h, g, scale=0.7, item=ids(item))",
    "next_item(gru(seq, size=6), seq, negatives=40, weight=w)",
    "next_item(long, long, negatives=3)",
    "[square_error(one, y), log_loss(sigmoid(one), y)], weights=[0.25, 2]",
];

const TRAIN: Mode = Mode::Train { pass: 0, seed: 1, step: 2, trainer: 3 };

fn nets() -> impl Iterator<Item = String> {
    let layers = LAYERS
        .iter()
        .chain(SEQUENCE_LAYERS)
        .map(|layer| format!("square_error(fc({layer}, size=1, share=head), y)"));
    let losses = layers.chain(LOSSES.iter().map(|&loss| loss.into()));
    losses.map(|loss| format!("{INPUTS}minimize({loss}, optimizer=sgd())"))
}

/// A net with random rows and weights.
struct Case {
    graph: Graph,
    engine: Engine,
    batch: Batch,
    values: BatchWeights,
    team: Team,
}

impl Case {
    fn new(text: &str, rows: usize, threads: usize) -> Self {
        let graph = Graph::parse(text, "test.net").unwrap_or_else(|error| panic!("{error}"));
        let graph = if text.contains("output(") { graph } else { graph.for_training().unwrap() };
        let (batch, spec) = (random_batch(&graph, rows), graph.spec(0));
        let weights = |seed, len: usize| (0..len as u64).map(|at| random::symmetric(seed, at, 0.4)).collect();
        let tables =
            spec.tables.iter().zip(&batch.keys).map(|(table, keys)| weights(2, table.dim * keys.len()));
        let mut values = BatchWeights { dense: weights(1, spec.dense_len()), tables: tables.collect() };
        let names = spec.tensors.iter().flat_map(|tensor| std::iter::repeat_n(&tensor.name, tensor.len()));
        for (weight, _) in values.dense.iter_mut().zip(names).filter(|(_, name)| name.ends_with(".variance"))
        {
            *weight += 1.0;
        }
        Self {
            engine: Engine::new(&graph, Precision::F32),
            graph,
            batch,
            values,
            team: if threads > 8 { Team::modelled(threads) } else { Team::new(threads) },
        }
    }

    fn forward(&mut self, mode: Mode) {
        self.engine.pack_weights(&self.team, &self.values.dense);
        self.engine.forward(&self.team, &self.batch, &self.values, mode);
    }

    fn observe(&mut self) -> crate::error::Result<crate::metrics::Figures> {
        let mut meter = Meter::new(&self.graph.metrics());
        self.engine.observe(&self.batch, &mut meter).map(|()| meter.take().figures())
    }

    fn train(&mut self, gradients: &mut Gradients) {
        let mut meter = Meter::new(&self.graph.metrics());
        self.engine.train(&self.team, &self.batch, &self.values, TRAIN, &mut meter, gradients).unwrap();
    }

    fn summed_loss(&mut self) -> f64 {
        self.forward(TRAIN);
        // A sampled row stands for as many as its weight.
        let rows = self.batch.sample_weights.iter().sum::<f32>().max(self.batch.rows as f32);
        self.observe().unwrap().get("loss").unwrap() * f64::from(rows)
    }

    /// Dense ones first. The buffers start full of junk, which must be overwritten.
    fn gradients(&mut self) -> Vec<Vec<f32>> {
        let junk = vec![f32::NAN; 999];
        let mut gradients = Gradients { dense: junk.clone(), tables: vec![junk], counts: Vec::new() };
        self.train(&mut gradients);
        [gradients.dense].into_iter().chain(gradients.tables).collect()
    }

    /// For each gradient, whether it is a statistic instead.
    fn statistics(&self) -> Vec<Vec<bool>> {
        let spec = self.graph.spec(0);
        let is_statistic =
            |name: &str| [".mean", ".variance", ".frequency"].iter().any(|end| name.ends_with(end));
        let dense = spec.tensors.iter().flat_map(|tensor| vec![is_statistic(&tensor.name); tensor.len()]);
        let tables = spec.tables.iter().zip(&self.values.tables);
        [dense.collect()]
            .into_iter()
            .chain(tables.map(|(it, rows)| vec![is_statistic(&it.name); rows.len()]))
            .collect()
    }

    fn weights(&mut self, group: usize) -> &mut [f32] {
        if group == 0 { &mut self.values.dense } else { &mut self.values.tables[group - 1] }
    }
}

fn random_batch(graph: &Graph, rows: usize) -> Batch {
    let (schema, mut batch) = (graph.schema(), Batch { rows, ..Batch::default() });
    for (seed, input) in (10..).zip(&schema.numbers) {
        let width =
            if let NumberInput::Numbers(numbers) = input { numbers.size * numbers.columns.len() } else { 1 };
        let number = |at| match input {
            NumberInput::Numbers(numbers) if numbers.log1p => 2.0 * random::uniform(seed, at),
            NumberInput::Numbers(_) => random::symmetric(seed, at, 1.0),
            NumberInput::Label(label) => match label.role {
                LabelRole::Class(classes) => random::below(seed, at, classes as u64) as f32,
                LabelRole::Grade if !label.may_be_missing => random::below(seed, at, 7) as f32 / 2.0,
                _ => random::below(seed, at, 2) as f32,
            },
        };
        batch.numbers.push((0..(rows * width) as u64).map(number).collect());
    }
    for (seed, input) in (100..).zip(&schema.ids) {
        let IdInput::Ids(ids) = input else { unreachable!() };
        let is_sequence = schema.sequences.equally_long.concat().contains(&batch.ids.len());
        let mut bags = Bags::default();
        for bag in 0..(rows * ids.columns.len()) as u64 {
            let len = match ids.split {
                _ if is_sequence => random::below(0, bag / ids.columns.len() as u64, 7),
                Some(_) => random::below(seed, bag, 4),
                None => 1,
            };
            for _ in 0..len {
                let at = bags.keys.len() as u64;
                bags.keys.push(hash::mix(random::below(!seed, at, 5 + at / 8)));
                bags.values.extend(ids.values.first().map(|_| random::symmetric(seed, at, 1.5)));
            }
            bags.ends.extend(ids.split.as_ref().map(|_| bags.keys.len() as u32));
        }
        batch.ids.push(bags);
    }
    if schema.group.is_some() {
        batch.group_ends = (1..=rows as u32).filter(|&end| end % 7 < 2 || end as usize == rows).collect();
    }
    // A missing label is read as 0.
    for (flag, input) in schema.numbers.iter().enumerate() {
        let NumberInput::Label(marked @ Label { role: LabelRole::Flag, .. }) = input else { continue };
        let is_marked = |it: &NumberInput| matches!(it, NumberInput::Label(it) if it.column == marked.column);
        let (label, flags) =
            (schema.numbers.iter().position(is_marked).unwrap(), batch.numbers[flag].clone());
        batch.numbers[label].iter_mut().zip(flags).for_each(|(label, flag)| *label *= flag);
    }
    batch.find_keys(&schema.tables);
    batch
}

fn assert_close(found: &[f32], expected: &[f64]) {
    let is_close = |(&found, expected): (&f32, &f64)| {
        (f64::from(found) - expected).abs() <= 1e-5 * expected.abs().max(1.0)
    };
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_close),
        "{found:?} {expected:?}"
    );
}

#[test]
fn gradients_match_finite_differences() {
    const NUDGE: f32 = 1.0 / 128.0;
    for (text, rows) in nets().flat_map(|text| [(text.clone(), 1), (text, 67)]) {
        let mut case = Case::new(&text, rows, 1);
        case.batch.sample_weights = (0..rows).map(|row| 1.0 + (row % 2) as f32).collect();
        // Rounding in the loss itself limits what a difference can show.
        let noise = 2e-7 * case.summed_loss() / f64::from(NUDGE);
        let statistics = case.statistics();
        for (group, gradients) in case.gradients().iter().enumerate() {
            assert_eq!(gradients.len(), case.weights(group).len());
            let learned = gradients.iter().enumerate().filter(|&(at, _)| !statistics[group][at]);
            for (at, &gradient) in learned.step_by(if rows == 1 { 1 } else { 5 }) {
                let weight = case.weights(group)[at];
                let [far_below, below, above, far_above, _] = [-2.0, -1.0, 1.0, 2.0, 0.0].map(|nudges| {
                    case.weights(group)[at] = weight + nudges * NUDGE;
                    case.summed_loss()
                });
                let slope = (8.0 * (above - below) - (far_above - far_below)) / f64::from(12.0 * NUDGE);
                let is_close = (slope - f64::from(gradient)).abs() <= 1e-3 * slope.abs() + noise + 1e-4;
                assert!(is_close, "{gradient}, not {slope}, at {group}/{at} with {rows} rows of{text}");
            }
        }
    }
}

/// A difference across relu's kink shows nothing, so relu is held to its two straight pieces.
#[test]
fn relu_passes_gradients_only_where_it_is_positive() {
    for readers in ["fc(r, size=6, share=z)", "fc(add(r), size=6, share=z)"] {
        let net = |act| {
            format!(
                "{INPUTS}r = fc(w, size=2, act={act})\nminimize(square_error(fc({readers}, 1), y), sgd())"
            )
        };
        let (mut relu, mut plain) = (Case::new(&net("relu"), 9, 1), Case::new(&net("none"), 9, 1));
        // r.bias and r.weight follow the 7 weights of the last layer. Unit 0 is always on, and unit 1 off.
        relu.values.dense[7..11].copy_from_slice(&[1.0, -1.0, 0.5, -0.5]);
        plain.values.dense[7..11].copy_from_slice(&[1.0, 0.0, 0.5, 0.0]);
        let mut expected = plain.gradients();
        assert!(expected[0][7..11].iter().all(|&gradient| gradient != 0.0));
        (expected[0][8], expected[0][10]) = (0.0, 0.0);
        assert_eq!(relu.gradients(), expected);
    }
}

#[test]
fn no_gradient_passes_stop_gradient() {
    let net = |read| format!("{INPUTS}z = fc([{read}(h), g], size=1)\nminimize(square_error(z, y), sgd())");
    let [stopped, mut passed] =
        ["stop_gradient", "add"].map(|read| Case::new(&net(read), 9, 1).gradients().remove(0));
    // The weights of h follow those of g.
    let of_h = &mut passed[8 * 19..2 * 8 * 19];
    assert!(of_h.iter().all(|&gradient| gradient != 0.0));
    of_h.fill(0.0);
    assert_eq!(stopped, passed);
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let bits = |text: &str, threads| {
        let mut case = Case::new(text, if text.contains("in_batch") { 501 } else { 9001 }, threads);
        let gradients: Vec<u32> = case.gradients().concat().into_iter().map(f32::to_bits).collect();
        (gradients, case.summed_loss().to_bits())
    };
    for text in nets() {
        let alone = bits(&text, 1);
        assert!(bits(&text, 5) == alone && bits(&text, 64) == alone, "{text}");
    }
}

#[test]
fn the_tiles_of_avx512_give_the_bits_of_this_cpu() {
    for text in nets() {
        let [native, emulated] = [false, true].map(|emulates| {
            EMULATES_AVX512.set(emulates);
            Case::new(&text, 67, 1).gradients().concat().into_iter().map(f32::to_bits).collect::<Vec<_>>()
        });
        assert!(native == emulated, "{text}");
    }
}

#[test]
fn a_net_learns_as_much_in_bf16_as_in_f32() {
    EMULATES_AVX512.set(true);
    let net = "minimize(log_loss(fc(mlp([g, x], sizes=[37, 18]), size=1, act=sigmoid), y), sgd())";
    let [exact, rounded] = [Precision::F32, Precision::Bf16].map(|precision| {
        let mut case = Case::new(&format!("{INPUTS}{net}"), 40, 1);
        case.engine = Engine::new(&case.graph, precision);
        for _ in 0..200 {
            let gradients = case.gradients().remove(0);
            case.values.dense.iter_mut().zip(gradients).for_each(|(weight, it)| *weight -= 0.2 * it / 40.0);
        }
        case.summed_loss() / 40.0
    });
    // Guessing gives ln 2, so a loss this low has learnt the 40 random labels.
    assert!(exact < 0.1 && rounded != exact && (rounded / exact - 1.0).abs() < 0.1, "{exact} {rounded}");
}

#[test]
fn a_score_does_not_depend_on_the_rest_of_its_batch() {
    for layer in LAYERS.iter().filter(|layer| !layer.contains("embedding") && !layer.contains("linear")) {
        let [few, many] = [3, 50].map(|rows| {
            let mut case = Case::new(&format!("{INPUTS}output({layer})"), rows, 1);
            case.forward(Mode::Score);
            case.engine.output(0).0.to_vec()
        });
        assert_eq!(few, many[..few.len()], "{layer}");
    }
}

#[test]
fn dense_ops_give_their_formulas() {
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let deviation = (0.25f64 + 1e-5).sqrt();
    for (layer, expected) in [
        ("concat(a, s)", vec![3.0, 4.0, 2.0]),
        ("add(s, a, b)", vec![6.0, 4.0]),
        ("mul(a, s, b)", vec![6.0, -16.0]),
        ("sub(s, a)", vec![-1.0, -2.0]),
        ("mix(b, [a, b])", vec![1.0, 8.0]),
        ("interact(a, b, a)", vec![-5.0, 25.0, -5.0]),
        ("slice(concat(a, b), 1, 2)", vec![4.0, 1.0]),
        ("stop_gradient(b)", vec![1.0, -2.0]),
        ("prelu(b)", vec![1.0, -4.0]),
        ("silu(s)", vec![2.0 * sigmoid(2.0)]),
        ("dot(a, b)", vec![-5.0]),
        ("normalize(a)", vec![0.6, 0.8]),
        ("normalize(slope_intercept(a, slope=0))", vec![0.0, 0.0]),
        ("cos_sim(a, b, scale=2)", vec![-2.0 / 5f64.sqrt()]),
        ("slope_intercept(s, slope=0.5, intercept=3)", vec![4.0]),
        ("sigmoid(b)", vec![sigmoid(1.0), sigmoid(-2.0)]),
        ("softmax(a)", vec![sigmoid(1.0)]),
        ("softmax(concat(s, s, s, s))", vec![0.25; 4]),
        ("dropout(a, rate=0.9)", vec![3.0, 4.0]),
        // The weights are 1, 2, 3 and so on, biases first.
        ("fc([a, s], size=2)", vec![1.0 + 9.0 + 20.0 + 14.0, 2.0 + 12.0 + 24.0 + 16.0]),
        ("cross_net(b, layers=1)", vec![(1.0 + 3.0 - 10.0) + 1.0, -2.0 * (2.0 + 4.0 - 12.0) - 2.0]),
        ("layer_norm(a)", vec![1.0 - 1.5 / deviation, 2.0 + 2.0 / deviation]),
    ] {
        let mut case = Case::new(
            &format!("a = numbers(a, size=2)\nb = numbers(b, size=2)\ns = numbers(s)\noutput({layer})"),
            1,
            1,
        );
        case.batch.numbers = vec![vec![3.0, 4.0], vec![1.0, -2.0], vec![2.0]];
        (1..).zip(&mut case.values.dense).for_each(|(number, weight)| *weight = number as f32);
        case.forward(Mode::Score);
        assert_close(case.engine.output(0).0, &expected);
    }
}

#[test]
fn sparse_ops_give_their_formulas() {
    let text = "i = ids(a, b, split=' ', values=[c, d])
                e = embedding(i, dim=2, pool=mean, min_count=2)
                output(e, fm(e), linear(i))";
    let mut case = Case::new(text, 1, 1);
    // One bag of three ids, with the first repeated, and one empty bag.
    case.batch.ids[0] = Bags { keys: vec![7, 9, 7], ends: vec![3, 3], values: vec![1.0, 2.0, -0.5] };
    case.batch.find_keys(&case.graph.schema().tables);
    case.values =
        BatchWeights { dense: vec![100.0], tables: vec![vec![1.0, 2.0, 3.0, 4.0], vec![10.0, 20.0]] };
    case.forward(Mode::Score);
    assert_close(case.engine.output(0).0, &[6.5 / 3.0, 9.0 / 3.0, 0.0, 0.0]);
    assert_close(case.engine.output(1).0, &[2.0 * 11.0 - 0.5 * 5.0 - 11.0]);
    assert_close(case.engine.output(2).0, &[145.0]);
    let mut gradients = Gradients::default();
    case.train(&mut gradients);
    assert_eq!(gradients.counts, [vec![2, 1], vec![]]);
}

#[test]
fn losses_give_their_formulas_even_at_extreme_logits() {
    let softplus = |x: f64| x.exp().ln_1p();
    for (loss, x, expected) in [
        ("log_loss(sigmoid(x), y)", [2.0, 2.0], softplus(2.0) + softplus(-2.0)),
        ("log_loss(sigmoid(x), y)", [500.0, -300.0], 800.0),
        ("log_loss(x, y)", [0.25, 0.5], -(0.75f64.ln() + 0.5f64.ln())),
        ("log_loss(x, y)", [1.0, 1.0], -1e-7f64.ln()),
        ("cross_entropy(softmax(concat(y, x)), y)", [2.0, -500.0], softplus(2.0) + 501.0),
        ("bpr(x, y)", [2.0, -499.0], softplus(-2.0) + 500.0),
        ("rank_loss(x, y, ids(query))", [500.0, -300.0], 800.0),
        ("square_error(x, y, weight=x)", [3.0, 5.0], 3.0 * 9.0 + 5.0 * 16.0),
        ("in_batch_softmax(x, y, scale=2)", [1.0, 3.0], softplus(2.0) + softplus(-6.0)),
    ] {
        let mut case =
            Case::new(&format!("x = numbers(x)\ny = label(y)\noutput(x)\nminimize({loss}, sgd())"), 2, 1);
        (case.batch.numbers, case.batch.group_ends) = (vec![x.to_vec(), vec![0.0, 1.0]], vec![2]);
        assert_close(&[case.summed_loss() as f32], &[expected]);
    }
}

#[test]
fn metrics_read_the_right_columns_and_weights() {
    let text = "p = numbers(p, size=3)\nq = numbers(q, size=2)\nclass = label(class)\ny = label(y)\noutput(p)
                metric(accuracy(p, class), auc(q, y), gauc(q, y, ids(user, split=' ')))";
    let mut case = Case::new(text, 4, 1);
    let p = vec![0.1, 0.2, 0.7, 0.5, 0.3, 0.2, 0.2, 0.6, 0.2, 0.2, 0.6, 0.2];
    let q = vec![0.9, 0.1, 0.8, 0.2, 0.7, 0.3, 0.6, 0.4];
    case.batch.numbers = vec![p, q, vec![2.0, 0.0, 1.0, 2.0], vec![0.0, 1.0, 0.0, 1.0]];
    case.batch.ids[0] = Bags { keys: vec![5, 6, 5], ends: vec![2, 3, 3, 3], values: Vec::new() };
    case.batch.sample_weights = vec![3.0, 1.0, 1.0, 1.0];
    case.forward(Mode::Score);
    let figures = case.observe().unwrap();
    assert_close(
        &["accuracy", "auc", "gauc"].map(|key| figures.get(key).unwrap() as f32),
        &[5.0 / 6.0, 7.0 / 8.0, 1.0],
    );
}

#[test]
fn dropout_drops_its_share_and_differs_by_step_and_trainer() {
    let mut case =
        Case::new("output(dropout(slope_intercept(numbers(x, size=50), 0, 3), rate=0.25))", 400, 1);
    let masks = [(0, 0), (1, 0), (0, 1)].map(|(step, trainer)| {
        case.forward(Mode::Train { pass: 0, seed: 0, step, trainer });
        case.engine.output(0).0.to_vec()
    });
    assert!(masks[0] != masks[1] && masks[0] != masks[2] && masks[1] != masks[2]);
    assert!(masks[0].iter().all(|&item| item == 0.0 || item == 4.0));
    assert!((4750..5250).contains(&masks[0].iter().filter(|&&item| item == 0.0).count()));
}

#[test]
fn a_batch_with_no_rows_gives_zero_gradients() {
    for text in nets() {
        let mut case = Case::new(&text, 5, 1);
        case.gradients();
        case.batch = random_batch(&case.graph, 0);
        let gradients = case.gradients();
        assert!(gradients[0].iter().all(|&gradient| gradient == 0.0) && gradients[1..].concat().is_empty());
        assert_eq!(case.observe().unwrap().examples(), 0);
    }
}

#[test]
fn a_batch_with_no_positions_trains_as_on_zeros() {
    let net = |layer| format!("{INPUTS}minimize(square_error(fc({layer}, size=1, share=head), y), sgd())");
    for layer in SEQUENCE_LAYERS {
        let mut case = Case::new(&net(layer), 50, 1);
        case.gradients();
        for bags in &mut case.batch.ids {
            *bags = Bags { ends: vec![0; bags.ends.len()], ..Bags::default() };
        }
        case.batch.find_keys(&case.graph.schema().tables);
        // Only the last layer's bias learns.
        assert_eq!(case.gradients().concat().iter().filter(|&&it| it != 0.0).count(), 1, "{layer}");
    }
}

#[test]
fn a_sequence_holds_the_last_ids_of_a_list_and_pools_them() {
    let text = "s = sequence(ids(a, split=' ', values=b), dim=2, last=2)
                output(pool(s), pool(s, how=sum), pool(s, how=max), pool(s, how=last))";
    let mut case = Case::new(text, 2, 1);
    case.batch.ids[0] = Bags { keys: vec![5, 7, 9], ends: vec![3, 3], values: vec![1.0, 2.0, 1.0] };
    case.batch.find_keys(&case.graph.schema().tables);
    case.values.tables = vec![vec![100.0, 100.0, 1.0, -3.0, -4.0, -5.0]];
    case.forward(Mode::Score);
    for (output, [a, b]) in [[-1.0, -5.5], [-2.0, -11.0], [2.0, -5.0], [-4.0, -5.0]].into_iter().enumerate() {
        assert_close(case.engine.output(output).0, &[a, b, 0.0, 0.0]);
    }
}

#[test]
fn the_first_layer_that_is_not_finite_is_named() {
    let text =
        format!("{INPUTS}big = mul(g, g)\nminimize(square_error(fc(big, size=1), y, weight=w), sgd())");
    let mut case = Case::new(&text, 4, 1);
    case.batch.numbers[2][9] = 1e30;
    case.forward(TRAIN);
    let error = case.observe().unwrap_err().to_string();
    assert!(error.starts_with("`big` is not finite: it holds inf"), "{error}");
    case.batch.numbers[1][0] = -1.0;
    assert!(case.observe().unwrap_err().to_string().starts_with("`w` gives a row the weight -1"));
}
