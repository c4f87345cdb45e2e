//! Reads what a run has left in its folder.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use super::Folder;

impl Folder {
    /// What `inspect --json` says of a file.
    #[track_caller]
    pub fn inspect(&self, file: &str) -> Value {
        self.run(&format!("inspect {file} --json")).ok().json()
    }

    /// A file's weights by name: each tensor's, and each table's rows in the order of their keys.
    #[track_caller]
    pub fn weights(&self, file: &str) -> BTreeMap<String, Vec<f32>> {
        let found = self.run(&format!("inspect {file} --json --dump dump")).ok().json();
        let read = |array: &Value| {
            let last = array["files"].as_array().unwrap().last().unwrap();
            let npy = self.read(&format!("dump/{}", last.as_str().unwrap()));
            let floats = npy[10 + usize::from(u16::from_le_bytes([npy[8], npy[9]]))..].as_chunks().0;
            (array["name"].as_str().unwrap().into(), floats.iter().copied().map(f32::from_le_bytes).collect())
        };
        ["tensors", "tables"].iter().flat_map(|kind| found[kind].as_array().unwrap()).map(read).collect()
    }

    /// The names in a folder, in order.
    #[track_caller]
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).unwrap();
        let mut names: Vec<_> = entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The path of a server's newest whole checkpoint file.
    #[track_caller]
    pub fn newest_shard(&self, out: &str, server: usize) -> String {
        let folder = format!("{out}/checkpoints/server-{server}");
        let place = |name: &str| {
            let (generation, barrier) =
                name.strip_prefix("shard-")?.strip_suffix(".sculler")?.split_once('-')?;
            Some((generation.parse::<u64>().ok()?, barrier.parse::<u64>().ok()?))
        };
        let shards = self.list(&folder).into_iter().filter_map(|name| Some((place(&name)?, name)));
        format!("{folder}/{}", shards.max().expect("no shard file").1)
    }

    /// The lines of a run's `metrics.jsonl` that tell of one kind of event.
    #[track_caller]
    pub fn events(&self, out: &str, kind: &str) -> Vec<Value> {
        let text = self.text(&format!("{out}/metrics.jsonl"));
        let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.filter(|line| line["event"] == kind).collect()
    }

    /// Demands that two files hold the same bytes.
    #[track_caller]
    pub fn assert_same(&self, one: &str, other: &str) {
        assert!(self.read(one) == self.read(other), "{one} and {other} differ");
    }
}

/// A number of a command's JSON.
#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

/// The largest difference between two equally long runs of numbers.
#[track_caller]
pub fn largest_difference<T: Copy + Into<f64>>(one: &[T], other: &[T]) -> f64 {
    assert_eq!(one.len(), other.len());
    let differences = one.iter().zip(other).map(|(&a, &b)| (a.into() - b.into()).abs());
    differences.max_by(f64::total_cmp).expect("there is nothing to compare")
}
