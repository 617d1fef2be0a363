//! The real WAF, with a trap planted in it, under each of Envoy's failure policies.

use std::net::SocketAddr;

use redan_harness::{Envoy, request, send};
use serde_json::json;
use wasm_encoder::{BlockType, CodeSection, Function, Module, RawSection};
use wasmparser::{FunctionBody, Parser, Payload, TypeRef};

use super::load::{Got, Kind, Load};
use super::{App, USUAL, gateway};
use crate::foreign::{Foreign, Layout};
use crate::site;

/// The module traps on a request with more headers.
const MOST_HEADERS: u8 = 50;

pub fn trapping_waf() -> Vec<u8> {
    let wasm = redan_modules::WAF;
    let (mut module, mut code) = (Module::new(), CodeSection::new());
    let (mut imported, mut callback, mut functions) = (0, None, 0);
    for payload in Parser::new(0).parse_all(wasm).map(Result::unwrap) {
        match &payload {
            Payload::ImportSection(imports) => {
                let imports = imports.clone().into_imports().map(Result::unwrap);
                imported = imports.filter(|i| matches!(i.ty, TypeRef::Func(_))).count() as u32;
            }
            Payload::ExportSection(exports) => {
                let mut exports = exports.clone().into_iter().map(Result::unwrap);
                callback = exports.find(|export| export.name == "proxy_on_request_headers");
            }
            Payload::CodeSectionStart { count, .. } => {
                functions = *count;
                continue;
            }
            Payload::CodeSectionEntry(body) => {
                match imported + code.len() == callback.unwrap().index {
                    true => code.raw(&with_trap(body)),
                    false => code.raw(body.as_bytes()),
                };
                if code.len() == functions {
                    module.section(&code);
                }
            }
            _ => {}
        }
        if let Some((id, range)) = payload.as_section() {
            module.section(&RawSection {
                id,
                data: &wasm[range],
            });
        }
    }
    module.finish()
}

fn with_trap(body: &FunctionBody) -> Vec<u8> {
    let start = body.get_operators_reader().unwrap().original_position() - body.range().start;
    let (locals, instructions) = body.as_bytes().split_at(start);
    let mut function = Function::new([]);
    // The callback's second argument is the number of headers.
    (function
        .instructions()
        .local_get(1)
        .i32_const(MOST_HEADERS.into())
        .i32_gt_u())
    .if_(BlockType::Empty)
    .unreachable()
    .end();
    [locals, &function.into_raw_body()[1..], instructions].concat()
}

pub async fn spring(address: SocketAddr) {
    let names = Vec::from_iter((0..MOST_HEADERS).map(|number| format!("x-{number}")));
    let headers = Vec::from_iter(names.iter().map(|name| (name.as_str(), "1")));
    assert_eq!(
        send(address, request("GET", "/", &headers, ""))
            .await
            .status,
        503
    );
}

/// A request in flight may also lose its response.
fn is_turned_away(got: Got) -> bool {
    matches!(got, Got::Status(503) | Got::Nothing)
}

async fn with_policy(app: &App, policy: &str) -> (Foreign, Load) {
    let mut layout = Layout::to(app.address);
    let plugin = layout.plugin(&trapping_waf(), r#"{"hold_headers": true}"#);
    plugin["failure_policy"] = policy.into();
    plugin["allow_on_headers_stop_iteration"] = json!(true);
    let gateway = layout.start().await;
    let mut load = Load::start(gateway.address, USUAL);
    load.unharmed().await;
    spring(gateway.address).await;
    (gateway, load)
}

#[tokio::test]
async fn redans_own_gateway_replaces_the_filter_and_passes_nothing_meanwhile() {
    let (app, folder) = (App::start().await, site(""));
    folder.write("redan-waf.wasm", trapping_waf());
    folder.write("redan-cache.wasm", redan_modules::CACHE);
    let modules = format!("[xds]\nmodules = '{}'\n", folder.path("").display());
    let redan = site(&gateway(&app, "word").replace("[xds]\n", &modules))
        .serve()
        .await;
    let _envoy = Envoy::start(&redan.bootstrap("edge")).await;
    redan.accepted(1).await;
    let mut load = Load::start(redan.http, USUAL);
    for _ in 0..3 {
        load.unharmed().await;
        spring(redan.http).await;
        load.got(|_, got| got == Got::Due || is_turned_away(got))
            .await;
        load.settles(|_| Got::Due, |_, got| is_turned_away(got))
            .await;
    }
    assert_eq!(app.leaked(), 0);
}

#[tokio::test]
async fn fail_closed_refuses_everything_from_then_on() {
    let app = App::start().await;
    let (_gateway, mut load) = with_policy(&app, "FAIL_CLOSED").await;
    (load.settles(
        |_| Got::Status(503),
        |_, got| got == Got::Due || is_turned_away(got),
    ))
    .await;
    load.got(|_, got| is_turned_away(got)).await;
    assert_eq!(app.leaked(), 0);
}

#[tokio::test]
async fn fail_open_passes_everything_from_then_on() {
    let app = App::start().await;
    let (_gateway, mut load) = with_policy(&app, "FAIL_OPEN").await;
    let passed = |kind: Kind| {
        if kind.is_refused() {
            Got::Status(200)
        } else {
            Got::Due
        }
    };
    load.settles(passed, |_, got| got == Got::Due || is_turned_away(got))
        .await;
    load.got(|kind, got| got == passed(kind)).await;
    assert!(app.leaked() > 0);
}
