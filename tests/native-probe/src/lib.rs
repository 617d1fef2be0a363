//! Does what none of Redan's filters would. A request's path says what.

use std::sync::Arc;

use redan_filter_api::{
    Action, Context, Direction, Family, HeaderMap, HttpFilter, Plugin, Reply, Runtime, Stream,
    StreamId,
};

redan_native_host::export_module![redan_native_host::http::<Filter>("probe")];

struct Probe;

impl Plugin for Probe {
    type Config = ();
    type Worker = ();
    type Message = ();

    const METRICS: &[Family] = &[];

    fn configure(_: &impl Runtime, configuration: &[u8]) -> Option<()> {
        assert_ne!(configuration, b"panic");
        Some(())
    }

    fn start(_: &impl Runtime, _: Arc<()>, (): &mut ()) -> Option<Self> {
        Some(Self)
    }
}

struct Filter {
    path: Vec<u8>,
}

type Cx<'a> = Context<'a, Probe>;

fn verbatim(value: &[u8], body: Vec<u8>) -> Action {
    let mut reply = Reply::new(200, "probe", &[(b"x-probe", value)], body);
    reply.is_verbatim = true;
    Action::Reply(reply)
}

impl HttpFilter for Filter {
    type Plugin = Probe;

    fn new(_: StreamId) -> Self {
        Self { path: Vec::new() }
    }

    fn on_request_headers(&mut self, _: &mut Cx, stream: &impl Stream, _: bool) -> Action {
        self.path = (stream.header(HeaderMap::Request, ":path")).unwrap_or_default();
        match self.path.as_slice() {
            b"/panic/headers" => panic!("as asked"),
            b"/panic/body" => Action::Pause,
            b"/line-break" => verbatim(b"a\r\nx-forged: 1", Vec::new()),
            b"/short" => verbatim(b"a", b"hello".into()),
            b"/long" => verbatim(b"a", vec![b'x'; 8 << 20]),
            _ => Action::Continue,
        }
    }

    fn on_body(&mut self, _: &mut Cx, _: &impl Stream, _: Direction, _: usize, _: bool) -> Action {
        assert_ne!(self.path, b"/panic/body");
        Action::Continue
    }

    fn on_response_headers(&mut self, _: &mut Cx, _: &impl Stream, _: usize, _: bool) -> Action {
        assert_ne!(self.path, b"/panic/response");
        Action::Continue
    }

    fn on_log(&mut self, _: &mut Cx, _: &impl Stream) {
        assert_ne!(self.path, b"/panic/log");
    }
}
