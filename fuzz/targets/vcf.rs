#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A header, its byte-order mark, or gzip.
    if matches!(bytes, [b'#' | b'"' | 0xef | 0xff | 0x1f, ..]) {
        segre_fuzz::alignment(bytes);
    }
});
