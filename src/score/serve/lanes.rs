//! Turns a round of lines into replies. Each thread takes a run of the lines all the way from text to text.

use super::{ServeOptions, refusal};
use crate::error::{Error, Result};
use crate::model::Weights;
use crate::score::lines::LineScorer;
use crate::score::scorer::graph_of_targets;
use crate::team::Team;

/// Each lane has a copy of the dense weights. A net with more gets one lane, whose layers use all threads.
const MAX_COPIED_WEIGHTS: usize = 2 << 20;
/// Fewer lines are scored sooner than another thread wakes.
const MIN_LANE_LINES: usize = 32;

/// Texts, end to end.
#[derive(Default)]
struct Texts {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Texts {
    fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    fn get(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }
}

/// The lines that are scored together.
#[derive(Default)]
pub(super) struct Round {
    lines: Texts,
    /// The lines that were refused before parsing, by rising number.
    refused: Vec<(usize, Error)>,
}

impl Round {
    pub fn clear(&mut self) {
        self.lines.clear();
        self.refused.clear();
    }

    pub fn push(&mut self, line: Result<&[u8]>) {
        let line = line.unwrap_or_else(|error| {
            self.refused.push((self.lines(), error));
            &[]
        });
        self.lines.push(|bytes| bytes.extend_from_slice(line));
    }

    pub fn lines(&self) -> usize {
        self.lines.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.lines.bytes.len()
    }

    fn line(&self, number: usize) -> Result<&[u8]> {
        match self.refused.binary_search_by_key(&number, |(number, _)| *number) {
            Ok(place) => Err(self.refused[place].1.clone()),
            Err(_) => Ok(self.lines.get(number)),
        }
    }
}

/// Aligned so that no two threads write to one cache line.
#[repr(align(128))]
struct Lane {
    scorer: LineScorer,
    /// For each line, why it is no row.
    faults: Vec<Option<Error>>,
    replies: Texts,
}

impl Lane {
    fn answer<'a>(&mut self, weights: &Weights, lines: impl Iterator<Item = Result<&'a [u8]>>) {
        self.scorer.begin();
        self.faults.extend(lines.map(|line| line.and_then(|line| self.scorer.push(line)).err()));
        let (scores, mut row) = (self.scorer.score(weights), 0);
        self.replies.clear();
        for fault in self.faults.drain(..) {
            self.replies.push(|reply| match (&fault, &scores) {
                (Some(error), _) | (None, Err(error)) => reply.extend(refusal(&error.to_string())),
                (None, Ok(scores)) => {
                    scores.print(row, reply);
                    row += 1;
                }
            });
        }
    }
}

/// A model that is ready to serve.
pub(super) struct Lanes {
    pub weights: Weights,
    lanes: Vec<Lane>,
    team: Team,
    /// The most lines that a round should have.
    pub round_lines: usize,
}

impl Lanes {
    pub fn new(weights: Weights, options: &ServeOptions) -> Result<Self> {
        let ServeOptions { targets, columns, team } = options;
        let graph = graph_of_targets(&weights, targets)?;
        let is_small = weights.dense(&weights.select(&graph)?).len() <= MAX_COPIED_WEIGHTS;
        let (count, lane_team) = if is_small { (team.threads(), Team::new(1)) } else { (1, team.clone()) };
        let lane = |_| {
            let scorer = LineScorer::new(&weights, &graph, columns, &lane_team)?;
            Ok(Lane { scorer, faults: Vec::new(), replies: Texts::default() })
        };
        let lanes = (0..count).map(lane).collect::<Result<Vec<_>>>()?;
        let round_lines = count * lanes[0].scorer.batch_rows();
        Ok(Self { weights, lanes, team: team.clone(), round_lines })
    }

    /// A reply for each line of the round, which must have some.
    pub fn answer(&mut self, round: &Round) -> impl Iterator<Item = &[u8]> {
        let lines = round.lines();
        let count = (lines / MIN_LANE_LINES).clamp(1, self.lanes.len());
        let (lanes, weights) = (&mut self.lanes[..count], &self.weights);
        self.team.each(lanes, |index, lane| {
            let numbers = lines * index / count..lines * (index + 1) / count;
            lane.answer(weights, numbers.map(|number| round.line(number)));
        });
        lanes.iter().flat_map(|Lane { replies, .. }| (0..replies.ends.len()).map(|line| replies.get(line)))
    }
}
