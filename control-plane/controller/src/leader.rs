//! A replica's life: it waits for the Lease, and then runs all parts of the controller.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use futures::StreamExt;
use redan_config::fleet::Events;
use redan_config::ports::Port;
use redan_fleet::events::{self, RecentEvents};
use redan_translate::Offer;
use redan_xds::transport::{self, Primary};
use redan_xds::{Ecds, Hub};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::admin::Admin;
use crate::cluster::{self, Api};
use crate::credentials::Credentials;
use crate::lease::Lease;
use crate::metrics::Metrics;
use crate::options::Options;
use crate::planner::{self, Context, Reports};
use crate::status::{StatusWriter, Written};
use crate::webhook::Webhook;
use crate::wiring::Wiring;

pub async fn run(options: Options) -> anyhow::Result<()> {
    let (api, hub) = (Api::connect().await?, Arc::new(Hub::new(Offer::default())));
    let lease = Lease::new(&api, &options.home);
    let (written, is_leader) = (
        watch::Sender::new(Written::new()),
        watch::Sender::new(false),
    );
    let metrics = Metrics {
        hub: hub.clone(),
        written: written.subscribe(),
        is_leader: is_leader.subscribe(),
    };
    let work = async {
        lease.withdraw().await?;
        tracing::info!("waiting for the Lease");
        lease.acquire().await;
        tracing::info!("this replica leads");
        is_leader.send_replace(true);
        tokio::select! {
            lost = lease.hold() => Err(lost),
            failure = lead(&options, (&api, &lease), hub, written) => failure,
        }
    };
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    tokio::select! {
        failure = work => return failure,
        failure = metrics.serve(bind(options.metrics).await?) => return failure,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    lease.release().await
}

/// Ends only with a failure.
async fn lead(
    options: &Options,
    (api, lease): (&Api, &Lease),
    hub: Arc<Hub>,
    written: watch::Sender<Written>,
) -> anyhow::Result<()> {
    let lifetime = time::Duration::seconds(options.certificate_secs.into());
    let credentials = Credentials::open(api, &options.home.namespace, lifetime).await?;
    let installation = options.installation();
    let port = |port| {
        credentials
            .port(port, installation.server.host.to_str().into())
            .map(watch::Sender::new)
    };
    let (xds_port, webhook_port) = (port(Port::Xds)?, port(Port::Admin)?);
    let (mirror, reports) = (cluster::mirror(api).await?, Arc::new(Reports::default()));

    let mut tasks = JoinSet::new();
    let (planned, mut plans) = watch::channel(None);
    let context = Context {
        api: api.clone(),
        hub: hub.clone(),
        reports: reports.clone(),
        installation: installation.clone(),
        envoy_gateway_namespace: options.envoy_gateway_namespace.clone(),
        challenge_seed: credentials.challenge_seed,
        unwire_after: Duration::from_secs(options.unwire_after_secs),
    };
    let followed = mirror.clone();
    tasks.spawn_blocking(move || planner::run(context, followed, &planned));
    // Until then, a proxy that connected would lose its rules.
    if plans.wait_for(Option::is_some).await.is_ok() {
        let recent = Arc::new(RecentEvents::default());
        recent.set_limits(Some(Events::default()));
        let logs = events::Service {
            hub: hub.clone(),
            recent: recent.clone(),
            on_report: Arc::new(move |report| reports.note(report)),
        };
        let incoming = transport::accept(
            bind(options.xds).await?,
            xds_port.subscribe(),
            Primary::new(true),
        );
        let server = redan_xds::server()
            .add_service(Ecds::new(hub.clone()))
            .add_service(logs);
        tasks.spawn(async {
            Ok(server
                .serve_with_incoming(incoming.map(Ok::<_, std::io::Error>))
                .await?)
        });
        let admin = Admin {
            hub: hub.clone(),
            events: recent,
            plans: plans.clone(),
        };
        tasks.spawn(admin.serve(bind((Ipv4Addr::LOCALHOST, options.admin_port).into()).await?));
        let path = credentials.webhook_path.clone();
        let wiring = Wiring::new(api, installation, credentials, options.webhook.port());
        let webhook = Webhook {
            mirror: mirror.clone(),
            plans: plans.clone(),
            listeners: wiring.listeners.clone(),
        };
        let reviews = transport::accept(
            bind(options.webhook).await?,
            webhook_port.subscribe(),
            Primary::new(true),
        );
        tasks.spawn(webhook.serve(reviews, path));
        lease.advertise().await?;
        tracing::info!("serving xDS on {}", options.xds);

        let (found, obstacles) = watch::channel(Default::default());
        tasks.spawn(wiring.run(mirror.clone(), plans.clone(), found));
        let api = api.clone();
        tasks.spawn(
            StatusWriter {
                api,
                hub,
                mirror,
                plans,
                obstacles,
                written,
            }
            .run(),
        );
    }
    tasks.join_next().await.transpose()?.transpose()?;
    Err(anyhow!("a server stopped unexpectedly"))
}

async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    (TcpListener::bind(address).await).with_context(|| format!("cannot listen on {address}"))
}
