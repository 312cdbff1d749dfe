#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let bytes = [b"#NEXUS\n", bytes].concat();
    segre_fuzz::alignment(&bytes);
    segre_fuzz::trees(&bytes);
    segre_fuzz::species(&bytes);
});
