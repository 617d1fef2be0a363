//! A policy's conditions, from what the planner has made of it and what its proxies run.

use redan_config::text::printable;
use redan_resources::GROUP;
use serde_json::{Value, json};

use super::proxies::{Fleet, Proxy};
use crate::cluster::{Key, timestamp};
use crate::planner::{Outcome, Plan};
use crate::targets::Fault;

/// As the Gateway API has it.
const MAX_ANCESTORS: usize = 16;
const MAX_MESSAGE_CHARS: usize = 2000;
const PARTIAL: &str = "PartiallyEnforced";

#[derive(Clone)]
struct Condition {
    is_true: bool,
    reason: &'static str,
    message: String,
}

impl From<&Fault> for Condition {
    fn from(fault: &Fault) -> Self {
        Self::new(false, fault.reason, &fault.message)
    }
}

impl Condition {
    fn new(is_true: bool, reason: &'static str, message: &str) -> Self {
        let message = printable(&format!("{message:.MAX_MESSAGE_CHARS$}"));
        Self {
            is_true,
            reason,
            message,
        }
    }
}

/// How a policy stands at one place.
struct Standing {
    conditions: [Condition; 2],
    /// The proxies that run this version, and all.
    counts: [usize; 2],
}

pub fn status(key: &Key, outcome: &Outcome, world: (&Plan, &Fleet), before: &Value) -> Value {
    let standings = Vec::from_iter(outcome.places.iter().map(|(place, fault)| {
        (
            place,
            standing((key, outcome), (place, fault.as_ref()), world),
        )
    }));
    let [running, all] = [0, 1].map(|index| {
        standings
            .iter()
            .map(|(_, own)| own.counts[index])
            .sum::<usize>()
    });
    let overall = [0, 1].map(|index| {
        let each = || standings.iter().map(|(_, own)| &own.conditions[index]);
        let first = each()
            .min_by_key(|own| (own.is_true, own.is_true && own.reason != PARTIAL))
            .cloned();
        match first.unwrap_or(Condition::new(false, "Invalid", "it has no target")) {
            first if first.is_true && index == 1 && first.reason != PARTIAL => {
                enforced(outcome, running, all)
            }
            first => first,
        }
    });
    let ancestor = |(place, standing): &(&Key, Standing)| {
        let reference = json!({
            "group": place.resource.group(),
            "kind": place.resource.kind(),
            "namespace": place.namespace,
            "name": place.name,
        });
        let mut earlier = before["ancestors"].as_array().into_iter().flatten();
        let earlier = earlier.find(|own| own["ancestorRef"] == reference);
        json!({
            "ancestorRef": reference,
            "controllerName": format!("{GROUP}/controller"),
            "conditions": written(&standing.conditions, outcome.generation, earlier.unwrap_or(&Value::Null)),
        })
    };
    let mut status = json!({
        "conditions": written(&overall, outcome.generation, before),
        "ancestors": Vec::from_iter(standings.iter().take(MAX_ANCESTORS).map(ancestor)),
        "proxies": format!("{running}/{all}"),
        "record": *outcome.record,
    });
    let purged = outcome.purged.as_deref().filter(|_| overall[1].is_true);
    if let Some(purged) = purged.or(before["purged"].as_str()) {
        status["purged"] = json!(purged);
    }
    status
}

/// It keeps what a later controller needs.
pub fn uninstalled(generation: i64, before: &Value) -> Value {
    let gone = Condition::new(false, "Uninstalled", "the controller has been uninstalled");
    let mut status = json!({"conditions": written(&[gone.clone(), gone], generation, before)});
    if let Some(record) = before.get("record") {
        status["record"] = record.clone();
    }
    status
}

pub fn is_true(status: &Value, kind: &str) -> bool {
    find(status, kind).is_some_and(|condition| condition["status"] == "True")
}

fn find<'a>(status: &'a Value, kind: &str) -> Option<&'a Value> {
    status["conditions"]
        .as_array()?
        .iter()
        .find(|own| own["type"] == kind)
}

fn written(conditions: &[Condition; 2], generation: i64, before: &Value) -> Value {
    let write = |(kind, condition): (&str, &Condition)| {
        let status = if condition.is_true { "True" } else { "False" };
        let earlier = find(before, kind).filter(|own| own["status"] == status);
        json!({
            "type": kind,
            "status": status,
            "reason": condition.reason,
            "message": condition.message,
            "observedGeneration": generation,
            "lastTransitionTime": earlier.map_or_else(|| json!(timestamp()), |own| own["lastTransitionTime"].clone()),
        })
    };
    ["Accepted", "Enforced"]
        .into_iter()
        .zip(conditions)
        .map(write)
        .collect()
}

fn standing(
    (key, outcome): (&Key, &Outcome),
    (place, fault): (&Key, Option<&Fault>),
    (plan, fleet): (&Plan, &Fleet),
) -> Standing {
    let group = plan
        .groups
        .get(place)
        .filter(|_| !plan.unlocated.contains_key(place));
    let pods = fleet.0.get(place).map_or(&[][..], |own| &own.pods);
    let kind = key.kind() as usize;
    let runs = |proxy: &&Proxy| {
        group
            .zip(proxy.progress[kind])
            .is_some_and(|(own, at)| own.served[kind].has_reached(key, at))
    };
    let (running, all) = (pods.iter().filter(runs).count(), pods.len());

    if let Some(fault) = outcome.fault.as_ref().or(fault) {
        let rest = match outcome.live.filter(|_| running > 0) {
            None => String::new(),
            Some(_) if outcome.fault.is_none() => {
                format!("; {running} of {all} proxies run the rest of the policy")
            }
            Some(live) => format!(
                "; {running} of {all} proxies run the last good version, from generation {live}"
            ),
        };
        let enforced = Condition::new(false, fault.reason, &format!("{}{rest}", fault.message));
        return Standing {
            conditions: [fault.into(), enforced],
            counts: [0, all],
        };
    }
    let workloads = group.into_iter().flat_map(|own| &own.located.workloads);
    let wired = workloads.map(|workload| format!("Redan adds its files to the pods of {workload}"));
    let notes = Vec::from_iter(outcome.notes.iter().cloned().chain(wired)).join("; ");
    let accepted = Condition::new(true, "Accepted", &notes);

    let staged = outcome
        .rollout
        .as_ref()
        .filter(|rollout| !rollout.is_everywhere);
    let running = if staged.is_some() { 0 } else { running };
    let count = format!("{running} of {all} proxies run this version");
    let not = |reason, cause: &str| Condition::new(false, reason, &format!("{count}: {cause}"));
    let obstacle = fleet.0.get(place).and_then(|own| own.obstacle.as_ref());
    let behind = pods.iter().filter(|proxy| !runs(proxy));
    let enforced = match (
        plan.unlocated.get(place),
        obstacle,
        staged,
        behind.max_by_key(|own| own.rejection.is_some()),
    ) {
        (Some(fault), ..) => fault.into(),
        (_, Some(obstacle), ..) => not("NotWired", obstacle),
        (.., Some(rollout), _) => Condition::new(false, rollout.reason, &rollout.message),
        (
            ..,
            Some(Proxy {
                pod,
                rejection: Some(cause),
                ..
            }),
        ) => not("Rejected", &format!("{pod} has rejected it: {cause}")),
        (
            ..,
            Some(Proxy {
                pod,
                is_wired: false,
                ..
            }),
        ) => not("Pending", &format!("{pod} is yet to be replaced")),
        (
            ..,
            Some(Proxy {
                pod,
                is_connected: false,
                ..
            }),
        ) => not(
            "Pending",
            &format!("{pod} is not connected to the controller"),
        ),
        (.., Some(Proxy { pod, .. })) => not("Pending", &format!("{pod} is loading it")),
        _ if all == 0 => not("NoProxies", "no pod is running"),
        _ => on_ports(
            enforced(outcome, running, all),
            fleet.0.get(place).map_or(&[], |own| &own.ports),
        ),
    };
    Standing {
        conditions: [accepted, enforced],
        counts: [running, all],
    }
}

fn enforced(outcome: &Outcome, running: usize, all: usize) -> Condition {
    let count = format!("{running} of {all} proxies run this version");
    match &outcome.rollout {
        Some(rollout) => Condition::new(
            true,
            rollout.reason,
            &format!("{count}; {}", rollout.message),
        ),
        None => Condition::new(true, "Enforced", &count),
    }
}

/// A sidecar has no HTTP filters on a port that Istio passes on as bytes.
fn on_ports(enforced: Condition, ports: &[(String, bool)]) -> Condition {
    let opaque = Vec::from_iter(ports.iter().filter(|port| !port.1).map(|port| &*port.0));
    let message = format!(
        "{}, but Istio does not read {} as HTTP; for HTTP in plain text, set `appProtocol: http`",
        enforced.message,
        opaque.join(", ")
    );
    match opaque.len() {
        0 => enforced,
        count if count == ports.len() => Condition::new(false, "Unsupported", &message),
        _ => Condition::new(true, PARTIAL, &message),
    }
}
