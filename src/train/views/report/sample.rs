//! A bounded, evenly spaced choice from an endless series of lines.

const MOST_LINES: usize = 256;

/// Keeps the first line, every `2^halvings`-th after it, and the latest.
#[derive(Default)]
pub(super) struct Downsampled {
    kept: Vec<String>,
    latest: Option<String>,
    seen: u64,
    halvings: u32,
}

impl Downsampled {
    pub fn add(&mut self, line: &str) {
        if self.kept.len() == MOST_LINES {
            self.kept = self.kept.drain(..).step_by(2).collect();
            self.halvings += 1;
        }
        self.latest = Some(line.into());
        if self.seen.trailing_zeros() >= self.halvings {
            self.kept.extend(self.latest.take());
        }
        self.seen += 1;
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.kept.iter().chain(&self.latest).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_is_bounded_and_even_and_spans_the_series() {
        let mut sample = Downsampled::default();
        for last in 0..5000 {
            sample.add(&last.to_string());
            let kept: Vec<usize> = sample.lines().map(|line| line.parse().unwrap()).collect();
            assert_eq!((kept[0], kept[kept.len() - 1]), (0, last));
            assert!(((last + 1).min(MOST_LINES / 2)..=MOST_LINES).contains(&kept.len()));
            assert!(kept[..kept.len() - 1].windows(2).all(|pair| pair[1] - pair[0] == kept[1]));
        }
    }
}
