#![no_main]

redan_fuzz::program!(redan_fuzz::READERS);
