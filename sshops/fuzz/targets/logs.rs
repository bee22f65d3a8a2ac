#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| sshops::fuzzing::logs(input));
