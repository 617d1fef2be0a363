//! The defaults, with servers as they really are.

use std::process::Command;
use std::time::Duration;

use http::Response;
use redan_harness::{Origin, Process, free_address, get, raw, request, send, until};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::{run, single_route, site};

#[tokio::test]
async fn an_idle_connection_is_closed_by_us_before_the_server_would() {
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = server.local_addr().unwrap();
    let redan = run(&format!(
        "[upstreams]\napp = '{address}'\n[[route]]\npath = '/'\nupstream = 'app'"
    ))
    .await;
    let reply = tokio::spawn(send(redan.http, request("POST", "/", &[], "")));
    let (mut connection, _) = server.accept().await.unwrap();
    assert!(connection.read(&mut [0; 4096]).await.unwrap() > 0);
    connection
        .write_all(b"HTTP/1.1 204 \r\n\r\n")
        .await
        .unwrap();
    assert_eq!(reply.await.unwrap().status, 204);
    // Envoy's own default is an hour.
    let closed = tokio::time::timeout(Duration::from_secs(30), connection.read(&mut [0])).await;
    assert_eq!(closed.unwrap().unwrap(), 0);
}

#[tokio::test]
async fn many_response_headers_pass_and_an_upgrade_with_a_body_is_refused() {
    let origin = Origin::scripted(async |_| {
        let cookie = |response: http::response::Builder, n| {
            response.header("set-cookie", format!("c{n}={:0700}", 1))
        };
        (0..110)
            .fold(Response::builder(), cookie)
            .body("".into())
            .unwrap()
    })
    .await;
    let redan = run(&single_route(&origin)).await;
    let reply = raw(redan.http, "GET / HTTP/1.1\r\nhost: a\r\n\r\n").await;
    assert_eq!(
        (
            reply.status,
            reply.headers.get_all("set-cookie").iter().count()
        ),
        (200, 110)
    );

    for (method, framing) in [
        ("POST", "content-length: 3"),
        ("POST", "transfer-encoding: chunked"),
        ("GET", "content-length: 3"),
    ] {
        let head = format!(
            "{method} / HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: websocket\r\n{framing}\r\n\r\n"
        );
        assert_eq!(
            raw(redan.http, head + "0\r\n").await.status,
            400,
            "{method} {framing}"
        );
    }
}

#[tokio::test]
async fn envoy_and_the_doctor_take_the_same_curves_and_keys() {
    let cases = [
        ("ec -pkeyopt ec_paramgen_curve:P-256", "-groups secp384r1"),
        ("ec -pkeyopt ec_paramgen_curve:P-384", "-tls1_2"),
        ("ec -pkeyopt ec_paramgen_curve:P-521", "-tls1_2"),
        ("ec -pkeyopt ec_paramgen_curve:P-521", "-groups secp521r1"),
        ("ed25519", "-tls1_3"),
    ];
    let (site, mut config, mut servers) = (site(""), String::new(), Vec::new());
    let openssl = |line: String| {
        let mut command = Command::new("openssl");
        command.current_dir(site.path("")).args(line.split(' '));
        command
    };
    for (n, (key, options)) in cases.iter().enumerate() {
        let leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        let line = format!(
            "req -x509 -nodes -subj /CN={n} {leaf} -newkey {key} -keyout {n}.key -out {n}.crt"
        );
        assert!(openssl(line).output().unwrap().status.success());
        let address = free_address();
        let line = format!("s_server -www -accept {address} -key {n}.key -cert {n}.crt {options}");
        servers.push(Process::spawn(&mut openssl(line)));
        until("openssl", async || {
            TcpStream::connect(address).await.is_ok()
        })
        .await;
        config += &format!(
            "[upstreams.u{n}]\nurl = 'https://{address}'\nca_path = '{n}.crt'\n[[route]]\npath = '/{n}'\nupstream = 'u{n}'\n"
        );
    }
    site.save(&config);
    let doctor = site.command("doctor").output().unwrap();
    let report = String::from_utf8(doctor.stdout).unwrap();
    assert_eq!(
        report.matches("has a trusted certificate").count(),
        cases.len(),
        "{report}"
    );
    let redan = site.run().await;
    for (n, case) in cases.iter().enumerate() {
        assert_eq!(
            get(redan.http, &format!("/{n}")).await.status,
            200,
            "{case:?}"
        );
    }
}
