//! What rules read: a message's entries, and the operators that may match each.

use std::cell::OnceCell;
use std::time::Duration;

use super::candidates::{Candidates, item};
use super::tables::Tables;
use super::viewer::{View, Viewer};
use crate::finding::Findings;
use crate::host::Host;
use crate::memo::{MemoKey, is_memoized};
use crate::plan::Chosen;
use crate::request::{Request, split_once};
use crate::seclang::{Program, Rulebook, Side, Source};

/// What a transaction works with and on.
pub(crate) struct Context<'a> {
    pub chosen: &'a Chosen,
    pub book: &'a Rulebook,
    pub program: &'a Program,
    pub request: &'a mut Request,
    pub host: &'a dyn Host,
    pub findings: &'a mut Findings,
}

/// What rules can read but not change.
#[derive(Debug, Default)]
pub(super) struct Facts {
    pub tables: Tables,
    pub candidates: Candidates,
    pub body_len: u64,
    /// Whether a body is so long that one rule may take a while.
    pub is_heavy: bool,
    pub status: Option<u16>,
    pub response_is_truncated: bool,
    pub began: OnceCell<Duration>,
}

impl Facts {
    /// The response's media type, without its parameters.
    pub fn response_type<'r>(&self, request: &'r Request) -> Option<&'r [u8]> {
        Some(
            split_once(self.response_header(request, b"content-type")?, b';')
                .0
                .trim_ascii(),
        )
    }

    pub fn response_header<'r>(&self, request: &'r Request, name: &[u8]) -> Option<&'r [u8]> {
        let mut headers = self.tables.of(Source::ResponseHeaders).iter();
        Some(
            request.bytes(
                headers
                    .find(|header| request.bytes(header.name) == name)?
                    .value,
            ),
        )
    }

    /// Finds the candidates among the entries that are new in this phase.
    pub fn screen(&mut self, cx: &Context<'_>, phase: u8, viewer: &mut Viewer) {
        let Some(lenses) = &cx.program.lenses else {
            return;
        };
        let Facts {
            tables, candidates, ..
        } = self;
        for (source, range) in tables
            .sources()
            .filter(|(source, _)| source.first_phase() == phase)
        {
            let [names, values] =
                [Side::Name, Side::Value].map(|side| lenses.get(cx.book, source, side));
            for (index, entry) in range.zip(tables.of(source)) {
                let name = cx.request.bytes(entry.name);
                let own = (source == Source::Headers).then(|| lenses.of_header(cx.book, name));
                let sides = [
                    (names, name, Side::Name),
                    (
                        own.flatten().or(values),
                        cx.request.bytes(entry.value),
                        Side::Value,
                    ),
                ];
                for (lens, value, side) in sides {
                    let Some(lens) = lens else {
                        continue;
                    };
                    let view = View {
                        screens: &cx.book.screens,
                        lens,
                        value,
                        item: item(index, side),
                    };
                    if side == Side::Name || source == Source::Headers && is_memoized(name) {
                        let key = MemoKey {
                            chosen: cx.chosen,
                            scope: std::ptr::from_ref(lens).addr(),
                            name: &[],
                            value,
                        };
                        viewer.recall(&view, key, candidates);
                    } else {
                        viewer.look(&view, candidates);
                    }
                }
            }
        }
    }

    /// The same in turns. Other requests need the thread's viewer meanwhile.
    pub async fn screen_body(&mut self, cx: &Context<'_>, phase: u8) {
        let Some(lenses) = &cx.program.lenses else {
            return;
        };
        let (tables, mut viewer) = (&self.tables, Viewer::default());
        for (source, range) in tables
            .sources()
            .filter(|(source, _)| source.first_phase() == phase)
        {
            for side in [Side::Name, Side::Value] {
                let Some(lens) = lenses.get(cx.book, source, side) else {
                    continue;
                };
                for (index, entry) in range.clone().zip(tables.of(source)) {
                    let span = if side == Side::Name {
                        entry.name
                    } else {
                        entry.value
                    };
                    let (value, item) = (cx.request.bytes(span), item(index, side));
                    let view = View {
                        screens: &cx.book.screens,
                        lens,
                        value,
                        item,
                    };
                    viewer.look_in_turns(&view, &mut self.candidates).await;
                }
            }
        }
    }
}
