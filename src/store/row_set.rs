//! A set of row numbers: a bit for each row, and a list of the words in use, so that walking or clearing
//! the set costs what it holds.

#[derive(Default)]
pub(super) struct RowSet {
    words: Vec<u64>,
    used_words: Vec<u32>,
}

impl RowSet {
    #[inline(always)]
    pub fn contains(&self, row: u32) -> bool {
        self.words.get(row as usize / 64).is_some_and(|word| word >> (row % 64) & 1 == 1)
    }

    /// Tells whether the row is new to the set.
    #[inline(always)]
    pub fn insert(&mut self, row: u32) -> bool {
        let (place, bit) = (row as usize / 64, 1 << (row % 64));
        if place >= self.words.len() {
            self.words.resize(place + 1, 0);
        }
        let word = self.words[place];
        if word == 0 {
            self.used_words.push(place as u32);
        }
        self.words[place] = word | bit;
        word & bit == 0
    }

    /// In no useful order.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.used_words.iter().flat_map(|&place| {
            let without_lowest = |&word: &u64| Some(word & (word - 1)).filter(|&rest| rest != 0);
            std::iter::successors(Some(self.words[place as usize]), without_lowest)
                .map(move |word| 64 * place + word.trailing_zeros())
        })
    }

    pub fn clear(&mut self) {
        self.used_words.drain(..).for_each(|place| self.words[place as usize] = 0);
    }
}
