//! A running set-up.

use std::env;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use redan_harness::memory;
use tempfile::TempDir;

use crate::client::{Connection, Response};
use crate::process::{self, Cores, Running};
use crate::tls::Tls;
use crate::workload::Request;

/// What a set-up must serve to count as started.
pub const READY_PATH: &str = "1/ready";
pub const RULE_FILE: &str = "rules.conf";
pub const ENVOY_CACHE: &str = "- {name: envoy.filters.http.cache, typed_config: {\
    '@type': type.googleapis.com/envoy.extensions.filters.http.cache.v3.CacheConfig, \
    typed_config: {'@type': \
    type.googleapis.com/envoy.extensions.http.cache.simple_http_cache.v3.SimpleHttpCacheConfig}}}";
const START_LIMIT: Duration = Duration::from_secs(120);

pub struct Proxy {
    pub address: SocketAddr,
    /// The processes that handle requests. For Redan that is Envoy, without the control plane.
    pub workers: Vec<u32>,
    tls: Option<Tls>,
    admin: Option<SocketAddr>,
    /// What it passes requests on to, whose workers count as its own.
    _behind: Option<Box<Self>>,
    process: Running,
    folder: TempDir,
}

/// What every proxy is started with.
#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub redan: &'a Path,
    pub origin: SocketAddr,
    pub cores: Cores,
    /// Envoy's worker threads.
    pub workers: usize,
    pub tls: Option<&'a Tls>,
    pub runtime: Runtime,
}

/// Redan's `filter_runtime`.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Runtime {
    Wasm,
    Native,
}

impl Runtime {
    pub fn name(self) -> &'static str {
        match self {
            Self::Wasm => "wasm",
            Self::Native => "native",
        }
    }
}

/// Which of a program's processes handle requests.
enum Workers {
    Itself,
    Children,
    /// The children whose command line starts so.
    Titled(&'static str),
}

impl Proxy {
    /// `redan run` with these profiles and routes, which may name the empty [`Self::rule_file`].
    pub fn redan(stage: &Stage, mut command: Command, routes: &str) -> Result<Self> {
        let folder = TempDir::new()?;
        let [address, admin, xds] = free_addresses()?;
        let config = stage
            .secured(&[include_str!("../setups/server.toml"), routes].concat())
            .replace("@PROXY@", &address.to_string())
            .replace("@WORKERS@", &stage.workers.to_string())
            .replace("@RUNTIME@", stage.runtime.name())
            .replace("@ADMIN@", &admin.to_string())
            .replace("@XDS@", &xds.to_string())
            .replace("@ORIGIN@", &stage.origin.to_string());
        // In a folder of its own, as Redan watches it for changes.
        let path = folder.path().join("config/redan.toml");
        fs::create_dir(folder.path().join("config"))?;
        fs::write(&path, config)?;
        fs::write(path.with_file_name(RULE_FILE), "# No rules yet.\n")?;
        command
            .arg(std::path::absolute(stage.redan)?)
            .args(["run", "--config"])
            .arg(path);
        let proxy = Self::spawn(stage, command, address, folder, Workers::Children)?;
        Ok(Self {
            admin: Some(admin),
            ..proxy
        })
    }

    /// nginx with ModSecurity and these rules.
    pub fn modsecurity(stage: &Stage, seclang: &str) -> Result<Self> {
        let module = "load_module /usr/lib/nginx/modules/ngx_http_modsecurity_module.so;";
        let server = include_str!("../setups/nginx-modsecurity.conf");
        Self::nginx_with(stage, module, server, seclang)
    }

    /// nginx with this inside its `http` block.
    pub fn nginx(stage: &Stage, server: &str) -> Result<Self> {
        Self::nginx_with(stage, "", server, "")
    }

    fn nginx_with(stage: &Stage, modules: &str, server: &str, seclang: &str) -> Result<Self> {
        let config = include_str!("../setups/nginx.conf")
            .replace("@MODULES@", modules)
            .replace("@SERVER@", server);
        let (address, folder) = stage.prepare("nginx.conf", &config)?;
        fs::write(folder.path().join(RULE_FILE), seclang)?;
        let mut command = stage.cores.on_proxy_core();
        command
            .args(["nginx", "-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(folder.path());
        // The cache's loader is a child too, and ends after a minute.
        Self::spawn(
            stage,
            command,
            address,
            folder,
            Workers::Titled("nginx: worker"),
        )
    }

    /// Envoy without Redan, with these HTTP filters before its router.
    pub fn envoy(stage: &Stage, filters: &str) -> Result<Self> {
        let config = include_str!("../setups/envoy.yaml").replace("# @FILTERS@", filters);
        Self::envoy_with(stage, &config)
    }

    pub fn envoy_with(stage: &Stage, config: &str) -> Result<Self> {
        let config = config.replace("@ORIGIN_PORT@", &stage.origin.port().to_string());
        let (address, folder) = stage.prepare("envoy.yaml", &config)?;
        let mut command = stage.cores.on_proxy_core();
        command
            .arg(env::var_os("REDAN_ENVOY").unwrap_or_else(|| "envoy".into()))
            .args(["--config-path", "envoy.yaml", "--disable-hot-restart"])
            .args(["--log-level", "warn", "--concurrency"])
            .arg(stage.workers.to_string());
        Self::spawn(stage, command, address, folder, Workers::Itself)
    }

    /// HAProxy, with these lines in its `listen` section.
    pub fn haproxy(stage: &Stage, lines: &str) -> Result<Self> {
        let config = [include_str!("../setups/haproxy.cfg"), lines, "\n"].concat();
        let (address, folder) = stage.prepare("haproxy.cfg", &config)?;
        let mut command = stage.cores.on_proxy_core();
        command.args(["haproxy", "-db", "-f", "haproxy.cfg"]);
        Self::spawn(stage, command, address, folder, Workers::Itself)
    }

    /// Varnish, with all its threads on the proxy's core. It has no TLS, so HAProxy does that for it.
    pub fn varnish(stage: &Stage, config: &str) -> Result<Self> {
        if stage.tls.is_some() {
            let varnish = Self::varnish(
                &Stage {
                    tls: None,
                    ..*stage
                },
                config,
            )?;
            let mut front = Self::haproxy(stage, &format!("server varnish {}", varnish.address))?;
            front.workers.extend(&varnish.workers);
            front._behind = Some(varnish.into());
            return Ok(front);
        }
        let (address, folder) = stage.prepare("varnish.vcl", config)?;
        let mut command = stage.cores.on_proxy_core();
        command
            .args(["varnishd", "-F", "-j", "none", "-T", "none"])
            .args(["-s", "malloc,256m", "-p", "thread_pools=1"])
            .args(["-p", "feature=+http2"])
            // Its connections wait while the other sides work.
            .args(["-p", "timeout_idle=3600"])
            .args(["-a", &address.to_string(), "-f"])
            .arg(folder.path().join("varnish.vcl"))
            .arg("-n")
            .arg(folder.path().join("state"));
        Self::spawn(stage, command, address, folder, Workers::Children)
    }

    fn spawn(
        stage: &Stage,
        mut command: Command,
        address: SocketAddr,
        folder: TempDir,
        workers: Workers,
    ) -> Result<Self> {
        command.current_dir(folder.path());
        let log_path = folder.path().join("log");
        let log = File::create(&log_path)?;
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        let mut process = Running(
            command
                .spawn()
                .context("running taskset (from util-linux)")?,
        );
        let deadline = Instant::now() + START_LIMIT;
        while !is_serving(address, stage.tls) {
            if process.0.try_wait()?.is_some() || Instant::now() > deadline {
                bail!(
                    "it does not serve. Its log:\n{}",
                    fs::read_to_string(log_path)?
                );
            }
            sleep(Duration::from_millis(100));
        }

        let workers = workers.of(process.0.id())?;
        ensure!(!workers.is_empty(), "it has no worker process to measure");
        Ok(Self {
            address,
            workers,
            tls: stage.tls.cloned(),
            admin: None,
            _behind: None,
            process,
            folder,
        })
    }

    pub fn connect(&self) -> Result<Connection> {
        Connection::secured(self.address, self.tls.as_ref())
    }

    pub fn url(&self) -> String {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.address)
    }

    /// For Redan, the control plane's.
    pub fn id(&self) -> u32 {
        self.process.0.id()
    }

    pub fn admin(&self) -> Result<SocketAddr> {
        self.admin.context("only Redan has an admin port")
    }

    /// One of Redan's series, or 0 without it.
    pub fn metric(&self, series: &str) -> Result<u64> {
        let request = b"GET /metrics HTTP/1.1\r\nhost: localhost\r\n\r\n";
        let page = String::from_utf8(Connection::open(self.admin()?)?.exchange(request)?.body)?;
        let value = page
            .lines()
            .find_map(|line| line.strip_prefix(series)?.trim().parse().ok());
        Ok(value.unwrap_or(0))
    }

    pub fn config_file(&self) -> PathBuf {
        self.rule_file().with_file_name("redan.toml")
    }

    pub fn rule_file(&self) -> PathBuf {
        self.folder.path().join("config").join(RULE_FILE)
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        self.workers.iter().map(|&pid| process::cpu_time(pid)).sum()
    }

    pub fn resident_kib(&self) -> Result<u64> {
        self.workers
            .iter()
            .map(|&pid| process::resident_kib(pid))
            .sum()
    }

    /// The workers' highest RSS since the last call, in MiB.
    pub fn take_peak_mib(&self) -> Result<f64> {
        let mut bytes = 0;
        for &pid in &self.workers {
            bytes += memory::peak_resident(pid)?;
            memory::reset_peak(pid)?;
        }
        Ok(bytes as f64 / f64::from(1 << 20))
    }
}

impl Stage<'_> {
    fn secured(&self, config: &str) -> String {
        self.tls.map_or(config.to_owned(), |tls| tls.secure(config))
    }

    /// Chooses a peer's address, and writes its configuration into a new folder.
    fn prepare(&self, name: &str, config: &str) -> Result<(SocketAddr, TempDir)> {
        let folder = TempDir::new()?;
        let [address, ..] = free_addresses()?;
        let config = self
            .secured(config)
            .replace("@PROXY@", &address.to_string())
            .replace("@PROXY_PORT@", &address.port().to_string())
            .replace("@ORIGIN@", &self.origin.to_string());
        fs::write(folder.path().join(name), config)?;
        Ok((address, folder))
    }
}

impl Workers {
    fn of(self, pid: u32) -> Result<Vec<u32>> {
        match self {
            Self::Itself => Ok(vec![pid]),
            Self::Children => process::children(pid),
            Self::Titled(title) => {
                let mut children = process::children(pid)?;
                children.retain(|&child| {
                    process::command_line(child).is_ok_and(|line| line.starts_with(title))
                });
                Ok(children)
            }
        }
    }
}

pub fn free_addresses() -> Result<[SocketAddr; 3]> {
    // All are held at once, so that they differ.
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let [first, second, third] = [bind()?, bind()?, bind()?];
    Ok([
        first.local_addr()?,
        second.local_addr()?,
        third.local_addr()?,
    ])
}

/// Whether the proxy reaches the origin yet.
fn is_serving(proxy: SocketAddr, tls: Option<&Tls>) -> bool {
    let request = Request {
        head: format!(
            "GET /{READY_PATH} HTTP/1.1\r\nHost: store.example.com\r\n\
             User-Agent: redan-bench\r\n\r\n"
        ),
        body: Vec::new(),
    };
    let response =
        Connection::secured(proxy, tls).and_then(|mut c| c.exchange(&request.to_bytes()));
    matches!(response, Ok(Response { status: 200, .. }))
}
