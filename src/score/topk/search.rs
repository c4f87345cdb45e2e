//! Takes the queries through the search, and prints what it finds.

use std::io::{self, Write};
use std::path::PathBuf;

use super::exclusions::Exclusions;
use super::items::{ItemIds, Items};
use super::tower::Tower;
use crate::data::DataSource;
use crate::error::{Error, Result};
use crate::math::nearest::ScoredItem;
use crate::model::ModelFiles;
use crate::score::decimal;
use crate::team::Team;

/// With a large `k`, fewer queries are searched together, so that they have about this many results.
const RESULTS_AT_ONCE: usize = 1 << 20;
const PRINTED_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default)]
pub(crate) struct TopKRequest {
    pub model: PathBuf,
    pub queries: DataSource,
    pub items: DataSource,
    /// Has no patterns if nothing is excluded.
    pub excluded: DataSource,
    pub id: String,
    pub k: usize,
    pub keep: Vec<String>,
    pub targets: Vec<String>,
}

/// One query's result.
pub(super) struct Found<'a> {
    /// With a tab after each cell.
    pub kept: &'a [u8],
    pub best: &'a [ScoredItem],
    pub ids: &'a ItemIds,
}

/// Writes one line for each query and item. The inner error is that of `out`, which the caller judges.
pub(crate) fn print_topk(request: &TopKRequest, team: &Team, out: &mut dyn Write) -> Result<io::Result<()>> {
    let (mut text, mut outcome) = (Vec::new(), Ok(()));
    let searched = search(request, team, &mut |Found { kept, best, ids }| {
        for found in best {
            text.extend_from_slice(kept);
            text.extend_from_slice(ids.text(found.item));
            text.push(b'\t');
            decimal::print(found.score, &mut text);
            text.push(b'\n');
        }
        if text.len() >= PRINTED_BYTES {
            outcome = out.write_all(&text);
            text.clear();
        }
        outcome.is_ok()
    });
    let outcome = outcome.and_then(|()| out.write_all(&text)).and_then(|()| out.flush());
    searched.map(|()| outcome)
}

/// Gives `take` each query's result, in order, for as long as it says to go on.
pub(super) fn search(
    request: &TopKRequest,
    team: &Team,
    take: &mut dyn FnMut(Found<'_>) -> bool,
) -> Result<()> {
    request.check()?;
    let weights = ModelFiles::load(&request.model)?.1;
    let [queries, items] = Tower::pair(&weights, &request.targets, team)?;
    let Items { vectors, ids } =
        Items::read(items, &request.items, &request.id, team).map_err(|error| error.at("--items"))?;
    let mut exclusions = Exclusions::default();
    if !request.excluded.patterns.is_empty() {
        let columns = [&request.keep[..], std::slice::from_ref(&request.id)].concat();
        exclusions =
            Exclusions::read(weights.graph().schema().layout, &request.excluded, columns, &ids, team)
                .map_err(|error| error.at("--exclude"))?;
    }
    let (dim, at_once) = (queries.dim(), RESULTS_AT_ONCE.div_ceil(request.k.min(vectors.len())));
    let mut has_excluded = false;
    let read = queries.read(&request.queries, request.keep.clone(), team, &mut |batch, kept| {
        for (queries, kept) in batch.chunks(at_once * dim).zip(kept.chunks(at_once)) {
            let excluded: Vec<_> = kept.iter().map(|kept| exclusions.of(kept)).collect();
            has_excluded |= excluded.iter().any(|items| !items.is_empty());
            let is_excluded =
                |query: usize, item: u32| excluded[query].binary_search_by_key(&item, |pair| pair.1).is_ok();
            let results = vectors.search(team, queries, request.k, &is_excluded);
            if !kept.iter().zip(&results).all(|(kept, best)| take(Found { kept, best, ids: &ids })) {
                return Ok(false);
            }
        }
        Ok(true)
    });
    read.map_err(|error| error.at("--data"))?;
    if !has_excluded && !exclusions.is_empty() {
        log::warn!("no row of --exclude has the --keep cells of a query, so nothing was excluded");
    }
    Ok(())
}

impl TopKRequest {
    fn check(&self) -> Result<()> {
        let sources = [&self.queries, &self.items, &self.excluded];
        let on_stdin = sources.iter().flat_map(|source| &source.patterns).filter(|pattern| *pattern == "-");
        let fault = if self.queries.patterns.is_empty() {
            "--data is needed: the queries, as a file, a folder, a glob, or - for standard input"
        } else if self.items.patterns.is_empty() {
            "--items is needed: the rows of the items to choose from"
        } else if self.k == 0 {
            "--k must be at least 1"
        } else if self.keep.is_empty() && !self.excluded.patterns.is_empty() {
            "--exclude needs --keep, the columns by which its rows name a query, as in --keep user"
        } else if self.keep.contains(&self.id) && !self.excluded.patterns.is_empty() {
            "--exclude needs one column for the query and another for the item, but --keep and --id share one"
        } else if on_stdin.count() > 1 {
            "standard input can be read only once; give files to all but one of --data, --items and --exclude"
        } else {
            return Ok(());
        };
        Err(Error::input(fault))
    }
}
