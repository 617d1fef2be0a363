//! The host's side of the filter API.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use redan_filter_api::{
    Attribute, CallId, Calls, Cas, Connection, Direction, Error, HeaderMap, Headers, Level,
    MemoryStore, Metric, MetricId, Metrics, QueueId, Queues, Result, Runtime, SharedStore, Stream,
};

/// What Envoy would know of a request, besides its bytes.
#[derive(Default)]
pub struct Environment {
    /// Since the Unix epoch.
    pub now: Duration,
    /// Requests that are to see each other's writes get clones of one.
    pub store: MemoryStore,
    pub attributes: BTreeMap<Attribute, Vec<u8>>,
    /// By `FILTER.KEY`.
    pub route_metadata: BTreeMap<String, Vec<u8>>,
    pub filter_state: BTreeMap<String, Vec<u8>>,
}

impl Environment {
    /// For a request from `client` to port 80 on loopback. `protocol` is such as `HTTP/1.1`.
    pub fn new(client: IpAddr, protocol: &str, route: &str) -> Self {
        let address = |ip, port| SocketAddr::new(ip, port).to_string().into();
        let attributes = [
            (Attribute::SourceAddress, address(client, 49152)),
            (
                Attribute::DestinationAddress,
                address(Ipv4Addr::LOCALHOST.into(), 80),
            ),
            (Attribute::RequestProtocol, protocol.into()),
            (Attribute::RouteName, route.into()),
        ];
        Self {
            attributes: attributes.into(),
            ..Self::default()
        }
    }
}

#[derive(Clone)]
pub struct Host(Arc<State>);

struct State {
    environment: Mutex<Environment>,
    /// By direction.
    messages: [Mutex<Message>; 2],
}

#[derive(Default)]
struct Message {
    headers: Headers,
    body: Vec<u8>,
}

impl Host {
    pub fn new(environment: Environment) -> Self {
        Self(Arc::new(State {
            environment: environment.into(),
            messages: Default::default(),
        }))
    }

    pub fn receive(&self, direction: Direction, headers: Headers, body: &[u8]) {
        let body = body.to_vec();
        *self.message(direction) = Message { headers, body };
    }

    fn environment(&self) -> MutexGuard<'_, Environment> {
        self.0
            .environment
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn message(&self, direction: Direction) -> MutexGuard<'_, Message> {
        self.0.messages[direction as usize]
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn owner(&self, map: HeaderMap) -> Result<MutexGuard<'_, Message>> {
        match map {
            HeaderMap::Request => Ok(self.message(Direction::Request)),
            HeaderMap::Response => Ok(self.message(Direction::Response)),
            HeaderMap::RequestTrailers => Err(Error::NotFound),
        }
    }
}

impl Stream for Host {
    fn headers(&self, map: HeaderMap) -> Result<Headers> {
        Ok(self.owner(map)?.headers.clone())
    }

    fn header(&self, map: HeaderMap, name: &str) -> Option<Vec<u8>> {
        self.owner(map).ok()?.headers.get(name).map(Vec::from)
    }

    fn add_header(&self, map: HeaderMap, name: &[u8], value: &[u8]) -> Result<()> {
        let headers = self.headers(map)?;
        self.replace_headers(map, &Vec::from_iter(headers.iter().chain([(name, value)])))
    }

    fn set_header(&self, map: HeaderMap, name: &str, value: &[u8]) -> Result<()> {
        self.remove_header(map, name.as_bytes())?;
        self.add_header(map, name.as_bytes(), value)
    }

    fn remove_header(&self, map: HeaderMap, name: &[u8]) -> Result<()> {
        let headers = self.headers(map)?;
        let others = headers.iter().filter(|(own, _)| *own != name);
        self.replace_headers(map, &Vec::from_iter(others))
    }

    fn replace_headers(&self, map: HeaderMap, pairs: &[(&[u8], &[u8])]) -> Result<()> {
        self.owner(map)?.headers = Headers::from_pairs(pairs);
        Ok(())
    }

    fn body(&self, direction: Direction, range: Range<usize>) -> Result<Vec<u8>> {
        let body = &self.message(direction).body;
        let part = body.get(range.start..range.end.min(body.len()));
        Ok(part.unwrap_or_default().to_vec())
    }

    fn replace_body(&self, direction: Direction, size: usize, bytes: &[u8]) -> Result<()> {
        let body = &mut self.message(direction).body;
        body.splice(..size.min(body.len()), bytes.iter().copied());
        Ok(())
    }

    fn route_metadata(&self, filter: &str, key: &str) -> Option<Vec<u8>> {
        let name = format!("{filter}.{key}");
        self.environment().route_metadata.get(&name).cloned()
    }

    fn filter_state(&self, name: &str) -> Option<Vec<u8>> {
        self.environment().filter_state.get(name).cloned()
    }

    fn set_filter_state(&self, name: &str, value: &[u8]) -> Result<()> {
        (self.environment().filter_state).insert(name.into(), value.into());
        Ok(())
    }
}

impl Connection for Host {
    fn attribute(&self, attribute: Attribute) -> Option<Vec<u8>> {
        self.environment().attributes.get(&attribute).cloned()
    }
}

impl Runtime for Host {
    fn now(&self) -> Duration {
        self.environment().now
    }

    /// The same request is to get the same answer in every run.
    fn fill_random(&self, buffer: &mut [u8]) -> Result<()> {
        buffer.fill(0);
        Ok(())
    }

    fn log(&self, _: Level, _: &str) {}

    fn set_timer(&self, _: Option<Duration>) {}

    fn plugin_name(&self) -> Vec<u8> {
        Vec::new()
    }

    fn node_metadata(&self, _: &str) -> Option<Vec<u8>> {
        None
    }

    fn has_env(&self, _: &str) -> bool {
        false
    }

    fn vm_configuration(&self, _: Range<usize>) -> Result<Vec<u8>> {
        Err(Error::NotFound)
    }

    fn vm_configuration_len(&self) -> usize {
        0
    }
}

impl SharedStore for Host {
    fn get(&self, key: &[u8]) -> Result<(Vec<u8>, Cas)> {
        self.environment().store.get(key)
    }

    fn set(&self, key: &[u8], value: &[u8], cas: Cas) -> Result<()> {
        self.environment().store.set(key, value, cas)
    }
}

impl Metrics for Host {
    fn define_metric(&self, _: &Metric) -> Option<MetricId> {
        None
    }

    fn add_to_metric(&self, _: MetricId, _: i64) {}

    fn set_metric(&self, _: MetricId, _: u64) {}
}

impl Queues for Host {
    fn register_queue(&self, _: &str) -> Result<QueueId> {
        Err(Error::BadArgument)
    }

    fn enqueue(&self, _: QueueId, _: &[u8]) -> Result<()> {
        Err(Error::NotFound)
    }

    fn dequeue(&self, _: QueueId) -> Option<Vec<u8>> {
        None
    }
}

impl Calls for Host {
    fn call(&self, _: &str, _: &[(&[u8], &[u8])], _: Duration) -> Result<CallId> {
        Err(Error::BadArgument)
    }
}
