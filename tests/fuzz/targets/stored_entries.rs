#![no_main]

redan_fuzz::target!(stored_entries);
