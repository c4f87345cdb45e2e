//! The net that Criteo-layout data gets when none is given.

const CTR_DNN: &str = include_str!("../../examples/nets/ctr-dnn.net");

/// The text of `ctr-dnn`, with another embedding size or with its ids hashed into `buckets`.
pub(crate) fn builtin_ctr_dnn(dim: Option<usize>, buckets: Option<u64>) -> String {
    let mut text = CTR_DNN.to_owned();
    if let Some(dim) = dim {
        text = text.replace("dim=10", &format!("dim={dim}"));
    }
    if let Some(buckets) = buckets {
        text = text.replace("ids(C1..C26)", &format!("ids(C1..C26, buckets={buckets})"));
    }
    text
}
