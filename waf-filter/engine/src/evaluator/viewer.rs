//! Finds the operators that may match a value, by walking its lens.

use std::cell::RefCell;

use super::candidates::Candidates;
use crate::matching::{Classes, Screen, Sighting};
use crate::memo::{Memo, MemoKey};
use crate::seclang::{Lens, Lenses, Node, Rulebook, Side, Source};
use crate::transform::Transform;
use crate::turns;

/// A larger value is screened in turns, and its transformed forms are not kept for other branches.
const MAX_SHARED_LEN: usize = 128 << 10;

/// A larger buffer is not kept for the next request.
const MAX_IDLE_BUFFER: usize = 8 << 10;

impl Lenses {
    #[inline]
    pub(super) fn get<'b>(
        &self,
        book: &'b Rulebook,
        source: Source,
        side: Side,
    ) -> Option<&'b Lens> {
        let index = (*self.by_source.get(source as usize)?.get(side as usize)?)?;
        book.lenses.get(index as usize)
    }

    pub(super) fn of_header<'b>(&self, book: &'b Rulebook, name: &[u8]) -> Option<&'b Lens> {
        let (_, index) = self
            .by_header
            .iter()
            .find(|(own, _)| own.as_bytes() == name)?;
        book.lenses.get(*index as usize)
    }
}

/// One transformed form of the current value.
#[derive(Debug, Default)]
struct Form {
    bytes: Vec<u8>,
    classes: Classes,
    /// A bit for each screen that it has been through, and what they found.
    screens: u32,
    operators: Vec<u32>,
}

/// Buffers that serve one value after another.
#[derive(Debug, Default)]
pub(super) struct Viewer {
    seen: Sighting,
    /// The current value's candidates, some of them more than once.
    found: Vec<u32>,
    memo: Memo<Box<[u32]>>,
    /// The first `live` are forms of the current value.
    forms: Vec<Form>,
    live: usize,
    /// From which form which transformation led to which. `None` is the value itself.
    known: Vec<(Option<usize>, Transform, Option<usize>)>,
}

/// One value under one lens.
pub(super) struct View<'a> {
    pub screens: &'a [Screen],
    pub lens: &'a Lens,
    pub value: &'a [u8],
    pub item: usize,
}

impl View<'_> {
    #[inline]
    fn scan(&self, screen: u32, text: &[u8], seen: &mut Sighting) -> Classes {
        if let Some(screen) = self.screens.get(screen as usize) {
            screen.scan(text, &self.lens.operators, seen);
        }
        seen.classes | Classes::ANY_VALUE
    }
}

thread_local! {
    static VIEWER: RefCell<Viewer> = RefCell::default();
}

impl Viewer {
    /// Lends out the thread's viewer, whose buffers then need not grow anew for each request.
    pub fn with(work: impl FnOnce(&mut Self)) {
        VIEWER.with_borrow_mut(|viewer| {
            work(viewer);
            viewer
                .forms
                .retain(|form| form.bytes.capacity() <= MAX_IDLE_BUFFER);
        });
    }

    #[inline]
    pub fn look(&mut self, view: &View<'_>, candidates: &mut Candidates) {
        self.screen(view);
        candidates.add(&self.found, view.item);
        candidates.add(&view.lens.unscreened, view.item);
    }

    /// For a value that is worth remembering. Its probes then run at once, and for the last time.
    #[inline]
    pub fn recall(&mut self, view: &View<'_>, key: MemoKey<'_>, candidates: &mut Candidates) {
        match self.memo.get(key) {
            Some(known) => candidates.add(known, view.item),
            None => self.learn(view, key, candidates),
        }
    }

    #[inline(never)]
    fn learn(&mut self, view: &View<'_>, key: MemoKey<'_>, candidates: &mut Candidates) {
        if !key.fits() {
            return self.look(view, candidates);
        }
        self.screen(view);
        self.found.extend(&view.lens.unscreened);
        self.found.sort_unstable();
        self.found.dedup();
        let operators = &key.chosen.plan().rulebook.operators;
        self.found
            .retain(|&probe| view.lens.confirms(operators, probe, view.value));
        candidates.add(&self.found, view.item);
        if self.memo.admits(key) {
            self.memo.insert(key, self.found.as_slice().into());
        }
    }

    #[inline]
    fn screen(&mut self, view: &View<'_>) {
        let classes = view.scan(view.lens.screen, view.value, &mut self.seen);
        self.found.clear();
        self.found.extend(&self.seen.candidates);
        if classes.meets(view.lens.trigger) {
            self.live = 0;
            self.known.clear();
            self.walk(view, &view.lens.nodes, (None, classes, view.value.len()));
        }
    }

    fn walk(
        &mut self,
        view: &View<'_>,
        mut nodes: &[Node],
        input: (Option<usize>, Classes, usize),
    ) {
        let (from, classes, len) = input;
        while let Some((node, rest)) = nodes.split_first() {
            let (below, after) = rest
                .split_at_checked(node.below as usize)
                .unwrap_or_default();
            if !classes.meets(node.trigger) || len < node.least_len as usize {
                nodes = after;
                continue;
            }
            let can_change = classes.meets(node.transform.trigger());
            let to = if can_change {
                self.transform(view, (from, classes), node.transform)
            } else {
                from
            };
            let Some(form) = to
                .filter(|_| to != from)
                .and_then(|index| self.forms.get_mut(index))
            else {
                // The nodes below get the same input as those beside this one.
                nodes = rest;
                continue;
            };
            // Base64 decoding, above all, leaves of most values too little to match.
            if form.bytes.len() >= node.least_len as usize {
                let bit = 1u32.wrapping_shl(node.screen);
                if form.screens & bit == 0 {
                    form.screens |= bit;
                    form.classes = view.scan(node.screen, &form.bytes, &mut self.seen);
                    form.operators.extend(&self.seen.candidates);
                }
                for &operator in &form.operators {
                    if node.operators.contains(operator as usize) {
                        self.found.push(operator);
                    }
                }
                let output = (to, form.classes, form.bytes.len());
                self.walk(view, below, output);
            }
            nodes = after;
        }
    }

    /// As [`Self::look`], for a value of any length.
    pub async fn look_in_turns(&mut self, view: &View<'_>, candidates: &mut Candidates) {
        turns::after(4 * (view.value.len() + turns::PER_FIELD)).await;
        if view.value.len() <= MAX_SHARED_LEN {
            return self.look(view, candidates);
        }
        let classes = view.scan(view.lens.screen, view.value, &mut self.seen);
        self.found.clone_from(&self.seen.candidates);
        self.walk_in_turns(view, &view.lens.nodes, view.value, classes)
            .await;
        candidates.add(&self.found, view.item);
        candidates.add(&view.lens.unscreened, view.item);
    }

    async fn walk_in_turns(
        &mut self,
        view: &View<'_>,
        mut nodes: &[Node],
        input: &[u8],
        classes: Classes,
    ) {
        let (mut form, mut idle) = (Vec::new(), Vec::new());
        while let Some((node, rest)) = nodes.split_first() {
            let (below, after) = rest
                .split_at_checked(node.below as usize)
                .unwrap_or_default();
            nodes = after;
            if !classes.meets(node.trigger) || input.len() < node.least_len as usize {
                continue;
            }
            turns::after(input.len()).await;
            let can_change =
                classes.meets(node.transform.trigger()) && !idle.contains(&node.transform);
            if !(can_change && node.transform.apply(input, &mut form)) {
                idle.push(node.transform);
                nodes = rest;
                continue;
            }
            turns::after(input.len()).await;
            let mut own = classes | const { Classes::of(b"aA") };
            if !form.eq_ignore_ascii_case(input) {
                own = view.scan(node.screen, &form, &mut self.seen);
                let found = self.seen.candidates.iter();
                (self.found)
                    .extend(found.filter(|&&operator| node.operators.contains(operator as usize)));
            }
            Box::pin(self.walk_in_turns(view, below, &form, own)).await;
        }
    }

    /// The form that `transform` makes of the form `from`.
    fn transform(
        &mut self,
        view: &View<'_>,
        (from, classes): (Option<usize>, Classes),
        transform: Transform,
    ) -> Option<usize> {
        if let Some(&(.., to)) = self
            .known
            .iter()
            .find(|step| (step.0, step.1) == (from, transform))
        {
            return to;
        }
        if self.live == self.forms.len() {
            self.forms.push(Form::default());
        }
        let (earlier, free) = self.forms.split_at_mut_checked(self.live)?;
        let form = free.first_mut()?;
        let input = from
            .and_then(|index| earlier.get(index))
            .map_or(view.value, |f| &f.bytes);
        let mut to = from;
        form.bytes.clear();
        if transform.apply(input, &mut form.bytes) {
            // The screen pays no heed to case, so it would only find again what it has found.
            let is_recased = form.bytes.eq_ignore_ascii_case(input);
            form.classes = classes | const { Classes::of(b"aA") };
            form.screens = if is_recased { u32::MAX } else { 0 };
            form.operators.clear();
            to = Some(self.live);
            self.live += 1;
        }
        self.known.push((from, transform, to));
        to
    }
}
