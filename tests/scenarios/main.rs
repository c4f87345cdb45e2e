//! Scenarios through the real binary and real sockets, one module a topic.

mod support;

mod added_columns;
mod asynchronous;
mod bad_peers;
mod cells;
mod changing_data;
mod column_types;
mod command_line;
mod data_forms;
mod default_inputs;
mod explaining;
mod files;
mod fuzzed_frames;
mod hangs;
mod http;
mod init;
mod large_tables;
mod launch;
mod lost_state;
mod matches;
mod metrics;
mod output_files;
mod parity;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(unix)]
mod pipe_commands;
mod pipelined;
mod recovery;
mod reference_jobs;
mod refusals;
mod released_peers;
mod roles;
mod same_bytes;
mod scoring;
mod scoring_checks;
mod sequences;
mod serving;
mod ssh;
mod statistics;
mod stopping;
mod streaming;
mod tasks;
mod threads;
mod topk;
mod transfer;
mod warm_start;
mod watching;
