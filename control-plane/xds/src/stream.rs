//! One discovery stream, from its first request to its end.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use envoy_types::pb::envoy::config::core::v3::{self as core, node::UserAgentVersionType};
use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DiscoveryRequest};
use hyper::body::Frame;
use redan_config::text::printable;
use redan_translate::{BAN_FILTERS, CACHE, Feed, Kind, SCORES, Snapshot, WAF};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};

use crate::registry::Client;
use crate::registry::Report;
use crate::session::Session;
use crate::transport::Peer;
use crate::wire::{self, Form};
use crate::{Hub, Progress, Publication, Served, Service, Topic};

/// An Envoy asks for one name on a standalone stream.
const MAX_NAMES: usize = 100;

/// The two forms of a request.
pub trait Request: prost::Message + Default + 'static {
    const FORM: Form;
    fn node(&self) -> Option<&core::Node>;
    /// Whether a stream's first request shows that the same process has had one before.
    fn resumes(&self) -> bool;
    fn type_url(&mut self) -> &mut String;
    fn apply(&self, session: &mut Session);
}

impl Request for DiscoveryRequest {
    const FORM: Form = Form::StateOfTheWorld;

    fn resumes(&self) -> bool {
        !self.version_info.is_empty() || !self.response_nonce.is_empty()
    }

    fn node(&self) -> Option<&core::Node> {
        self.node.as_ref()
    }

    fn type_url(&mut self) -> &mut String {
        &mut self.type_url
    }

    fn apply(&self, session: &mut Session) {
        session.receive(self);
    }
}

impl Request for DeltaDiscoveryRequest {
    const FORM: Form = Form::Delta;

    fn resumes(&self) -> bool {
        !self.initial_resource_versions.is_empty() || !self.response_nonce.is_empty()
    }

    fn node(&self) -> Option<&core::Node> {
        self.node.as_ref()
    }

    fn type_url(&mut self) -> &mut String {
        &mut self.type_url
    }

    fn apply(&self, session: &mut Session) {
        session.receive_delta(self);
    }
}

pub struct Stream<R> {
    pub hub: Arc<Hub>,
    pub service: Service,
    pub peer: Peer,
    pub requests: Streaming<R>,
    pub queue: mpsc::Sender<Frame<Bytes>>,
}

/// The feeds that a stream may follow.
type Target = Vec<(Feed, Publication)>;

impl<R: Request> Stream<R> {
    /// An error is the status with which the stream ends.
    pub async fn attend(&mut self) -> Result<(), Status> {
        let Some(first) = self.requests.message().await? else {
            return Ok(());
        };
        let client = self.describe(first.node().unwrap_or(&core::Node::default()));
        let target = self.admit(&client, &self.hub.served())?;
        let mut session = Session::new(merged(&target));
        if first.resumes() {
            session.recall(self.hub.rejections_of(&client));
        }
        self.receive(&client, first, &mut session)?;

        let id = &client.id;
        let on = match (self.service, &target[0].0) {
            (Service::Ecds, Feed::Filter(group, _)) => {
                let names = Vec::from_iter(session.filter_names()).join(", ");
                let group = group.as_ref().map(|name| format!(" in the group {name}"));
                printable(&format!(" for {names}{}", group.unwrap_or_default()))
            }
            _ => String::new(),
        };
        tracing::info!("node {id} connected{on}");
        let number = self.hub.connect(client.clone());
        let outcome = self.converse(&client, number, session, target).await;
        self.hub.disconnect(number);
        tracing::info!("node {id} disconnected");
        outcome
    }

    async fn converse(
        &mut self,
        client: &Client,
        number: u64,
        mut session: Session,
        mut target: Target,
    ) -> Result<(), Status> {
        let mut updates = self.hub.subscribe();
        updates.mark_changed();
        let mut next: Option<Target> = None;
        let mut noted = None;
        loop {
            if let Some(newer) = next
                .as_ref()
                .filter(|_| self.service == Service::Ads && !session.is_idle())
            {
                session.take_independent(&merged(newer));
            }
            let mut responses = session.poll(Instant::now());
            if let Some(now) = session
                .rejections()
                .filter(|now| Some(now) != noted.as_ref())
            {
                (self.hub).note_rejections(client, session.filter_names(), &now);
                noted = Some(now);
            }
            self.hub.report(number, reports(&session, &target));
            if let Some(newer) = next.take_if(|_| session.is_idle()) {
                session.retarget(merged(&newer));
                target = newer;
                responses.extend(session.poll(Instant::now()));
                self.hub.report(number, reports(&session, &target));
            }
            for piece in responses.into_iter().flat_map(|r| wire::pieces(r, R::FORM)) {
                if self.queue.send(Frame::data(piece)).await.is_err() {
                    return Ok(());
                }
            }
            tokio::select! {
                // What is sent next must be the newest, so news go before requests.
                biased;
                Ok(()) = updates.changed() => {
                    let served = updates.borrow_and_update().clone();
                    next = Some(self.admit(client, &served)?);
                }
                request = self.requests.message() => match request? {
                    Some(request) => self.receive(client, request, &mut session)?,
                    None => return Ok(()),
                },
                Some(()) = sleep_until(session.deadline()) => {}
            }
        }
    }

    fn receive(
        &self,
        client: &Client,
        mut request: R,
        session: &mut Session,
    ) -> Result<(), Status> {
        if self.service == Service::Ads {
            request.apply(session);
            return Ok(());
        }
        // On a stream of one type, naming it is optional.
        let (given, expected) = (request.type_url(), Kind::Filter.type_url());
        if !given.is_empty() && given != expected {
            return Err(Status::invalid_argument(format!(
                "ECDS serves only {expected}"
            )));
        }
        expected.clone_into(given);
        request.apply(session);
        if session.filter_names().count() > MAX_NAMES {
            return Err(Status::resource_exhausted(format!(
                "a stream may ask for {MAX_NAMES} names"
            )));
        }
        for name in session
            .filter_names()
            .filter(|name| ![WAF, CACHE, SCORES, "*"].contains(name) && !BAN_FILTERS.contains(name))
        {
            let reason = format!("it asks for `{name:.200}`; call the filter `{WAF}` or `{CACHE}`");
            self.hub.refuse(&client.id, &reason);
        }
        Ok(())
    }

    /// A stream that is ended leaves its node with what it has, where an empty response would not.
    fn admit(&self, client: &Client, served: &Served) -> Result<Target, Status> {
        let target = select(client, served);
        target.inspect_err(|status| self.hub.refuse(&client.id, status.message()))
    }

    fn describe(&self, node: &core::Node) -> Client {
        let version = match &node.user_agent_version_type {
            Some(UserAgentVersionType::UserAgentBuildVersion(build)) => build.version.as_ref(),
            _ => None,
        };
        let has_v8 = (node.extensions.iter()).any(|found| found.name == "envoy.wasm.runtime.v8");
        Client {
            envoy_version: version
                .map(|v| format!("{}.{}.{}", v.major_number, v.minor_number, v.patch)),
            lacks_v8: !has_v8 && !node.extensions.is_empty(),
            ..Client::new(&self.peer, &node.id, self.service)
        }
    }
}

fn select(client: &Client, served: &Served) -> Result<Target, Status> {
    let (feeds, lacking) = match client.service {
        Service::Ads => (
            vec![Feed::Gateway],
            "Redan's file has no listeners, so it offers standalone ECDS and no ADS",
        ),
        Service::Ecds => {
            let group = served.membership.group_of(&client.names).ok_or_else(|| {
                let name = client.identity.as_ref().unwrap_or(&client.id);
                Status::permission_denied(format!("no [nodes] group matches `{name}`"))
            })?;
            (
                [WAF, CACHE]
                    .map(|name| Feed::Filter(group.clone(), name))
                    .into(),
                "`redan run` offers no standalone ECDS; use `redan serve`",
            )
        }
    };
    let find = |feed| (served.feeds.get(&feed)).map(|found| (feed, found.for_rank(client.rank())));
    let target: Option<_> = feeds.into_iter().map(find).collect();
    target.ok_or_else(|| Status::failed_precondition(lacking))
}

fn merged(target: &Target) -> Arc<Snapshot> {
    if let [(_, only)] = &target[..] {
        return only.snapshot.clone();
    }
    let mut snapshot = Snapshot::new(Default::default());
    for filter in target
        .iter()
        .flat_map(|(_, of)| of.snapshot.resources(Kind::Filter))
    {
        snapshot.share(Kind::Filter, filter.clone());
    }
    Arc::new(snapshot)
}

fn reports<'a>(session: &Session, target: &'a Target) -> Vec<Report<'a>> {
    let report = |(feed, of): &'a (Feed, Publication)| {
        let status = |topic: Topic| {
            let own = topic
                .0
                .iter()
                .filter(|name| of.snapshot.contains(Kind::Filter, name));
            let followed = own.filter_map(|name| session.progress_of_filter(name));
            let is_whole = followed
                .map(|progress| progress == Progress::Accepted)
                .min();
            Some((topic, is_whole?))
        };
        let pending = session.has_next_waf().then_some(Progress::Updating);
        Report {
            feed,
            of,
            progress: match feed {
                Feed::Gateway => pending.clone().or_else(|| Some(session.progress())),
                Feed::Filter(_, name) => session.progress_of_filter(name),
            },
            waf: pending.or_else(|| session.progress_of_filter(WAF)),
            topics: of.topics().filter_map(status).collect(),
        }
    };
    target.iter().map(report).collect()
}

async fn sleep_until(deadline: Option<Instant>) -> Option<()> {
    tokio::time::sleep_until(deadline?.into()).await;
    Some(())
}
