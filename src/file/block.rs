//! An array is a tensor, a table or a list of keys. A block is a run of its items, column by column.

use std::fmt;
use std::ops::Range;

/// Blocks in a file hold as many items as fit in this.
const BLOCK_BYTES: usize = 1 << 20;
const MAX_DIM: usize = 1 << 16;
const MAX_SLOTS: usize = 16;
/// Its slots belong to a whole row, and not to each weight.
const PER_ROW_OPTIMIZER: &str = "adagrad_per_row";

wire::choice! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub(crate) enum ArrayRole {
        /// An item is one weight.
        0 => Tensor,
        /// An item is a key with its row.
        1 => Table,
        /// An item is a key that awaits admission to the table of this name, with its count.
        2 => Counters,
        /// An item is a key that has left the table of this name.
        3 => Deletions,
    }
}

wire::record! {
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) struct Array {
        pub name: String,
        pub role: ArrayRole,
        /// A tensor's shape, or a table's `[dim]`. Empty otherwise.
        pub shape: Vec<usize>,
        /// Whose state lies beside the weights. Empty for nobody's.
        pub optimizer: String,
        /// How many floats of that state each weight has.
        pub slots: usize,
        pub has_ages: bool,
    }

    /// A column that its array lacks is empty.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub(crate) struct Block {
        pub array: usize,
        /// Where in a tensor the weights begin. Otherwise 0.
        pub start: usize,
        /// Strictly rising.
        pub keys: Vec<u64>,
        pub weights: Vec<f32>,
        /// For each item, one slot after the other.
        pub state: Vec<f32>,
        /// How many steps ago each key was last used.
        pub ages: Vec<u32>,
        pub counts: Vec<u32>,
    }
}

impl Array {
    /// One with no optimizer state and no ages.
    pub fn bare(name: &str, role: ArrayRole, shape: &[usize]) -> Self {
        let (name, shape) = (name.into(), shape.into());
        Self { name, role, shape, optimizer: String::new(), slots: 0, has_ages: false }
    }

    /// The same array without what only training needs.
    pub fn stripped(&self) -> Self {
        Self::bare(&self.name, self.role, &self.shape)
    }

    /// The weights in one item.
    pub fn dim(&self) -> usize {
        match self.role {
            ArrayRole::Tensor => 1,
            ArrayRole::Table => self.shape[0],
            ArrayRole::Counters | ArrayRole::Deletions => 0,
        }
    }

    /// The floats of optimizer state in one item.
    pub fn state_len(&self) -> usize {
        self.slots * if self.optimizer == PER_ROW_OPTIMIZER { self.dim().min(1) } else { self.dim() }
    }

    /// The first format version that has such an array.
    pub fn version(&self) -> u32 {
        if self.optimizer == PER_ROW_OPTIMIZER { 2 } else { 1 }
    }

    /// The weights in a whole tensor.
    pub fn tensor_len(&self) -> usize {
        self.shape.iter().copied().fold(1, usize::saturating_mul)
    }

    pub fn items_per_block(&self) -> usize {
        let [keys, weights, state, ages, counts] = self.widths();
        (BLOCK_BYTES / (8 * keys + 4 * (weights + state + ages + counts))).max(1)
    }

    /// The numbers that one item has in each column.
    fn widths(&self) -> [usize; 5] {
        let (keyed, counted) = (self.role != ArrayRole::Tensor, self.role == ArrayRole::Counters);
        [keyed.into(), self.dim(), self.state_len(), self.has_ages.into(), counted.into()]
    }

    pub(super) fn is_sound(&self) -> bool {
        let shape_fits = match self.role {
            ArrayRole::Tensor => !self.has_ages && self.tensor_len() > 0,
            ArrayRole::Table => matches!(self.shape[..], [1..=MAX_DIM]),
            ArrayRole::Counters | ArrayRole::Deletions => self.shape.is_empty(),
        };
        shape_fits && self.slots <= MAX_SLOTS
    }
}

impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.role {
            ArrayRole::Tensor => "tensor",
            ArrayRole::Table => "table",
            ArrayRole::Counters => "the counters of table",
            ArrayRole::Deletions => "the deletions from table",
        };
        write!(f, "{what} {:?}", self.name)
    }
}

impl Block {
    pub fn empty(array: usize, start: usize) -> Self {
        Self { array, start, ..Self::default() }
    }

    pub fn items(&self) -> usize {
        if self.keys.is_empty() { self.weights.len() } else { self.keys.len() }
    }

    /// What keeps this from being a block of `array`, if anything.
    pub fn fault(&self, array: &Array) -> Option<&'static str> {
        let lens =
            [self.keys.len(), self.weights.len(), self.state.len(), self.ages.len(), self.counts.len()];
        let all_finite = |floats: &[f32]| floats.iter().fold(true, |all, float| all & float.is_finite());
        let misplaced = match array.role {
            ArrayRole::Tensor => self.start.saturating_add(self.items()) > array.tensor_len(),
            _ => self.start != 0,
        };
        if lens != array.widths().map(|width| width.saturating_mul(self.items())) {
            Some("has columns of the wrong length")
        } else if misplaced {
            Some("lies outside it")
        } else if !self.keys.is_sorted_by(|a, b| a < b) {
            Some("has keys out of order")
        } else if !(all_finite(&self.weights) && all_finite(&self.state)) {
            Some("holds a number that is not finite")
        } else {
            None
        }
    }

    /// Appends some items of a sound block.
    pub fn extend(&mut self, from: &Self, items: Range<usize>) {
        fn column<T: Copy>(to: &mut Vec<T>, from: &[T], all: usize, items: &Range<usize>) {
            let width = from.len() / all.max(1);
            to.extend_from_slice(&from[items.start * width..items.end * width]);
        }
        let all = from.items();
        column(&mut self.keys, &from.keys, all, &items);
        column(&mut self.weights, &from.weights, all, &items);
        column(&mut self.state, &from.state, all, &items);
        column(&mut self.ages, &from.ages, all, &items);
        column(&mut self.counts, &from.counts, all, &items);
    }

    /// Keeps the memory.
    pub fn clear(&mut self) {
        self.keys.clear();
        self.weights.clear();
        self.state.clear();
        self.ages.clear();
        self.counts.clear();
    }

    /// The same keys and weights, as a block of another array that has nothing else.
    pub fn stripped(&self, array: usize) -> Self {
        Self { keys: self.keys.clone(), weights: self.weights.clone(), ..Self::empty(array, self.start) }
    }
}
