#![no_main]

redan_fuzz::target!(cache_headers);
