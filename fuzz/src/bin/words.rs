#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| warplink_fuzz::words(bytes));
