//! HTTP/3 through aioquic, in the Python that `REDAN_AIOQUIC_PYTHON` names.

use std::process::Stdio;

use redan_harness::http::HeaderName;
use redan_harness::{Reply, Site};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

pub struct Outcome {
    pub early_data_accepted: bool,
    pub replies: Vec<Reply>,
}

pub fn request(method: &str, target: &str, headers: &[(&str, &str)], body: &str) -> Value {
    json!({"method": method, "target": target, "headers": headers, "body": body})
}

/// One connection. It sends `early` with the handshake if the one before it left a ticket.
pub async fn connect(site: &Site, host: &str, early: &[Value], requests: &[Value]) -> Outcome {
    let python = std::env::var_os("REDAN_AIOQUIC_PYTHON");
    let mut child = Command::new(python.expect("run this test through scripts/with-aioquic.sh"))
        .args(["-c", include_str!("http3_client.py")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let stem = if host == "localhost" { "tls" } else { host };
    let plan = json!({
        "port": site.https.port(),
        "host": host,
        "ca_file": site.path(&format!("{stem}.crt")),
        "ticket_file": site.path(&format!("{stem}.ticket")),
        "early": early,
        "requests": requests,
    });
    let mut input = child.stdin.take().unwrap();
    input.write_all(plan.to_string().as_bytes()).await.unwrap();
    drop(input);
    let output = child.wait_with_output().await.unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let outcome: Value = serde_json::from_slice(&output.stdout).unwrap();
    Outcome {
        early_data_accepted: outcome["early_data_accepted"] == true,
        replies: outcome["replies"]
            .as_array()
            .unwrap()
            .iter()
            .map(reply)
            .collect(),
    }
}

fn reply(printed: &Value) -> Reply {
    let mut reply = Reply {
        body: printed["body"].as_str().unwrap().to_owned().into(),
        ..Reply::default()
    };
    for field in printed["headers"].as_array().unwrap() {
        match (field[0].as_str().unwrap(), field[1].as_str().unwrap()) {
            (":status", status) => reply.status = status.parse().unwrap(),
            (name, value) => {
                let name: HeaderName = name.parse().unwrap();
                reply.headers.append(name, value.parse().unwrap());
            }
        }
    }
    reply
}
