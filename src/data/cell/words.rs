//! The words of free text.

/// Gives each word in lower case. In scripts that put no spaces between words, each character is one.
pub(crate) fn each_word(text: &str, mut each: impl FnMut(&str)) {
    let mut word = String::new();
    for letter in text.chars().map(narrowed).chain([' ']) {
        let is_joined = is_letter(letter) && !is_unspaced(letter);
        if is_joined {
            word.extend(letter.to_lowercase());
        } else if !word.is_empty() {
            each(&word);
            word.clear();
        }
        if !is_joined && is_letter(letter) {
            each(letter.encode_utf8(&mut [0; 4]));
        }
    }
}

/// Thai, Lao, Burmese, Khmer, Japanese and Chinese.
pub(crate) fn is_unspaced(letter: char) -> bool {
    matches!(
        u32::from(letter),
        0xe00..=0xeff | 0x1000..=0x109f | 0x1780..=0x17ff | 0x3040..=0x30ff | 0x3400..=0x9fff | 0xf900..=0xfaff
            | 0xff66..=0xff9f | 0x20000..=0x3ffff
    )
}

/// Combining accents, and the signs of Indic scripts that join consonants, are not alphabetic, but stand within words.
fn is_letter(letter: char) -> bool {
    letter.is_alphanumeric() || matches!(u32::from(letter), 0x300..=0x36f | 0x900..=0x963 | 0x966..=0xdff)
}

/// East Asian text has wide forms of the ASCII letters and digits.
fn narrowed(letter: char) -> char {
    match u32::from(letter) {
        code @ 0xff01..=0xff5e => char::from((code - 0xfee0) as u8),
        _ => letter,
    }
}
