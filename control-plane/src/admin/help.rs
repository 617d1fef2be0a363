//! What each metric means, for its `# HELP` line.

/// A line for each metric: its name after `redan_`, then its meaning.
const MEANINGS: &str = "\
acme_certificate_expiry_timestamp_seconds When the certificate expires. 0 while a self-signed placeholder serves.
acme_failures_total Failed attempts to get the certificate.
acme_last_attempt_failed 1 from a failure until the next success or edit.
audit_dropped_total Audit records and access log lines that standard output did not take.
bans Bans in force, and the entries of block lists.
build_info Always 1. The label is Redan's version.
cache_collapsed_total Requests served after waiting for another's fetch.
cache_evictions_total Responses removed for room.
cache_forwards_total Misses and bypasses, by their reason.
cache_invalidations_total Responses removed by unsafe methods.
cache_not_stored_total Responses to misses that were not stored.
cache_policy_version Identifies the cache's live configuration.
cache_purged_total Responses that purges removed.
cache_purges_total Purges applied.
cache_requests_total Requests on cached routes: hit, miss or bypass.
cache_revalidations_total Stored responses that the origin confirmed.
cache_shared_bytes The size of the shared store.
cache_stale_total Requests served stale.
cache_stores_total Responses stored.
config_generation The generation being served. It starts at 1 in each process.
config_last_reload_successful 0 while the file is invalid or was rejected.
config_reload_failures_total Reloads refused before publishing.
connections_open Connections that count against a limit.
connections_refused_total Connections refused by a limit.
envoy_info Always 1 for a connected Envoy. The label is its version.
envoy_restarts_total Restarts of the supervised Envoy.
envoy_up 1 while the supervised Envoy takes requests.
gate_refusals_total Requests refused for a ban, or for their address, tag, rate, token or claims.
global_limit_checks_total Requests that this replica was asked to count against a global limit.
global_limit_errors_total Requests whose global limit an Envoy could not check.
http_active_connections Clients' open connections.
http_active_requests Requests in flight.
http_latency_seconds From a request's first byte to its response's first byte.
http_requests_total Finished requests, by route and status class.
origin_requests_total Requests from clients with this tag.
overload_memory_percent How full Envoy's heap is. From 70, it sheds load.
purges_accepted_total URLs, prefixes, tags and whole caches that this process was asked to purge.
reputation_bans_total Clients that this replica banned for their score.
reputation_blocks_total Blocks that nodes reported to this replica, by whether they added to a score.
reputation_clients Clients for which this replica keeps a score.
rollout_rolled_back 1 while a rollback keeps the file's policy from the nodes.
rollout_stage 1 for the stage that a roll-out is in.
shed_total Requests and connections that Envoy gave up for its memory, its open files or their silence.
site_bundle_bytes The size of the static files, with all variants.
site_bundle_version Identifies the static files.
site_files The static files that Envoy holds.
site_responses_total Responses of static routes.
store_up 0 while the store does not answer.
tarpit_active Refusals that are being held.
tarpit_held_milliseconds_total The time for which refusals were held.
tarpit_requests_total Refusals that were held.
tarpit_shed_total Refusals that left at once, because the tarpit was full.
upstream_connect_failures_total Failed attempts to connect to the upstream.
upstream_endpoints The upstream's endpoints.
upstream_healthy_endpoints Endpoints that no health check or circuit breaker has taken out.
upstream_probes_total Health checks of the upstream's endpoints.
upstream_requests_total Requests sent to the upstream, retries included.
upstream_retries_total Requests sent to the upstream again.
upstream_timeouts_total Requests that the upstream did not answer in time.
waf_compared_total Requests that a roll-out judged by two policies, by which of them blocks.
waf_events_total Requests with a finding, by what was done: block, challenge, shadow or allow.
waf_policy_version Identifies the WAF's live policy.
waf_requests_total Requests that the WAF inspected.
waf_rule_events_total Requests in which the rule matched, by what was done with the request.
waf_rule_matches_total Requests in which the rule matched.
waf_unjudged_total Requests that the WAF refused without a finding.
xdp_attached 1 while the kernel drops banned clients' packets.
xdp_dropped_packets_total Packets that the kernel dropped for a ban or a block list.
xds_nodes Connected Envoys.
xds_refused_nodes Envoys that lately asked for something that they cannot have.
xds_rejecting_nodes Connected Envoys that refuse their configuration.";

pub fn of(metric: &str) -> &'static str {
    let name = metric.strip_prefix("redan_").unwrap_or(metric);
    let meaning = |line: &'static str| line.strip_prefix(name)?.strip_prefix(' ');
    (MEANINGS.lines().find_map(meaning)).unwrap_or("Reported by a filter of another version.")
}
