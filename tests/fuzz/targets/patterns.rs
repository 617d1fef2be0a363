#![no_main]

redan_fuzz::target!(patterns);
