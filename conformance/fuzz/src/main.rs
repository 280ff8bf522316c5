#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mcode_fuzz::check_chosen(input));
