//! `topk` from Rust.

use std::path::{Path, PathBuf};

use super::search::{Found, TopKRequest, search};
use crate::error::Error;
use crate::math;
use crate::options::values::all_cores;
use crate::team::Team;

/// A search for each query's best items, which finds what `sculler topk` prints.
///
/// Each setting has the meaning and the default of the flag with its name.
///
/// ```no_run
/// let search = sculler::TopK::new("sculler-out", "item").data("users.csv").items("items.csv");
/// search.k(10).keep(&["user"]).exclude("plays.csv").run(|found| {
///     println!("{} may like {:?}", found.kept[0], found.items);
/// })?;
/// # Ok::<(), sculler::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is searched until `run`"]
pub struct TopK {
    request: TopKRequest,
    threads: usize,
}

/// One query's best items.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Matches {
    /// The query's cells of the columns in [`TopK::keep`].
    pub kept: Vec<String>,
    /// Each item's id and score, the best first.
    pub items: Vec<(String, f32)>,
}

impl TopK {
    /// `model` is a model file, the folder of a finished run, or a published folder.
    /// `id` is the column that names an item.
    pub fn new(model: impl Into<PathBuf>, id: &str) -> Self {
        let request = TopKRequest { model: model.into(), id: id.into(), k: 20, ..TopKRequest::default() };
        Self { request, threads: all_cores() }
    }

    /// Adds a file, a folder or a glob of queries.
    pub fn data(mut self, data: impl AsRef<Path>) -> Self {
        self.request.queries.patterns.push(data.as_ref().to_string_lossy().into_owned());
        self
    }

    /// Adds a file, a folder or a glob of items to choose from.
    pub fn items(mut self, data: impl AsRef<Path>) -> Self {
        self.request.items.patterns.push(data.as_ref().to_string_lossy().into_owned());
        self
    }

    /// Adds rows that each name a query, by the kept columns, and an item that it must not be given.
    pub fn exclude(mut self, data: impl AsRef<Path>) -> Self {
        self.request.excluded.patterns.push(data.as_ref().to_string_lossy().into_owned());
        self
    }

    /// How many items each query gets.
    pub fn k(mut self, k: usize) -> Self {
        self.request.k = k;
        self
    }

    /// The columns of a query that come with its result.
    pub fn keep(mut self, columns: &[&str]) -> Self {
        self.request.keep = columns.iter().map(|&column| column.into()).collect();
        self
    }

    /// The query's layer and the item's.
    pub fn target(mut self, query: &str, item: &str) -> Self {
        self.request.targets = vec![query.into(), item.into()];
        self
    }

    /// Changes speed, never results.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Calls `on_query` on this thread for each query, in order. Warnings go to the `log` crate.
    pub fn run(&self, mut on_query: impl FnMut(Matches)) -> Result<(), Error> {
        if self.threads == 0 {
            return Err(Error::input("a search needs at least one thread"));
        }
        math::select_kernel()?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        search(&self.request, &Team::new(self.threads), &mut |Found { kept, best, ids }| {
            on_query(Matches {
                kept: text(kept).split_terminator('\t').map(String::from).collect(),
                items: best.iter().map(|found| (text(ids.text(found.item)), found.score)).collect(),
            });
            true
        })
    }
}
