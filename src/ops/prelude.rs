//! What the file of an op is written with.

pub(super) use super::input_gradients::InputGradients;
pub(super) use super::layer_rows::{LayerRows, Mode, ValueLayout};
pub(super) use super::lookup::{KeyGradients, Occurrences};
pub(super) use super::node::{Layer, MetricNode, NodeKind, TableUse};
pub(super) use super::op::{LayerResult, Op, TensorGradient};
pub(super) use super::parameter::*;
pub(super) use super::site::{Built, CallSite, Signature, refuse};
pub(super) use super::vector::*;
pub(super) use crate::store::Init;
