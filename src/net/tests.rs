use super::*;
use crate::data::{IdInput, LabelRole, NumberInput};
use crate::error::ErrorKind;
use crate::math::{Rule, random};
use crate::store::Init;

const FLEET_SYNC: &str = include_str!("../../examples/nets/fleet-sync.net");
const REFERENCE_NETS: [&str; 4] = [
    include_str!("../../examples/nets/ctr-dnn.net"),
    include_str!("../../examples/nets/ctr-lr.net"),
    include_str!("../../examples/nets/two-tower.net"),
    FLEET_SYNC,
];

const EVERY_CALL: &str = r#"
data(format=csv, separator=";", header=true,
     columns=[clicked, kind, "user id", 商品, tags, "tag weights", f01..f12, 'a..b', "say \"hi\"\u{1}"])
y     = label(clicked, positive=[yes, ">50K"], negative=no)  # a comment
kind  = label(kind)
x     = numbers(f01..f03, "a..b", transform=log1p, mean=[0, -1.5, 2, 1e-3], std=[1, 2, 3, 4])
w     = numbers(f12)
user  = ids("user id", buckets=1e6)
tags  = ids(tags, split="|", values="tag weights")
bins  = bucketize(f04..f05, edges=[[0, 1], [1..4]])
text  = words(f06, ngrams=2)
when  = time(f07, parts=[hour, date], format="%d.%m.%Y %H:%M", offset="+05:30")
pairs = ids(f08, split="|", value_after=":")
e     = embedding([user, tags, bins, cross_ids(user, ids(商品))], dim=4, pool=mean, min_count=2,
                  max_rows=1_000, ttl_steps=50, optimizer=adagrad(lr=0.1, l2=1e-5))
deep  = mlp([e, x], sizes=[8, 4], dropout=0.1, share=tower)
twin  = mlp([e, x], sizes=[8, 4], share=tower)
bent  = piecewise_linear(x, edges=[[0, 1], [-1, 0.5, 3], [1..4], [0, 1e9]])
cross = layer_norm(cross_net([batch_norm(x), bent, log_count([user, tags], max_rows=1e6)], layers=2))
score = sigmoid(add(linear(tags, optimizer=ftrl(l1=0.1)), fm(e), fc([deep, cross], size=1),
                    mul(dot(deep, twin), cos_sim(deep, normalize(twin), scale=5))))
class = fc(dropout(concat(deep, x), rate=0.5), size=3, act=softmax)
mixed = mix(class, [deep, fc(x, size=4, act=gelu), mlp(x, sizes=[3, 4], act=prelu)])
liked = slice(interact(e, mixed, sub(silu(twin), stop_gradient(deep))), start=2, size=1)
seen  = sequence(ids(f09..f10, split=" "), dim=2, last=9, min_count=2)
taste = add(attention(deep, seen, softmax=false), pool(gru(transformer(mul(seen, twin), heads=2, dropout=0.1), size=4)))
grade = label(f11, missing=skip)
ranked = rank_loss(liked, grade, user)
sample(y, keep_negatives=0.25)
output(score, class, taste)
minimize([log_loss(score, y, weight=w), cross_entropy(class, kind), in_batch_softmax(deep, twin, item=user),
          square_error(slope_intercept(score, slope=2), w), bpr(liked, score), ranked, next_item(seen, seen)],
         sgd(clip=1, warmup_steps=5, decay=cosine, decay_steps=1e3, weight_decay=0.01), weights=[1, 0.5, 0.1, 0, 1, 1, 1])
metric(ndcg(liked, grade, user, k=5), mean(ranked))
metric(auc(score, y, slide_steps=5), gauc(score, y, user), kind_accuracy=accuracy(class, kind))
metric(recall(deep, twin, user, k=5), rmse(score, y), calibration(score, y, weight=w))
defaults(batch_size=32, holdout=0.1, early_stop=auc, patience=3)
"#;

fn parse(text: &str) -> Graph {
    Graph::parse(text, "test.net").unwrap_or_else(|error| panic!("{error}"))
}

fn refusal(text: &str) -> String {
    let error = Graph::parse(text, "test.net").err().unwrap_or_else(|| panic!("accepted: {text}"));
    assert_eq!(error.kind(), ErrorKind::Input);
    error.to_string()
}

fn weight_names(graph: &Graph) -> Vec<String> {
    let spec = graph.spec(0);
    spec.tensors
        .into_iter()
        .map(|tensor| tensor.name)
        .chain(spec.tables.into_iter().map(|table| table.name))
        .collect()
}

fn names(list: &str) -> Vec<String> {
    expand_names(list).unwrap()
}

fn assert_round_trip(graph: &Graph) {
    let again = parse(&graph.text());
    assert_eq!(again.text(), graph.text());
    assert_eq!(again.spec(7), graph.spec(7));
    assert_eq!(again.schema(), graph.schema());
    assert_eq!((again.metrics(), again.outputs()), (graph.metrics(), graph.outputs()));
    assert_eq!(again.with_defaults(Default::default()), graph.with_defaults(Default::default()));
}

#[test]
fn canonical_text_parses_back_to_the_same_graph() {
    for text in REFERENCE_NETS.into_iter().chain([EVERY_CALL]) {
        let graph = parse(text);
        assert_round_trip(&graph);
        assert_round_trip(&graph.for_model());
        assert_round_trip(&graph.for_training().unwrap());
        assert_round_trip(&graph.for_targets(&[], None).unwrap().0);
    }
}

#[test]
fn every_call_is_tested_and_documented() {
    let manual = include_str!("../../docs/nets.md");
    let written = REFERENCE_NETS.concat() + &parse(EVERY_CALL).text() + EVERY_CALL;
    for call in crate::ops::CALLS {
        assert!(written.contains(&format!("{}(", call.name)), "{} is not tested", call.name);
        assert!(manual.contains(&format!("`{}(", call.name)), "{} is not documented", call.name);
        for parameter in call.parameters.iter().skip(2) {
            let is_named = manual.contains(&format!("{}=", parameter.name)) || parameter.name == "group";
            assert!(is_named, "{}= of {} is not documented", parameter.name, call.name);
        }
    }
}

#[test]
fn canonical_text_is_frozen() {
    let expected = "\
data(format=tsv, columns=[label, I1..I13, C1..C26], labels=[label])
y = label(label, classes=2)
dense = numbers(I1..I13, size=1, transform=log1p)
click.ids = ids(C1..C26)
click.linear = linear(click.ids, size=1, pool=sum, table=click.linear, init=0.0, min_count=1)
click.fc = fc(dense, size=1, act=none, share=click.fc)
click.add = add(click.linear, click.fc)
click = sigmoid(click.add)
minimize.log_loss = log_loss(click, y)
minimize.adagrad = adagrad(lr=0.05, l2=0.0, epsilon=1e-10)
metric.auc = auc(click, y, slide_steps=0)
output(click)
minimize([minimize.log_loss], minimize.adagrad, weights=[1.0])
metric(auc=metric.auc)
defaults(batch_size=1000, passes=1, shuffle_buffer=100000)
";
    assert_eq!(Graph::parse_stored(REFERENCE_NETS[1], "stored").unwrap().text(), expected);
    assert_eq!(parse(REFERENCE_NETS[1]).text(), expected.replacen("])", "], reading=2)", 1));
}

#[test]
fn weights_have_readable_names_and_the_stated_first_values() {
    let graph = parse(&builtin_ctr_dnn(Some(4), Some(1000)));
    let layers = ["click", "hidden.1", "hidden.2", "hidden.3"];
    let tensors = layers.iter().flat_map(|layer| [format!("{layer}.bias"), format!("{layer}.weight")]);
    assert_eq!(weight_names(&graph), tensors.chain(["slots".into()]).collect::<Vec<_>>());
    let spec = graph.spec(0);
    assert_eq!(
        (&spec.tensors[3].shape[..], spec.tensors[2].init),
        (&[26 * 4 + 13, 400][..], Init::Constant(0.0))
    );
    assert_eq!(spec.tensors[3].init, Init::Uniform((6.0f32 / 517.0).sqrt()));
    assert_eq!(spec.tables[0].init, Init::Uniform(0.01));
    assert_eq!(spec.tables[0].optimizer.rule, Rule::Adam { beta1: 0.9, beta2: 0.999, epsilon: 1e-8 });
    assert!(matches!(&graph.schema().ids[0], IdInput::Ids(ids) if ids.buckets == Some(1000)));
    assert_eq!(parse(REFERENCE_NETS[1]).spec(0).tables[0].init, Init::Constant(0.0));
}

#[test]
fn a_tables_name_does_not_depend_on_its_place() {
    let (a, b) = ("embedding(ids(user), dim=2)", "embedding(ids(item), dim=3)");
    let spec = |first, second| parse(&format!("both = concat({first}, {second})\noutput(both)")).spec(0);
    assert_eq!(spec(a, b), spec(b, a));
    assert_eq!(spec(a, b).tables[1].name, "both.embedding.user");
}

#[test]
fn later_calls_take_a_tables_settings_from_the_first() {
    let graph = parse(
        "a = embedding(ids(p, space=s), dim=2, table=t, init=0.5, min_count=3, optimizer=sgd(lr=2))
         b = embedding(ids(q, space=s), dim=2, table=t)
         output(a, b)",
    );
    assert_eq!(graph.schema().tables, [[0, 1]]);
    assert_eq!(graph.for_targets(&names("b"), None).unwrap().0.spec(0), graph.spec(0));
}

#[test]
fn a_labels_role_follows_from_its_uses() {
    let role = |statement: &str| {
        let text = format!("y = label(y)\nx = numbers(x)\noutput(x)\n{statement}");
        match &parse(&text).schema().numbers[0] {
            NumberInput::Label(label) => label.role,
            NumberInput::Numbers(_) => unreachable!(),
        }
    };
    assert_eq!(role("minimize(square_error(x, y), sgd())\nmetric(rmse(x, y))"), LabelRole::Real);
    assert_eq!(role("minimize(square_error(x, y), sgd())\nmetric(auc(x, y))"), LabelRole::Binary);
    assert_eq!(role("minimize(log_loss(sigmoid(x), y), sgd())"), LabelRole::Rate);
    assert_eq!(role("data(reading=1)\nminimize(log_loss(sigmoid(x), y), sgd())"), LabelRole::Binary);
    assert_eq!(role("minimize(cross_entropy(fc(x, 2, softmax), y), sgd())"), LabelRole::Binary);
    assert_eq!(role("minimize(cross_entropy(fc(x, 5, softmax), y), sgd())"), LabelRole::Class(5));
    assert_eq!(role("sample(y, keep_negatives=0.5)"), LabelRole::Binary);
}

#[test]
fn unused_layers_draw_one_warning_cost_nothing_and_can_be_targets() {
    let graph = parse(FLEET_SYNC);
    assert_eq!(graph.warnings(), ["no loss, metric or output uses `fc_1`, `fc_2`; training leaves them out"]);
    let trained = weight_names(&graph.for_training().unwrap());
    assert_eq!(trained, names("fc_0.bias,fc_0.weight,y_predict.bias,y_predict.weight"));
    let (pruned, notes) = graph.for_targets(&names("fc_2"), None).unwrap();
    assert_eq!(weight_names(&pruned).len(), 6);
    assert_eq!(notes, ["the loss does not train `fc_1`, `fc_2`, so the weights there are the initial ones"]);
    for text in &REFERENCE_NETS[..3] {
        assert_eq!(parse(text).warnings(), [""; 0]);
    }
}

#[test]
fn feeds_are_checked_against_the_targets() {
    let graph = parse(FLEET_SYNC);
    let export = |feeds, targets| graph.for_targets(&names(targets), Some(&names(feeds)));
    let (pruned, notes) = export("x,y", "y_predict").unwrap();
    assert_eq!(notes, ["`y` is not needed for y_predict, so the model does not read it"]);
    assert_eq!((pruned.schema().numbers.len(), pruned.schema().label_columns), (1, names("label")));
    assert!(export("x1..x13", "y_predict").unwrap().1.is_empty());
    for (feeds, targets, expected) in [
        ("x", "y", "the target `y` is not computed by the net: it is an input"),
        ("x", "y", "use --target y_predict"),
        ("y", "y_predict", "y_predict needs the input `x`, read from x1..x13; add it to --feed"),
        ("fc_0", "y_predict", "`fc_0` is neither"),
        ("x", "y_pred1ct", "did you mean `y_predict`?"),
        ("x", "metric.auc", "a target must be a layer"),
    ] {
        let error = export(feeds, targets).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn an_error_shows_the_line_a_caret_and_the_nearest_name() {
    let text = "# 注释\r\n商品 = numbers(x)\r\nh = fc(商品, szie=3)\r\n";
    let expected = "\
test.net:3:12: fc has no argument `szie`; did you mean `size`?
 3 | h = fc(商品, szie=3)
   |              ^^^^";
    assert_eq!(refusal(text), expected);
}

#[test]
fn mistakes_are_named() {
    let start = "data(columns=[label, price, item, user])\ny = label(label)\nx = numbers(price, price)\n";
    for (text, expected) in [
        ("h = fcc(x, size=1)", "there is no call `fcc`; did you mean `fc`?"),
        ("hidden = fc(x, 1)\noutput(hiden)", "`hiden` is not defined; did you mean `hidden`?"),
        ("output(h)\nh = fc(x, 1)", "used before it is defined"),
        ("h = numbers(prise)", "no column `prise`; did you mean `price`?"),
        ("h = embedding(item, dim=2)", "read it with ids(item)"),
        ("h = fc(ids(item), size=2)", "look ids up with embedding"),
        ("h = fc(x)", "fc needs `size`"),
        ("h = fc(x, size=0)", "`size` must be a whole number from 1 to 1048576, not `0`"),
        (
            "h = fc(x, size=1, act=rleu)",
            "one of none, relu, tanh, sigmoid, softmax, gelu, silu, prelu, not `rleu`",
        ),
        ("h = fc(x, size=1, size=2)", "`size` is given twice"),
        ("h = fc(x, size=1, act=softmax)", "a softmax of one number is always 1"),
        ("h = mlp(x, sizes=4, 2)", "put a list in [brackets]"),
        ("h = fc(x, size=1", "this `(` is never closed"),
        ("h = fc(x, size=1\noutput(h)", "missing at the end of an earlier line"),
        ("h = fc(x + x, size=1)", "use add and mul"),
        ("h = ids(user id)", "a name with spaces needs quotes"),
        ("h = ids(“user”)", "write the plain `\"` in place of `“`"),
        ("h = ids(\"user)", "this quote is not closed"),
        ("h = ids(C1..D3)", "is not a range"),
        ("h = bucketize(price, edges=[-3..3])", "is not a range"),
        ("h = bucketize(price, edges=[2, 1])", "edges must rise"),
        ("h = bucketize(price, edges=[[1], [2]])", "one for each of the 1 columns, not 2"),
        ("h = numbers(price, mean=[1, 2])", "one item for each of the 1 numbers"),
        ("h = numbers(price, std=0)", "a number above 0"),
        ("h = slope_intercept(x, slope=nan)", "a finite number"),
        ("x = numbers(price)", "`x` is defined twice"),
        ("h = add(x, fc(x, 3))", "`x` has width 2 and `h.fc` has width 3"),
        ("h = mix(x, [x, x, x])", "a gate item for each of its 3 inputs"),
        ("h = mix(x, [x, y])", "`x` has width 2 and `y` has width 1"),
        ("h = interact(x, embedding(ids(item, user), 3))", "have 2 items and those of `h.embedding` 3"),
        ("h = interact(x)", "two vectors or more"),
        ("h = slice(x, 1, 2)", "the items 1 to 2, counted from 0, but `x` has width 2"),
        (
            "a = rank_loss(y, y, ids(user))\nb = rank_loss(y, y, ids(item))",
            "one group only, and `a` has another",
        ),
        ("metric(mean(x))", "one value a row"),
        ("o = adam(decay=cosine)", "decay= needs decay_steps="),
        ("o = sgd(decay_steps=9)", "decay_steps= needs decay=linear"),
        ("h = fm(x)", "fm takes an embedding"),
        ("a = fc(x, 1, share=s)\nb = fc(x, 2, share=s)", "`s.weight` has shape [2, 1] in an earlier call"),
        ("a = embedding(ids(item), 2, table=t)\nb = embedding(ids(user), 2, table=t)", "another space"),
        ("a = embedding(ids(item), 2, table=t)\nb = embedding(ids(item), 3, table=t)", "rows of 2 in `a`"),
        ("a = linear(ids(item), table=t)\nb = linear(ids(item), table=t, init=1)", "another init="),
        ("l = log_loss(add(fc(x, 1), linear(ids(item))), y)", "put this score through sigmoid"),
        ("l = log_loss(fc(x, 2, softmax), y)", "use cross_entropy"),
        ("l = cross_entropy(fc(x, 2), y)", "act=softmax"),
        ("l = cross_entropy(fc(x, 3, softmax), y)\nmetric(auc(fc(x, 1), y))", "`y` has 3 classes elsewhere"),
        ("l = square_error(y, y, weight=x)", "one value a row"),
        ("minimize(fc(x, 1), sgd())", "must be a loss"),
        ("minimize(square_error(y, y), adam)", "write adam()"),
        ("auc(y, y)", "write metric(auc(...))"),
        ("metric(auc(y, y), auc(y, y))", "the key `auc` is taken"),
        ("output(x)\nmetric(auc(y, y))\ndefaults(early_stop=AUC)", "did you mean `auc`?"),
        ("l = label(label, positive=a, negative=[b, a])", "both positive and negative"),
        ("data(format=csv)", "a net has one data(...)"),
        ("", "name its result with output(...)"),
    ] {
        let error = refusal(&format!("{start}{text}"));
        assert!(error.contains(expected), "{text}\n{error}");
    }
}

#[test]
fn limits_are_refused_by_name() {
    let many =
        |line: &str, count| (0..count).map(|at| line.replace('N', &format!("n{at}"))).collect::<String>();
    for (text, expected) in [
        ("#".repeat((16 << 20) + 1), "at most 16 MiB"),
        (format!("x = {}", "concat(".repeat(100_000)), "at most 64 deep"),
        (format!("x = add({}", "[".repeat(100_000)), "at most 64 deep"),
        ("x = ids(C1..C18446744073709551615)".into(), "at most 100000 names"),
        (many("N = ids(1..100000)\n", 11), "at most 1000000 names"),
        (format!("x = ids({0}1..{0}99999)", "c".repeat(400)), "ranges may hold at most 16 MiB"),
        (format!("x = ids({})", "c".repeat(1025)), "at most 1024 bytes"),
        (many("N = label(y)\n", 10_001), "at most 10000 calls"),
        ("x = numbers(1..100000, size=1048576)".into(), "at most 1048576 values a row"),
        ("a = ids(1..100000)\nx = cross_ids(a, a)".into(), "at most 1048576 values a row"),
        ("x = fc(numbers(x, size=1048576), size=1048576)".into(), "at most 1073741824 dense weights"),
    ] {
        let error = refusal(&text);
        assert!(error.contains(expected) && error.len() < 1000, "{error}");
    }
}

#[test]
fn a_net_file_reads_alike_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let read = |bytes: Vec<u8>| {
        std::fs::write(folder.path().join("a.net"), bytes).unwrap();
        read_text(&folder.path().join("a.net"))
    };
    let marked = format!("\u{feff}{}", EVERY_CALL.replace('\n', "\r\n"));
    for bytes in [
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ] {
        assert_eq!(parse(&read(bytes).unwrap()).text(), parse(EVERY_CALL).text());
    }
    let error = read(b"\nx = ids(caf\xe9)".to_vec()).unwrap_err().to_string();
    assert!(error.contains("a.net:2: this is not UTF-8"), "{error}");
}

#[test]
fn ranges_expand_and_fold_back() {
    let all = names("a, f08..f11,9..10,C1..3");
    assert_eq!(all, ["a", "f08", "f09", "f10", "f11", "9", "10", "C1", "C2", "C3"]);
    assert_eq!(spell_each(&all).join(", "), "a, f08..f11, 9, 10, C1..C3");
    assert!(expand_names("a,,b").is_err() && expand_names("C3..C1").is_err());
}

#[test]
fn damaged_nets_are_refused_or_round_trip() {
    const PIECES: [&str; 20] = [
        "(", ")", "[", "]", ",", "=", "\"", "\\", "..", "\n", "#", "0", "-1", "1e99", "é", "\u{1b}", "x",
        "y", "e", " ",
    ];
    let mut accepted = 0;
    for seed in 0..3000 {
        let mut draws = 0..;
        let mut below = |bound: usize| random::below(seed, draws.next().unwrap(), bound as u64) as usize;
        let source = if seed % 2 == 0 { EVERY_CALL } else { REFERENCE_NETS[below(4)] };
        let mut words: Vec<&str> = source.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
        for _ in 0..1 + below(2) {
            let at = below(words.len());
            match below(3) {
                0 => words[at] = "",
                1 => words[at] = words[below(words.len())],
                _ => words.insert(at, PIECES[below(PIECES.len())]),
            }
        }
        match Graph::parse(&words.concat(), "test.net") {
            Ok(graph) => {
                accepted += 1;
                assert_round_trip(&graph);
                assert!(!graph.describe().contains('\u{1b}') && graph.warnings().len() <= 2);
            }
            Err(error) => assert!(!error.to_string().contains('\u{1b}'), "seed {seed}"),
        }
    }
    assert!(accepted > 100, "only {accepted} damaged nets reached the checks of the graph");
}
