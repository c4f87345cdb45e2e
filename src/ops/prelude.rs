//! What the file of an op is written with.

pub(super) use super::lookup::{KeyGradients, Occurrences};
pub(super) use super::node::{Layer, MetricNode, NodeKind, TableUse};
pub(super) use super::op::{GradientWriter, LayerContext, LayerPlan, Mode, Op, ValueLayout};
pub(super) use super::parameter::*;
pub(super) use super::site::{Built, CallSite, Signature, refuse};
pub(super) use super::vector::*;
pub(super) use crate::store::Init;
