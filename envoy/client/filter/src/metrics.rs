//! The filter's metrics.

redan_filter_api::families! {
    ORIGIN_REQUESTS = "redan_origin_requests_total" by "tag";
    TARPIT_ACTIVE = "redan_tarpit_active";
    TARPIT_REQUESTS = "redan_tarpit_requests_total";
    TARPIT_SHED = "redan_tarpit_shed_total";
    TARPIT_HELD = "redan_tarpit_held_milliseconds_total";
}
