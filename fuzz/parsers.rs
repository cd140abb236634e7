//! Every parser that echelon has written itself: see `src/fuzz/`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    echelon::fuzz::check(input);
});
