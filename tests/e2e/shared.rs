//! One gateway for the tests that only send requests. Most of a start is Envoy's compiling the WAF,
//! and a reload keeps the compiled module.

use std::process::{Child, Command, Stdio};

use redan_harness::Redan;
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

use crate::site;

/// With the process that stops it.
static GATEWAY: Mutex<Option<(Redan, Child)>> = Mutex::const_new(None);

pub type Lease = MappedMutexGuard<'static, Redan>;

/// Waits for its turn, and gives the gateway this configuration. That must have a WAF, no `[server]`,
/// and an origin of the test's own. Earlier tests leave their metrics and collections, but no audit
/// records.
pub async fn run(config: &str) -> Lease {
    let mut gateway = GATEWAY.lock().await;
    match &mut *gateway {
        Some((redan, _)) => {
            redan.reload(config).await;
            redan.forget_audit();
        }
        None => {
            let redan = site(config).run().await;
            let reaper = stop_at_exit(&redan);
            *gateway = Some((redan, reaper));
        }
    }
    MutexGuard::map(gateway, |gateway| &mut gateway.as_mut().unwrap().0)
}

/// A static is never dropped. The shell's input ends when the tests do, however that happens.
fn stop_at_exit(redan: &Redan) -> Child {
    let script = r#"read -r _; kill -TERM "$1"; kill -INT "$1"; rm -r "$2" "$3""#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh", &redan.process.id().to_string()]);
    shell.arg(redan.path("")).arg(redan.process.output_folder());
    let quiet = shell.stdout(Stdio::null()).stderr(Stdio::null());
    quiet.stdin(Stdio::piped()).spawn().unwrap()
}
