//! Where a job's first weights come from, when they are not random: `--init-from` and `--load-table`.

use super::config::state_file;
use crate::data::DataSource;
use crate::error::{Error, Result};
use crate::model::{self, TableText, WarmStart};
use crate::net::Graph;
use crate::options::Options;
use crate::store::Spec;

/// Only trainer 0 has these.
#[derive(Default)]
pub(super) struct FirstWeights {
    pub state: Option<WarmStart>,
    /// They are loaded after the state, and so replace its rows.
    pub tables: Vec<TableText>,
}

impl FirstWeights {
    pub fn open(options: &Options, max_bad_rows: u64, graph: &Graph, spec: &Spec) -> Result<Self> {
        if options.allow_new && options.init_from.is_none() {
            return Err(Error::input("--allow-new needs --init-from, the run that lacks what is new"));
        }
        let grown = options.allow_new.then_some(graph);
        let state = state_file(options).map(|path| WarmStart::open(path, spec, grown)).transpose()?;
        let tables = options.load_table.iter().map(|(name, file)| {
            let source = DataSource { patterns: vec![file.clone()], max_bad_rows, ..DataSource::default() };
            TableText::new(name, source, graph, spec)
        });
        Ok(Self { state, tables: tables.collect::<Result<_>>()? })
    }

    pub fn is_empty(&self) -> bool {
        self.state.is_none() && self.tables.is_empty()
    }

    /// Their part in the job's identity.
    pub fn settings(&self, options: &Options) -> Result<[(&'static str, Option<String>); 3]> {
        let state = state_file(options).filter(|_| self.state.is_some());
        let tables = self.tables.iter().zip(&options.load_table);
        let tables = tables.map(|(table, (name, _))| Ok(format!("{name}={}", table.fingerprint()?)));
        let tables = tables.collect::<Result<Vec<_>>>()?.join(", ");
        Ok([
            ("--init-from", state.map(model::fingerprint).transpose()?),
            ("--allow-new", (options.allow_new && self.state.is_some()).then(|| "given".into())),
            ("--load-table", Some(tables).filter(|tables| !tables.is_empty())),
        ])
    }

    /// A frozen table takes no new ids.
    pub fn warn_of_empty_tables(&self, spec: &Spec) {
        for name in spec.tables.iter().filter(|table| table.optimizer.is_frozen()).map(|table| &table.name) {
            if !self.state.iter().any(|state| state.has_table(name))
                && !self.tables.iter().any(|it| it.table() == name)
            {
                log::warn!(
                    "--freeze: table {name:?} stays empty, so every id scores as zeros; \
                     give it rows with --init-from or --load-table"
                );
            }
        }
    }
}
