#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.trim_ascii_start().first().is_some_and(u8::is_ascii_digit) {
        segre_fuzz::alignment(bytes);
    }
});
