//! What a net reads otherwise than the net whose weights it starts from, although all shapes fit.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::net::{Graph, IdColumn, listed};
use crate::ops::NodeClass;

/// A column that is looked up in a table, with its id input's node.
type TableInput = (IdColumn, usize);

/// A warning for each change. `rows` tells how many rows of a table were loaded, and `follows_columns`
/// that layers with more inputs had their weights moved along with the columns.
pub(super) fn changed_inputs(
    old: &Graph,
    new: &Graph,
    rows: impl Fn(&str) -> usize,
    follows_columns: bool,
) -> Vec<String> {
    let mut warnings = Vec::new();
    let new_tables = lookups(new);
    for (table, before) in lookups(old).into_iter().filter(|(table, _)| rows(table) > 0) {
        let Some(now) = new_tables.get(table) else { continue };
        let rules: HashSet<u64> = now.iter().map(|(column, _)| column.key_rule).collect();
        let lost: Vec<&TableInput> =
            before.iter().filter(|(column, _)| !rules.contains(&column.key_rule)).collect();
        let Some((first, old_node)) = lost.first() else { continue };
        let (_, new_node) = now.iter().find(|(column, _)| column.name == first.name).unwrap_or(&now[0]);
        warnings.push(format!(
            "this net cannot reach the rows of table {table:?} that were learned for {}: it has {} \
             where that run had {}. Read the ids as before, or they start anew",
            listed(lost.iter().map(|(column, _)| format!("column {:?}", column.name)).collect()),
            new.call_text(*new_node),
            old.call_text(*old_node),
        ));
    }
    let [was, is] = [old, new].map(|graph| graph.number_style().reading as u8);
    if was != is {
        warnings.push(format!(
            "that run read its cells by the rules of reading={was}, and this net has reading={is}, \
             so some may now give other ids or numbers. To keep them, put reading={was} in data(...)"
        ));
    }
    warnings.extend(reordered_embeddings(old, new, follows_columns));
    warnings.extend(changed_numbers(old, new));
    warnings
}

fn lookups(graph: &Graph) -> BTreeMap<&str, Vec<TableInput>> {
    let (columns, mut tables) = (graph.id_columns(), BTreeMap::<_, Vec<_>>::new());
    for used in graph.layers().filter_map(|(_, layer)| layer.table.as_ref()) {
        let of_node = |&node: &usize| columns[&node].iter().map(move |column| (column.clone(), node));
        tables.entry(used.table.name.as_str()).or_default().extend(used.ids.iter().flat_map(of_node));
    }
    tables
}

/// The layer above an embedding knows its columns by their places.
fn reordered_embeddings(old: &Graph, new: &Graph, follows_columns: bool) -> Vec<String> {
    let orders = |graph: &Graph| -> BTreeMap<String, Vec<String>> {
        let columns = graph.id_columns();
        let order =
            |ids: &[usize]| ids.iter().flat_map(|node| &columns[node]).map(|it| it.name.clone()).collect();
        let embeddings = graph.nodes().filter(|(_, node)| node.call == "embedding");
        embeddings.map(|(_, node)| (node.name.clone(), order(&node.arguments.get("ids").nodes()))).collect()
    };
    let before = orders(old);
    let warning = |(name, now): (String, Vec<String>)| {
        let before = before.get(&name).filter(|before| !follows_columns || before.len() >= now.len())?;
        let known: HashSet<&String> = before.iter().collect();
        let (was, moved) = before.iter().zip(&now).find(|(was, is)| was != is && known.contains(is))?;
        Some(format!(
            "`{name}` has column {moved:?} where that run had {was:?}, so the loaded weights above it \
             meet another column's rows. Keep the columns in their order"
        ))
    };
    orders(new).into_iter().filter_map(warning).collect()
}

fn changed_numbers(old: &Graph, new: &Graph) -> Vec<String> {
    let before: HashMap<&str, usize> = old.nodes().map(|(index, node)| (node.name.as_str(), index)).collect();
    let mut warnings = Vec::new();
    for (index, node) in
        new.nodes().filter(|(_, node)| node.class() == NodeClass::Dense && node.layer().is_none())
    {
        let Some(&was) = before.get(node.name.as_str()) else { continue };
        if old.node(was).arguments.values != node.arguments.values {
            let (name, was, is) = (&node.name, old.call_text(was), new.call_text(index));
            warnings
                .push(format!("the loaded weights were trained on `{name}` = {was}, but this net has {is}"));
        }
    }
    warnings
}
