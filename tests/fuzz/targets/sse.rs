#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    witgate_properties::sse(input);
});
