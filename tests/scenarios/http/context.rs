//! A context's columns are computed once, and must still give the scores of rows that spell them out.

use serde_json::{Map, Value, json};

use super::client::HttpClient;
use super::serve;
use crate::support::{Folder, Rng, largest_difference, number};

/// Every kind of input, a tower and a sequence that may be shared whole, and a first layer that is shared in part.
const NET: &str = r#"
data(format=jsonl)
y = label(label)
pairs = cross_ids(ids([user, place]), ids(item))
slots = embedding([ids([user, item, place]), bucketize(age, edges=[30, 50]), time(when), pairs], dim=8, init=0.3)
tags = embedding(ids(tags, values=shares), dim=8, init=0.3)
history = sequence(ids(history), dim=8, init=0.3)
tower = mlp([pool(transformer(history), how=last), tags], sizes=[16])
interest = attention(embedding(ids(item), dim=8, init=0.3), history, sizes=[8])
place = embedding(ids(place), dim=4, init=0.3)
hidden = mlp([slots, numbers([age, price], transform=log1p), tower, place, interest], sizes=[128, 32])
p = fc(hidden, size=1, act=sigmoid)
output(p)
minimize(log_loss(p, y), adam(lr=0.003))
"#;

fn row(rng: &mut Rng) -> Map<String, Value> {
    let mut list = |most| (0..rng.below(most)).map(|_| rng.below(20)).collect::<Vec<_>>();
    let (tags, history) = (list(4), list(9));
    let row = json!({
        "label": rng.below(2), "user": rng.below(9), "item": rng.below(20), "place": rng.below(5),
        "age": 18 + rng.below(50), "price": rng.fraction(), "when": 1_700_000_000 + rng.below(1 << 20),
        "shares": tags.iter().map(|tag| tag % 3 + 1).collect::<Vec<_>>(), "tags": tags, "history": history,
    });
    row.as_object().unwrap().clone()
}

#[test]
fn any_columns_may_be_in_the_context() {
    const GROUPS: [&[&str]; 8] = [
        &["user"],
        &["item"],
        &["place"],
        &["age"],
        &["price"],
        &["when"],
        &["tags", "shares"],
        &["history"],
    ];
    let (folder, mut rng) = (Folder::new(), Rng::new(1));
    folder.write("net", NET);
    folder.write("rows", (0..600).map(|_| json!(row(&mut rng)).to_string() + "\n").collect::<String>());
    folder.run("train --net net --train-data rows --batch-size 100 --passes 1 --out run").ok();
    let (_server, endpoint) = serve(&folder, "--model run --target p,tower");
    let mut client = HttpClient::connect(&endpoint);
    let mut scores = |request: Value| {
        let reply = client.predict(request).json();
        let numbers = |it: &Value| [vec![it["p"].clone()], it["tower"].as_array().unwrap().clone()].concat();
        reply["predictions"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(numbers)
            .map(|it| number(&it))
            .collect::<Vec<_>>()
    };
    for chosen in (0..1 << GROUPS.len()).step_by(5) {
        let is_shared =
            |name: &str| (0..GROUPS.len()).any(|at| chosen >> at & 1 == 1 && GROUPS[at].contains(&name));
        let (mut context, count) = (row(&mut rng), if chosen % 4 == 0 { 70 } else { 3 });
        context.retain(|name, _| is_shared(name));
        let mut own: Vec<_> = (0..count).map(|_| row(&mut rng)).collect();
        own.iter_mut().for_each(|row| row.retain(|name, _| !is_shared(name)));
        let whole: Vec<Map<_, _>> =
            own.iter().map(|own| own.clone().into_iter().chain(context.clone()).collect()).collect();
        let shared = scores(json!({"context": context, "instances": own}));
        assert_eq!(shared.len(), count * 17);
        assert!(largest_difference(&shared, &scores(json!({"instances": whole}))) <= 1e-6, "{context:?}");
        assert_eq!(scores(json!({"context": context, "instances": [own[1]]})), shared[17..34]);
    }
}
