//! The steps of one run, and the checks after each.

use std::mem;

use fastrand::Rng;
use redan_cache_core::{Purge, PurgeLog};
use redan_host::Call;

use super::client::{Client, Fetch};
use super::origin::{Answer, Origin, Page};
use super::*;

const MAX_CLIENTS: usize = 10;

pub struct World<'a> {
    proxy: &'a Proxy,
    refresh: Refresh,
    seed: u64,
    rng: Rng,
    origin: Origin,
    clients: Vec<Client<'a>>,
    calls: Vec<(Call<'a>, Answer)>,
    purges: PurgeLog,
    budget_mb: usize,
    /// The page of the latest request. Requests come in bursts, so that they meet.
    page: usize,
    requests: usize,
    history: Vec<String>,
    tally: &'a mut Tally,
}

impl<'a> World<'a> {
    pub fn new(proxy: &'a Proxy, refresh: Refresh, seed: u64, tally: &'a mut Tally) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut world = Self {
            proxy,
            refresh,
            seed,
            origin: Origin::new(&mut rng),
            rng,
            clients: Vec::new(),
            calls: Vec::new(),
            purges: PurgeLog::default(),
            budget_mb: 1,
            page: 0,
            requests: 0,
            history: Vec::new(),
            tally,
        };
        world.purges.id = "model".into();
        world.reconfigure();
        world
    }

    pub fn step(&mut self) {
        let before = self.proxy.now();
        match self.rng.u16(..1000) {
            0..330 if self.clients.len() < MAX_CLIENTS => self.open(),
            0..810 => self.answer(),
            810..920 => self.wait(),
            920..945 => self.disconnect(),
            945..955 => self.origin.pages[self.page].version += 1,
            955..975 => self.purge(),
            975..983 => self.scan(),
            983..988 => self.reconfigure(),
            988..989 => self.restart(),
            _ => {
                let delayed = self.rng.u8(..3) == 0;
                self.note(format!("notifications delayed: {delayed}"));
                self.proxy.delay_notifications(delayed);
            }
        }
        self.observe(before);
    }

    /// With an origin that answers, every request must end.
    pub fn finish(mut self) {
        for _ in 0..100 * MAX_CLIENTS {
            let before = self.proxy.now();
            self.answer();
            self.proxy.advance(Duration::from_millis(20));
            self.observe(before);
        }
        if let Some(client) = self.clients.first() {
            self.fail(client, "no end");
        }
        *self.tally.entry("eviction").or_default() += self.proxy.metric(EVICTIONS);
    }

    fn open(&mut self) {
        if self.rng.u8(..3) == 0 {
            self.page = self.rng.usize(..self.origin.pages.len());
        }
        self.requests += 1;
        let (id, page) = (self.requests, self.page);
        let client = Client::open(self.proxy, &self.origin, id, page, &mut self.rng);
        self.note(format!("{id} asks for page {page}: {:?}", client.headers));
        let so_far = client.stream.outcome();
        let is_paused = so_far.upstream.saw_nothing() && so_far.client.saw_nothing();
        self.clients.push(client);
        self.show_origin();
        if is_paused && !self.clients.last().unwrap().reached_origin {
            self.count("wait");
        }
    }

    /// The origin takes the next step with one request.
    fn answer(&mut self) {
        let is_due = |&at: &usize| self.clients[at].fetch.is_under_way();
        let due: Vec<usize> = (0..self.clients.len()).filter(is_due).collect();
        let Some(choice) = self.rng.choice(0..due.len() + self.calls.len()) else {
            return;
        };
        let Some(&at) = due.get(choice) else {
            return self.answer_call(choice - due.len());
        };
        match mem::replace(&mut self.clients[at].fetch, Fetch::Done) {
            Fetch::Asked(answer) => {
                self.clients[at].stream.response_headers(&answer.response);
                self.clients[at].fetch = Fetch::Sending(answer.response.clone());
                if self.clients[at].is("PUT") {
                    self.origin.pages[answer.page].purge();
                } else {
                    self.record(answer);
                }
            }
            Fetch::Sending(response) => {
                self.note(format!("the body for {}", self.clients[at].id));
                self.clients[at].stream.response_body(&response);
            }
            Fetch::NotAsked | Fetch::Done => unreachable!(),
        }
    }

    fn answer_call(&mut self, at: usize) {
        let (call, mut answer) = self.calls.swap_remove(at);
        if self.rng.u8(..20) == 0 {
            answer.label = None;
            call.reset();
        } else {
            call.respond(&answer.response);
        }
        self.record(answer);
    }

    fn record(&mut self, answer: Answer) {
        self.note(format!(
            "the origin to {}: {:?}",
            answer.client, answer.label
        ));
        let page = &mut self.origin.pages[answer.page];
        match &answer.label {
            None => page.failed_at = Some(self.proxy.now()),
            Some(label) if label.version < page.floor => self.count("purged fetch in flight"),
            Some(label) if label.user.is_some() => self.count("personal answer"),
            Some(_) => {}
        }
        self.origin.sent.push(answer);
    }

    fn wait(&mut self) {
        let longest = [200, 1000, 1000, 4000][self.rng.usize(..4)];
        self.proxy
            .advance(Duration::from_millis(self.rng.u64(..longest)));
    }

    /// A client leaves, or its response is cut: the filter sees the same.
    fn disconnect(&mut self) {
        let Some(at) = self.rng.choice(0..self.clients.len()) else {
            return;
        };
        let client = self.clients.swap_remove(at);
        self.note(format!("{} leaves", client.id));
        if let (Fetch::Sending(_), true) = (&client.fetch, self.rng.bool()) {
            client.stream.response_chunk("\"");
        }
        self.count("disconnect");
    }

    fn purge(&mut self) {
        let Page {
            host, path, tag, ..
        } = self.origin.pages[self.page];
        let request = |path| purge_request(path).set_header(":authority", host);
        let by_request = self.rng.bool();
        type Covers<'p> = &'p dyn Fn(&Page) -> bool;
        let (purge, request, covers): (_, _, Covers<'_>) = match self.rng.u8(..8) {
            0 => (
                Purge::All,
                request("/").header("redan-purge", "all"),
                &|_| true,
            ),
            1 | 2 => (
                Purge::Tag(tag.into()),
                request("/").header("cache-tag", tag),
                &|p| p.tag == tag,
            ),
            3 | 4 => (
                Purge::Prefix(format!("https://{host}/a/")),
                request("/a/").header("redan-purge", "prefix"),
                &|p| p.host == host && p.path.starts_with("/a/"),
            ),
            5 if !by_request => (Purge::Url(path.into()), request(path), &|p| p.path == path),
            _ => (
                Purge::Url(format!("http://{host}{path}")),
                request(path),
                &|p| (p.host, p.path) == (host, path),
            ),
        };
        self.note(format!("purge {purge:?}, by request: {by_request}"));
        let pages = self.origin.pages.iter_mut();
        pages.filter(|page| covers(page)).for_each(Page::purge);
        if by_request {
            let request = request.worker(self.rng.usize(..WORKERS));
            assert_eq!(self.proxy.send(&request, &answer(405)).status(), 200);
        } else {
            self.purges.entries.push(purge);
            if self.purges.entries.len() > 3 {
                self.purges.entries.remove(0);
                self.purges.dropped += 1;
            }
            self.reconfigure();
        }
    }

    /// Fills a good part of the budget with pages that are asked for once or twice.
    fn scan(&mut self) {
        self.note("a scan".into());
        for _ in 0..20 {
            self.requests += 1;
            let path = format!("/scan/{}", self.requests);
            let body = path.repeat(2000);
            let request = Request::get(path).worker(self.rng.usize(..WORKERS));
            for _ in 0..self.rng.u8(1..4) {
                assert!(self.proxy.send(&request, &fresh(&body)).text() == body);
            }
        }
    }

    fn reconfigure(&mut self) {
        self.budget_mb = 1 + usize::from(self.rng.u8(..4) == 0);
        let profile = json!({
            "collapse_timeout_secs": COLLAPSE_TIMEOUT_SECS,
            "default_ttl_secs": DEFAULT_TTL_SECS,
            "stale_if_unreachable_secs": UNREACHABLE_SECS,
            "max_variants": self.rng.u8(2..5),
        });
        let mut config = settings(self.refresh, profile);
        config["max_memory_mb"] = json!(self.budget_mb);
        config["direct_replies"] = json!(self.rng.u8(..5) > 0);
        config["purges"] = json!(self.purges);
        self.note(format!("a new configuration, with {} MiB", self.budget_mb));
        self.proxy.reconfigure(config.to_string()).unwrap();
    }

    fn restart(&mut self) {
        let worker = self.rng.usize(..WORKERS);
        self.note(format!("worker {worker} gets a new VM"));
        self.proxy.restart_worker(worker);
    }

    /// The origin decides its answer to each request that has just reached it.
    fn show_origin(&mut self) {
        let now = self.proxy.now();
        for call in self.proxy.take_calls() {
            let answer = self.origin.answer(&call.headers, now, &mut self.rng);
            self.note(format!("a call for {}", answer.client));
            self.count("call");
            let lost_cookie =
                |c: &Client<'_>| c.headers.get("cookie") != call.headers.get("cookie");
            if (self.clients.iter()).any(|c| c.id == answer.client && lost_cookie(c)) {
                self.count("anonymous call");
            }
            let client = self.clients.iter_mut().find(|c| c.id == answer.client);
            client.into_iter().for_each(|c| c.reached_origin = true);
            self.calls.push((call, answer));
        }
        for (_, answer) in self.calls.extract_if(.., |(call, _)| !call.is_pending()) {
            self.origin.pages[answer.page].failed_at = Some(now);
        }
        let in_line = self.clients.iter().filter(|c| c.fetch.is_under_way());
        let by_call = self.calls.iter().map(|(_, a)| (a.page, a.asked_at));
        for (page, since) in in_line.map(|c| (c.page, c.began)).chain(by_call) {
            if now - since >= secs(COLLAPSE_TIMEOUT_SECS) {
                self.origin.pages[page].failed_at = Some(now);
            }
        }
        for client in &mut self.clients {
            if let Fetch::NotAsked = client.fetch
                && let upstream = client.stream.outcome().upstream
                && !upstream.saw_nothing()
            {
                self.history
                    .push(format!("{now:?} {} goes upstream", client.id));
                client.fetch =
                    Fetch::Asked(self.origin.answer(&upstream.headers, now, &mut self.rng));
                client.reached_origin = true;
            }
        }
    }

    fn observe(&mut self, step_began: Duration) {
        self.show_origin();
        let mut ended = Vec::new();
        for mut client in mem::take(&mut self.clients) {
            let got = client.stream.outcome();
            if let Err(fault) = self.check(&mut client, &got, step_began) {
                self.fail(&client, &fault);
            }
            match got.client.is_complete() {
                true => ended.push(client),
                false => self.clients.push(client),
            }
        }
        let held = self.proxy.shared_bytes();
        assert!(
            held <= self.budget_mb << 20,
            "seed {}: {held} bytes",
            self.seed
        );
        // A request's end can release others, which the origin must see before anything changes.
        if !ended.is_empty() {
            drop(ended);
            self.observe(step_began);
        }
    }

    fn check(
        &mut self,
        client: &mut Client<'_>,
        got: &Outcome,
        at: Duration,
    ) -> Result<(), String> {
        if got.client.saw_nothing() {
            let waited = self.proxy.now() - client.began;
            let is_late = !client.reached_origin && waited > secs(3 * COLLAPSE_TIMEOUT_SECS + 1);
            return if is_late {
                Err(format!("a wait of {waited:?}"))
            } else {
                Ok(())
            };
        }
        if !mem::replace(&mut client.judged, true) {
            client.check_headers(got, &self.origin, at)?;
            let status = status(got);
            self.note(format!(
                "{} gets {} {:?}: {status}",
                client.id,
                got.status(),
                got.header("etag")
            ));
            for (event, happened) in [
                ("hit", status.starts_with("hit")),
                (
                    "range from the store",
                    status.starts_with("hit") && got.status() == 206,
                ),
                ("collapsed", status.contains("collapsed")),
                (
                    "revalidation",
                    status.contains("fwd-status=304") && got.status() == 200,
                ),
                ("stale while revalidating", status.starts_with("hit; ttl=-")),
                ("stale on error", status.contains("stale-if-error")),
            ] {
                *self.tally.entry(event).or_default() += u64::from(happened);
            }
        }
        client.check_body(got, &self.origin)
    }

    fn count(&mut self, event: &'static str) {
        *self.tally.entry(event).or_default() += 1;
    }

    fn note(&mut self, event: String) {
        self.history.push(format!("{:?} {event}", self.proxy.now()));
    }

    fn fail(&self, client: &Client<'_>, fault: &str) -> ! {
        let history = self.history[self.history.len().saturating_sub(120)..].join("\n");
        let (seed, id, got) = (self.seed, client.id, client.stream.outcome().client.headers);
        let page = &self.origin.pages[client.page];
        panic!("{history}\n\nseed {seed}: client {id} got {fault}\n{got:?}\n{page:?}");
    }
}
