//! Scenarios through the real binary and real sockets, one module a topic.

mod support;

mod command_line;
