//! Matching with look-arounds, back-references and atomic groups, within a budget of steps that is
//! linear in the text.

use std::ops::Range;

use regex_automata::util::look::LookMatcher;

use super::program::{Op, Program};

const STEPS_PER_BYTE: usize = 64;
/// A large pattern gets a step more per instruction and byte, up to this many.
const MAX_EXTRA_STEPS: usize = 448;
/// Short texts count as this much longer.
const SHORT_TEXT: usize = 32;
const MAX_FRAMES: usize = 1 << 18;
const UNSET: usize = usize::MAX;

/// The budget ran out before the answer was known.
pub struct Exhausted;

enum Frame {
    /// Go on at `op` from each position from `at` down to `lowest`.
    Retry {
        op: usize,
        at: usize,
        lowest: usize,
    },
    Restore {
        slot: usize,
        value: usize,
    },
}

pub struct Backtracker<'a> {
    program: &'a Program,
    text: &'a [u8],
    slots: Vec<usize>,
    stack: Vec<Frame>,
    steps: usize,
}

impl<'a> Backtracker<'a> {
    pub fn new(program: &'a Program, text: &'a [u8]) -> Self {
        let per_byte = STEPS_PER_BYTE + program.ops.len().min(MAX_EXTRA_STEPS);
        Self {
            program,
            text,
            slots: vec![UNSET; program.slots],
            stack: Vec::new(),
            steps: (text.len() + SHORT_TEXT).saturating_mul(per_byte),
        }
    }

    /// Where the match that starts at `start` ends. All calls share one budget.
    pub fn match_at(&mut self, start: usize) -> Result<Option<usize>, Exhausted> {
        self.run(0, start)
    }

    /// Groups from 1 on, after a match.
    pub fn groups(&self) -> impl Iterator<Item = Option<Range<usize>>> {
        (1..self.program.groups).map(|group| self.group(group))
    }

    fn group(&self, group: usize) -> Option<Range<usize>> {
        let end = self.slot(2 * group + 1);
        (end != UNSET).then(|| self.slot(2 * group)..end)
    }

    fn slot(&self, slot: usize) -> usize {
        self.slots.get(slot).copied().unwrap_or(UNSET)
    }

    fn save(&mut self, slot: usize, value: usize) {
        if let Some(place) = self.slots.get_mut(slot) {
            let value = std::mem::replace(place, value);
            self.stack.push(Frame::Restore { slot, value });
        }
    }

    fn spend(&mut self, steps: usize) -> Result<(), Exhausted> {
        self.steps = self.steps.checked_sub(steps).ok_or(Exhausted)?;
        if self.stack.len() + 2 > MAX_FRAMES {
            return Err(Exhausted);
        }
        Ok(())
    }

    /// Runs to the next `Done`. Recursion is as deep as the pattern nests, whatever the text.
    fn run(&mut self, mut op: usize, mut at: usize) -> Result<Option<usize>, Exhausted> {
        let base = self.stack.len();
        loop {
            self.spend(1)?;
            let program = self.program;
            let next = match program.ops.get(op) {
                Some(Op::Done) | None => return self.commit(base).map(|()| Some(at)),
                Some(instruction) => self.step(instruction, op + 1, at)?,
            };
            match next.or_else(|| self.retreat(base)) {
                Some(place) => (op, at) = place,
                None => return Ok(None),
            }
        }
    }

    /// The instruction and position to go on with, or `None` if this way fails.
    #[inline]
    fn step(
        &mut self,
        op: &Op,
        next: usize,
        at: usize,
    ) -> Result<Option<(usize, usize)>, Exhausted> {
        let rest = self.text.get(at..).unwrap_or_default();
        Ok(match *op {
            Op::Byte(ref set) => {
                let fits = rest.first().is_some_and(|&byte| set.contains(byte));
                fits.then_some((next, at + 1))
            }
            Op::Run { ref set, min, max } => {
                let allowed = rest.iter().take(max as usize);
                let len = allowed.take_while(|&&byte| set.contains(byte)).count();
                self.spend(len / 2)?;
                let (end, lowest) = (at + len, at + min as usize);
                if end > lowest {
                    self.retry(next, end - 1, lowest);
                }
                (end >= lowest).then_some((next, end))
            }
            Op::Assert(look) => {
                let holds = LookMatcher::new().matches(look, self.text, at);
                holds.then_some((next, at))
            }
            Op::Split(first, second) => {
                self.retry(second, at, at);
                Some((first, at))
            }
            Op::Jump(target) => Some((target, at)),
            Op::Save(slot) => {
                self.save(slot, at);
                Some((next, at))
            }
            Op::Close { group, opened } => {
                self.save(2 * group, self.slot(opened));
                self.save(2 * group + 1, at);
                Some((next, at))
            }
            Op::LeaveIfStuck { slot, exit } if self.slot(slot) == at => Some((exit, at)),
            Op::LeaveIfStuck { .. } | Op::Done => Some((next, at)),
            Op::Back(bytes) => at.checked_sub(bytes).map(|at| (next, at)),
            Op::Reference { group, caseless } => {
                let Some(earlier) = self.group(group).and_then(|range| self.text.get(range)) else {
                    return Ok(None);
                };
                let same = |(a, b): &(&u8, &u8)| a == b || caseless && a.eq_ignore_ascii_case(b);
                let len = earlier.iter().zip(rest).take_while(same).count();
                self.spend(len / 2)?;
                (len == earlier.len()).then_some((next, at + len))
            }
            Op::Atomic(after) => self.run(next, at)?.map(|end| (after, end)),
            Op::Peek(after) => self.run(next, at)?.map(|_| (after, at)),
            Op::Not(after) => self.run(next, at)?.is_none().then_some((after, at)),
        })
    }

    fn retry(&mut self, op: usize, at: usize, lowest: usize) {
        self.stack.push(Frame::Retry { op, at, lowest });
    }

    /// Goes back to the latest choice above `base`.
    fn retreat(&mut self, base: usize) -> Option<(usize, usize)> {
        while self.stack.len() > base {
            match self.stack.pop()? {
                Frame::Restore { slot, value } => *self.slots.get_mut(slot)? = value,
                Frame::Retry { op, at, lowest } => {
                    if at > lowest {
                        self.retry(op, at - 1, lowest);
                    }
                    return Some((op, at));
                }
            }
        }
        None
    }

    /// Forgets the choices above `base`, but not how to undo what they captured.
    fn commit(&mut self, base: usize) -> Result<(), Exhausted> {
        self.spend(self.stack.len() - base)?;
        let choice = |frame: &mut Frame| matches!(frame, Frame::Retry { .. });
        self.stack.extract_if(base.., choice).for_each(drop);
        Ok(())
    }
}
