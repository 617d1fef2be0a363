//! A pattern as instructions for the backtracker.

use regex_automata::util::look::Look;

use super::{ByteSet, Count, Node};

/// Counted repeats are written out, so a short pattern can make a long program.
const MAX_OPS: usize = 50_000;

#[derive(Clone, Copy, Debug)]
pub(super) enum Op {
    Byte(ByteSet),
    /// A greedy repeat of single bytes, which needs one entry on the stack however long it is.
    Run {
        set: ByteSet,
        min: u32,
        max: u32,
    },
    Assert(Look),
    /// Goes to the first place, and to the second if that fails.
    Split(usize, usize),
    Jump(usize),
    /// Notes the position in a slot.
    Save(usize),
    /// Ends a group that began at the position in slot `opened`.
    Close {
        group: usize,
        opened: usize,
    },
    /// Leaves a loop whose body consumed nothing since the position in `slot`.
    LeaveIfStuck {
        slot: usize,
        exit: usize,
    },
    Back(usize),
    Reference {
        group: usize,
        caseless: bool,
    },
    /// Each of these three runs what follows up to its own `Done`, then goes to the given place.
    Atomic(usize),
    Peek(usize),
    Not(usize),
    Done,
}

#[derive(Debug)]
pub struct Program {
    pub(super) ops: Vec<Op>,
    /// Group `n` has slots `2n` and `2n + 1`. Working slots come after those of all groups.
    pub(super) slots: usize,
    /// With group 0.
    pub(super) groups: usize,
}

fn last_group(node: &Node) -> u32 {
    match node {
        Node::Sequence(nodes) | Node::Either(nodes) => {
            nodes.iter().map(last_group).max().unwrap_or(0)
        }
        Node::Capture(group, node) => last_group(node).max(*group),
        Node::Repeat(_, node) | Node::Atomic(node) | Node::Peek(node) | Node::Not(node) => {
            last_group(node)
        }
        Node::Byte(_) | Node::Assert(_) | Node::Back(_) | Node::Reference { .. } => 0,
    }
}

impl Program {
    pub(in crate::matching) fn new(node: &Node) -> Result<Self, String> {
        let groups = last_group(node) as usize + 1;
        let mut program = Self {
            ops: Vec::new(),
            slots: 2 * groups,
            groups,
        };
        let built = program.add(node).and_then(|()| program.push(Op::Done));
        built.ok_or_else(|| format!("the pattern needs more than {MAX_OPS} instructions"))?;
        program.ops.shrink_to_fit();
        Ok(program)
    }

    fn push(&mut self, op: Op) -> Option<usize> {
        self.ops.push(op);
        (self.ops.len() <= MAX_OPS).then(|| self.ops.len() - 1)
    }

    /// Keeps a place for an instruction that points forward.
    fn hole(&mut self) -> Option<usize> {
        self.push(Op::Done)
    }

    /// `op` is given the place of the next instruction.
    fn fill(&mut self, hole: usize, op: impl Fn(usize) -> Op) -> Option<()> {
        *self.ops.get_mut(hole)? = op(self.ops.len());
        Some(())
    }

    fn save(&mut self) -> Option<usize> {
        self.push(Op::Save(self.slots))?;
        self.slots += 1;
        Some(self.slots - 1)
    }

    fn add(&mut self, node: &Node) -> Option<()> {
        let op = match node {
            Node::Sequence(nodes) if nodes.is_empty() => Op::Back(0),
            Node::Sequence(nodes) => return nodes.iter().try_for_each(|node| self.add(node)),
            Node::Either(nodes) => return self.either(nodes),
            Node::Repeat(count, node) => return self.repeat(*count, node),
            Node::Atomic(node) => return self.nested(node, Op::Atomic),
            Node::Peek(node) => return self.nested(node, Op::Peek),
            Node::Not(node) => return self.nested(node, Op::Not),
            Node::Byte(set) => Op::Byte(*set),
            Node::Assert(look) => Op::Assert(*look),
            Node::Back(bytes) => Op::Back(*bytes as usize),
            &Node::Reference { group, caseless } => Op::Reference {
                group: group as usize,
                caseless,
            },
            Node::Capture(group, node) => {
                let (group, opened) = (*group as usize, self.save()?);
                self.add(node)?;
                Op::Close { group, opened }
            }
        };
        self.push(op).map(drop)
    }

    fn nested(&mut self, node: &Node, op: fn(usize) -> Op) -> Option<()> {
        let hole = self.hole()?;
        self.add(node)?;
        self.push(Op::Done)?;
        self.fill(hole, op)
    }

    fn either(&mut self, nodes: &[Node]) -> Option<()> {
        let (last, others) = nodes.split_last()?;
        let mut jumps = Vec::new();
        for node in others {
            let split = self.hole()?;
            self.add(node)?;
            jumps.push(self.hole()?);
            self.fill(split, |next| Op::Split(split + 1, next))?;
        }
        self.add(last)?;
        jumps.iter().try_for_each(|&at| self.fill(at, Op::Jump))
    }

    fn repeat(&mut self, Count { min, max, greedy }: Count, node: &Node) -> Option<()> {
        if let (&Node::Byte(set), true) = (node, greedy) {
            let max = max.unwrap_or(u32::MAX);
            return self.push(Op::Run { set, min, max }).map(drop);
        }
        if max == Some(0) {
            // Every node takes an instruction, so that `MAX_OPS` also bounds the time spent here.
            return self.push(Op::Back(0)).map(drop);
        }
        (0..min).try_for_each(|_| self.add(node))?;
        let mut splits = Vec::new();
        if let Some(max) = max {
            for _ in min..max {
                splits.push(self.hole()?);
                self.add(node)?;
            }
        } else {
            let split = self.hole()?;
            splits.push(split);
            self.loop_body(node, split)?;
        }
        splits.iter().try_for_each(|&split| {
            self.fill(split, |exit| match greedy {
                true => Op::Split(split + 1, exit),
                false => Op::Split(exit, split + 1),
            })
        })
    }

    fn loop_body(&mut self, node: &Node, top: usize) -> Option<()> {
        if node.width().0 > 0 {
            self.add(node)?;
        } else {
            let slot = self.save()?;
            self.add(node)?;
            let exit = self.ops.len() + 2;
            self.push(Op::LeaveIfStuck { slot, exit })?;
        }
        self.push(Op::Jump(top)).map(drop)
    }
}
