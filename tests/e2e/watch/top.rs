//! `redan top`, in a pipe and in tmux.

use std::path::PathBuf;
use std::process::{Command, Output};

use redan_harness::{Redan, Signal, eventually, free_address, get, until};
use serde_json::Value;

use super::{ANY_ROUTE, ATTACK, has_program};
use crate::{REDAN, site};

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn prints_once_into_a_pipe(redan: &Redan) {
    let output = redan
        .command("top")
        .args(["--interval", "100ms"])
        .output()
        .unwrap();
    let report = text(&output.stdout);
    assert!(
        output.status.success() && !report.contains('\u{1b}'),
        "{output:?}"
    );
    for part in [
        "Requests 0/s",
        "/v1.route.x/{*rest}",
        "degraded",
        "rate_limit",
    ] {
        assert!(report.contains(part), "{report}");
    }
    let url = format!("http://{}", redan.admin);
    let output = Command::new(REDAN)
        .args(["top", "--json", "--url", &url])
        .output()
        .unwrap();
    let snapshot: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(snapshot["nodes"][0]["id"], "local");
}

#[tokio::test]
async fn a_snapshot_needs_the_token_and_a_failure_says_what_to_do() {
    let site = site(&format!(
        "[xds]\nlisten = '$XDS'\n[admin]\nlisten = '$ADMIN'\ntoken_path = 'token'\n{ANY_ROUTE}"
    ));
    site.write("token", "0123456789abcdef0123456789abcdef");
    let redan = site.serve().await;
    assert_eq!(get(redan.admin, "/snapshot.json").await.status, 401);
    let output = redan.command("top").output().unwrap();
    assert!(
        text(&output.stdout).contains("no Envoy is connected"),
        "{output:?}"
    );

    let (guarded, closed) = (redan.admin.to_string(), free_address().to_string());
    for (args, code, advice) in [
        (["--url", &guarded, "--interval=1"], 1, "see --token-file"),
        (["--url", &closed, "--json"], 1, "no Redan answers"),
        (["--url", &closed, "--interval=0"], 2, "0.1 to 3600 seconds"),
    ] {
        let output = Command::new(REDAN).arg("top").args(args).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        assert!(text(&output.stderr).contains(advice), "{output:?}");
    }
}

/// A tmux server of the test's own, with `redan top` in its one window.
pub struct Terminal {
    socket: PathBuf,
}

impl Terminal {
    pub fn open(redan: &Redan) -> Option<Self> {
        let socket = redan.path("tmux");
        let terminal = has_program("tmux", "-V").then(|| Self { socket })?;
        let script = r#"before=$(stty -g); NO_COLOR=1 "$0" top --url "$1" --interval 0.2; code=$?
            [ "$before" = "$(stty -g)" ] && echo "restored $code"; read -r _"#;
        let address = redan.admin.to_string();
        let session = ["new-session", "-d", "-x", "100", "-y", "36"];
        let output =
            terminal.tmux(&[&session[..], &["sh", "-c", script, REDAN, &address]].concat());
        assert!(output.status.success(), "{output:?}");
        Some(terminal)
    }

    fn tmux(&self, args: &[&str]) -> Output {
        let mut command = Command::new("tmux");
        command
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(&self.socket);
        command.args(args).output().unwrap()
    }

    fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// Returns the screen, with its escape sequences.
    pub async fn shows(&self, part: &str) -> String {
        eventually(&format!("`{part}` on the screen"), async || {
            let screen = text(&self.tmux(&["capture-pane", "-p", "-e"]).stdout);
            screen.contains(part).then_some(screen)
        })
        .await
    }

    pub async fn is_usable(&self, redan: &Redan) {
        let block = async || get(redan.http, &format!("/v1.route.x/a{ATTACK}")).await;
        // tmux may show a frame that is half drawn, so each part is waited for.
        self.shows("degraded").await;
        let screen = self.shows("in sync").await;
        assert!(!screen.contains("[38;"), "{screen}");
        self.press("r");
        self.shows("Blocks 0").await;
        self.press("p");
        self.shows("PAUSED").await;
        block().await;
        self.shows("Blocks 0").await;
        self.press("p");
        self.shows("Blocks 1").await;
        block().await;
        self.shows("Blocks 2").await;

        redan.process.signal_child(Signal::KILL);
        until("a new Envoy", async || {
            redan.metric("redan_envoy_restarts_total").await == 1
                && redan.metric("redan_envoy_up").await == 1
        })
        .await;
        // What a node counted before `top` first sees it is left out, so one block may not show.
        until("the total to go on", async || {
            block().await;
            let screen = self.shows("Blocks ").await;
            let total = screen.split("Blocks ").nth(1).unwrap();
            let total: u64 = total
                .split(|c: char| !c.is_ascii_digit())
                .next()
                .unwrap()
                .parse()
                .unwrap();
            assert!(total >= 2, "{screen}");
            total > 2
        })
        .await;

        self.tmux(&["resize-window", "-x", "60", "-y", "14"]);
        self.shows("Upstreams: ").await;
    }

    pub async fn is_restored_after(&self, key: &str) {
        self.press(key);
        self.shows("restored 0").await;
        let modes = self.tmux(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]);
        assert_eq!(text(&modes.stdout), "0 1\n");
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", text(&self.tmux(&["capture-pane", "-p"]).stdout));
        }
        self.tmux(&["kill-server"]);
    }
}
