//! The fuzz targets that need sculler itself. `FUZZ_TARGET` picks one, so that sculler's sources are compiled only once.

#![no_main]

mod files;
mod nets;
mod rows;

// What is fuzzed is private to sculler, so its sources are compiled in.
#[path = "../../src/batch.rs"]
mod batch;
#[path = "../../src/data/mod.rs"]
mod data;
#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/file/mod.rs"]
mod file;
#[path = "../../src/math/mod.rs"]
mod math;
#[path = "../../src/metrics/mod.rs"]
mod metrics;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/net/mod.rs"]
mod net;
#[path = "../../src/ops/mod.rs"]
mod ops;
#[path = "../../src/options/mod.rs"]
mod options;
#[path = "../../src/os/mod.rs"]
mod os;
#[path = "../../src/store/mod.rs"]
mod store;
#[path = "../../src/team/mod.rs"]
mod team;

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
    Ok("files") => files::fuzz,
    Ok("nets") => nets::fuzz,
    Ok("rows") => rows::fuzz,
    _ => panic!("set FUZZ_TARGET to files, nets or rows"),
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
