//! Envoy's overload manager, which sheds load before memory or files run out.

use redan_config::connections::CEILING;
use serde_json::{Value, json};

/// The most that Envoy reads from a connection at once, or keeps for a client that reads slowly. It is
/// also the window of a stream, which then uploads 5 MB/s over a round trip of 50 ms.
pub const CONNECTION_BUFFER: u32 = 256 << 10;

const HEAP: &str = "envoy.resource_monitors.fixed_heap";
const CONNECTIONS: &str = "envoy.resource_monitors.global_downstream_max_connections";

/// The share of the heap from which Envoy sheds load.
pub const SHEDS_FROM: f64 = 0.7;
/// What Envoy's heap holds without traffic, with room for a large configuration.
const IDLE_HEAP_MIB: u64 = 96;

/// What an Envoy may use.
#[derive(Clone, Copy)]
pub struct Capacity {
    /// Its own buffers and the cache's store are on the heap. The filters' VMs are not.
    pub heap_mib: Option<u64>,
    pub workers: u64,
    pub connections: u64,
}

impl Capacity {
    /// `memory_mib` is for Envoy and Redan together, and `resident_mib` is on the heap without any load.
    pub fn new(memory_mib: Option<u64>, workers: u64, resident_mib: u64) -> Self {
        let heap = |memory: u64| {
            let beside_heap = (256 + 128 * workers).clamp(memory / 4, memory / 2);
            // That must not count as overload, which would last for ever. It may grow by a third, but
            // only so far that Envoy still sheds load before the kernel ends it.
            let to_hold = |mib: u64| ((mib + IDLE_HEAP_MIB) as f64 / SHEDS_FROM).ceil() as u64;
            let with_growth = to_hold(resident_mib * 4 / 3).min(memory * 7 / 8);
            (memory - beside_heap)
                .max(with_growth)
                .max(to_hold(resident_mib))
        };
        Self {
            heap_mib: memory_mib.map(heap),
            workers,
            connections: CEILING.into(),
        }
    }

    pub fn has_room_for(&self, resident_mib: u64) -> bool {
        let fits =
            |heap: u64| (resident_mib + IDLE_HEAP_MIB) as f64 <= heap as f64 * SHEDS_FROM + 1.0;
        self.heap_mib.is_none_or(fits)
    }

    /// What a filter may hold for the requests of one worker.
    pub fn buffered_mib(&self) -> Option<u64> {
        Some((self.heap_mib? / 4 / self.workers).max(1))
    }
}

/// Stalled clients go first, then those with the largest buffers. New requests are refused last.
pub fn manager(capacity: &Capacity) -> Value {
    let ceiling = capacity.connections.clamp(1, CEILING.into());
    let mut monitors = vec![json!({"name": CONNECTIONS, "typed_config": {
        "@type": "type.googleapis.com/envoy.extensions.resource_monitors.downstream_connections.v3.DownstreamConnectionsConfig",
        "max_active_downstream_connections": ceiling,
    }})];
    let mut impatient = vec![scaled(CONNECTIONS, 0.8, 0.95)];
    let mut actions = Vec::new();
    if let Some(mib) = capacity.heap_mib {
        monitors.push(json!({"name": HEAP, "typed_config": {
            "@type": "type.googleapis.com/envoy.extensions.resource_monitors.fixed_heap.v3.FixedHeapConfig",
            "max_heap_size_bytes": mib << 20,
        }}));
        impatient.push(scaled(HEAP, SHEDS_FROM, 0.8));
        actions.extend([
            action("shrink_heap", [above(SHEDS_FROM)]),
            action("reset_high_memory_stream", [scaled(HEAP, SHEDS_FROM, 0.9)]),
            action("stop_accepting_requests", [above(0.95)]),
            action("stop_accepting_connections", [above(0.98)]),
        ]);
    }
    let timer = |name: &str| json!({"timer": name, "min_timeout": "2s"});
    let mut timeouts = action("reduce_timeouts", impatient);
    timeouts["typed_config"] = json!({
        "@type": "type.googleapis.com/envoy.config.overload.v3.ScaleTimersOverloadActionConfig",
        "timer_scale_factors": [
            timer("HTTP_DOWNSTREAM_CONNECTION_IDLE"),
            timer("HTTP_DOWNSTREAM_STREAM_IDLE"),
            timer("TRANSPORT_SOCKET_CONNECT"),
        ],
    });
    actions.push(timeouts);
    let mut manager =
        json!({"refresh_interval": "0.05s", "resource_monitors": monitors, "actions": actions});
    if capacity.heap_mib.is_some() {
        // Only streams with 256 KiB in their buffers are ever reset.
        manager["buffer_factory_config"] = json!({"minimum_account_to_track_power_of_two": 18});
    }
    manager
}

fn action(name: &str, triggers: impl IntoIterator<Item = Value>) -> Value {
    json!({"name": format!("envoy.overload_actions.{name}"), "triggers": Vec::from_iter(triggers)})
}

fn above(share: f64) -> Value {
    json!({"name": HEAP, "threshold": {"value": share}})
}

fn scaled(monitor: &str, from: f64, to: f64) -> Value {
    json!({"name": monitor, "scaled": {"scaling_threshold": from, "saturation_threshold": to}})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heap_leaves_room_for_the_filters_and_always_holds_the_cache() {
        let heap = |memory, cache| Capacity::new(Some(memory), 2, cache).heap_mib.unwrap();
        assert_eq!([heap(1024, 192), heap(16_384, 192)], [512, 12_288]);
        for (memory, cache) in [(256, 0), (512, 256), (1024, 900), (4096, 3000)] {
            assert!(Capacity::new(Some(memory), 2, cache).has_room_for(cache));
        }
        assert_eq!(heap(1024, 512), 896);
        assert!(!Capacity::new(Some(1024), 2, 192).has_room_for(300));
    }
}
