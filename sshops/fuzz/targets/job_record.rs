#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| sshops::fuzzing::job_record(input));
