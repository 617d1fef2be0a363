#![no_main]

redan_fuzz::target!(transformations);
