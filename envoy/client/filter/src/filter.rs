//! The callbacks: a request is tagged on its way in, and a refusal is held on its way out.

use std::sync::Arc;

use redan_filter_api::{
    Action, Context, Direction, Family, HttpFilter, Plugin, Resume, Runtime, Stream, StreamId,
};

use crate::settings::Settings;
use crate::tags::Tagger;
use crate::tarpit::{HeldResponses, Hold};

pub struct Clients {
    settings: Arc<Settings<'static>>,
    tagger: Tagger,
    tarpit: Option<HeldResponses>,
}

impl Plugin for Clients {
    type Config = Settings<'static>;
    type Worker = ();
    type Message = ();

    const METRICS: &[Family] = crate::metrics::FAMILIES;

    fn configure(_: &impl Runtime, configuration: &[u8]) -> Option<Self::Config> {
        Settings::decode(configuration)
    }

    fn start(host: &impl Runtime, settings: Arc<Self::Config>, (): &mut ()) -> Option<Self> {
        Some(Self {
            tarpit: (settings.tarpit.clone()).map(|tarpit| HeldResponses::start(host, tarpit)),
            tagger: Tagger::default(),
            settings,
        })
    }

    fn on_timer(cx: &mut Context<'_, Self>, host: &impl Runtime) {
        let due = (cx.plugin.tarpit.as_mut()).map(|tarpit| tarpit.release_due(host));
        for hold in due.unwrap_or_default() {
            cx.wake(hold.stream, ());
        }
    }
}

pub struct Filter {
    id: StreamId,
    hold: Option<Hold>,
}

impl HttpFilter for Filter {
    type Plugin = Clients;

    fn new(id: StreamId) -> Self {
        Self { id, hold: None }
    }

    fn on_request_headers(
        &mut self,
        cx: &mut Context<'_, Clients>,
        stream: &impl Stream,
        _: bool,
    ) -> Action {
        if let Some(table) = &cx.plugin.settings.origins {
            cx.plugin.tagger.tag_request(stream, table);
        }
        Action::Continue
    }

    fn on_response_headers(
        &mut self,
        cx: &mut Context<'_, Clients>,
        stream: &impl Stream,
        _: usize,
        _: bool,
    ) -> Action {
        self.hold = (cx.plugin.tarpit.as_mut()).and_then(|tarpit| tarpit.consider(stream, self.id));
        self.hold.map_or(Action::Continue, |_| Action::Pause)
    }

    fn on_body(
        &mut self,
        cx: &mut Context<'_, Clients>,
        _: &impl Stream,
        direction: Direction,
        _: usize,
        _: bool,
    ) -> Action {
        match (direction, &cx.plugin.tarpit, self.hold) {
            (Direction::Response, Some(tarpit), Some(hold)) if tarpit.contains(hold) => {
                Action::Pause
            }
            _ => Action::Continue,
        }
    }

    fn on_wake(&mut self, _: &mut Context<'_, Clients>, _: &impl Stream, (): ()) -> Resume {
        Resume::Response
    }

    /// The client may have left first.
    fn on_done(&mut self, cx: &mut Context<'_, Clients>, host: &impl Runtime) {
        if let (Some(tarpit), Some(hold)) = (&mut cx.plugin.tarpit, self.hold) {
            tarpit.release(host, hold);
        }
    }
}
