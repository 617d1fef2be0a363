#![no_main]

redan_fuzz::target!(rule_set);
