//! One server's share of the parameters, with their optimizer state. It knows nothing of the cluster.

mod spec;

pub(crate) use spec::{Init, Part, Spec, TableSpec, TensorSpec, size_text};
