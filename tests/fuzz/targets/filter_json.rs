#![no_main]

redan_fuzz::target!(filter_json);
