//! The rows of a shard that are in memory, packed without gaps, and which of them have been used least.

/// Slots are allocated in chunks of about this many floats. Any table can use a chunk that another has freed.
const CHUNK_FLOATS: usize = 2 << 10;
/// A slot's first word has its row below these bits, and its recent uses above.
const ROW_BITS: u32 = 28;
const USE: u32 = 1 << ROW_BITS;
const MOST_USES: u32 = 7;
/// In place of the uses: the slot has been picked to leave.
const PICKED: u32 = 15;

pub(super) struct RowCache {
    chunks: Vec<Box<[f32]>>,
    stride: usize,
    chunk_shift: u32,
    len: u32,
    /// The clock algorithm's hand: each time round, a slot loses one use, or leaves if it has none.
    hand: u32,
}

impl RowCache {
    pub fn new(cells: usize) -> Self {
        let stride = 1 + cells;
        Self {
            chunks: Vec::new(),
            stride,
            chunk_shift: (CHUNK_FLOATS / stride).max(1).ilog2(),
            len: 0,
            hand: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn cells_len(&self) -> usize {
        self.stride - 1
    }

    pub fn bytes(&self) -> usize {
        4 * self.stride * self.len()
    }

    #[inline(always)]
    pub fn row(&self, slot: u32) -> u32 {
        self.floats(slot)[0].to_bits() % USE
    }

    #[inline(always)]
    pub fn cells(&self, slot: u32) -> &[f32] {
        &self.floats(slot)[1..]
    }

    #[inline(always)]
    pub fn cells_mut(&mut self, slot: u32) -> &mut [f32] {
        &mut self.floats_mut(slot)[1..]
    }

    #[inline(always)]
    pub fn note_use(&mut self, slot: u32) {
        let word = &mut self.floats_mut(slot)[0];
        *word = f32::from_bits(word.to_bits() + if word.to_bits() / USE < MOST_USES { USE } else { 0 });
    }

    /// Gives the row a slot of zeros.
    pub fn push(&mut self, row: u32) -> u32 {
        let slot = self.len;
        if (slot >> self.chunk_shift) as usize == self.chunks.len() {
            self.chunks.push(vec![0.0; self.stride << self.chunk_shift].into());
        }
        self.len += 1;
        let floats = self.floats_mut(slot);
        floats.fill(0.0);
        floats[0] = f32::from_bits(row);
        slot
    }

    /// The last slot takes this one's place. Gives the row that has moved, if any.
    pub fn swap_remove(&mut self, slot: u32) -> Option<u32> {
        self.len -= 1;
        let [(to_chunk, to), (from_chunk, from)] = [slot, self.len].map(|slot| self.place(slot));
        match self.chunks.get_disjoint_mut([to_chunk, from_chunk]) {
            Ok([into, out_of]) => {
                into[to..to + self.stride].copy_from_slice(&out_of[from..from + self.stride])
            }
            Err(_) => self.chunks[to_chunk].copy_within(from..from + self.stride, to),
        }
        self.chunks.truncate(from_chunk + 1);
        (slot < self.len).then(|| self.row(slot))
    }

    /// A slot that should leave, and that was not picked before. There must be one.
    pub fn pick(&mut self) -> u32 {
        loop {
            let slot = if self.hand < self.len { self.hand } else { 0 };
            self.hand = slot + 1;
            let word = &mut self.floats_mut(slot)[0];
            match word.to_bits() / USE {
                PICKED => {}
                0 => {
                    *word = f32::from_bits(word.to_bits() + PICKED * USE);
                    return slot;
                }
                _ => *word = f32::from_bits(word.to_bits() - USE),
            }
        }
    }

    #[inline(always)]
    fn place(&self, slot: u32) -> (usize, usize) {
        let chunk = slot >> self.chunk_shift;
        (chunk as usize, (slot - (chunk << self.chunk_shift)) as usize * self.stride)
    }

    #[inline(always)]
    fn floats(&self, slot: u32) -> &[f32] {
        let (chunk, start) = self.place(slot);
        &self.chunks[chunk][start..start + self.stride]
    }

    #[inline(always)]
    fn floats_mut(&mut self, slot: u32) -> &mut [f32] {
        let (chunk, start) = self.place(slot);
        &mut self.chunks[chunk][start..start + self.stride]
    }
}
