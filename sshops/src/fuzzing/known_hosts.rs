//! The input is a known_hosts file. The bytes 1 and 2 stand for two keys, and 3 for a hashed name.

use futures::FutureExt;
use russh::keys::PublicKey;
use russh::keys::ssh_key::public::{Ed25519PublicKey, KeyData};

use crate::config::{ConfigFiles, ConfigSource, HostConfig};
use crate::known_hosts::{self, KnownHosts, ServerKey, Verdict};

const HASHED_WEB: &str = "|1|MDEyMzQ1Njc4OWFiY2RlZmdoaWo=|SNc+mMaJ5VjTAtGAzpaNSQI+QpY=";

fn key(byte: u8) -> ServerKey {
    ServerKey { key: KeyData::Ed25519(Ed25519PublicKey([byte; 32])), certificate: None }
}

fn line(byte: u8) -> String {
    PublicKey::new(key(byte).key, "").to_openssh().unwrap()
}

/// What is made of the keys 1, 2 and 3.
fn verdicts(host: &HostConfig) -> [&'static str; 3] {
    let known = KnownHosts::load(host);
    [1, 2, 3].map(|byte| match known.verdict(&key(byte)) {
        Verdict::Trusted => "trusted",
        Verdict::Unknown(_) => "unknown",
        Verdict::Changed(_) => "changed",
        Verdict::Revoked(_) => "revoked",
    })
}

/// Only a key in the file is trusted, a revocation wins, and an edit touches its own host alone.
pub fn check(input: &[u8]) {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("known_hosts");
    let options = ["UserKnownHostsFile=~/known_hosts", "GlobalKnownHostsFile=none", "User=u"];
    let source = ConfigSource::File("none".into());
    let files = ConfigFiles::new(
        home.path().into(),
        source,
        &options.map(String::from),
        crate::Transport::Builtin,
    )
    .unwrap();
    let [web, db, other_port] = ["web", "db", "web:2222"].map(|name| {
        files.snapshot().unwrap().route(name).now_or_never().unwrap().unwrap().host.clone()
    });
    let expand = |&byte: &u8| match byte {
        1 | 2 => line(byte).into_bytes(),
        3 => HASHED_WEB.into(),
        _ => vec![byte],
    };
    let text = Vec::from_iter(input.iter().flat_map(expand));
    let save = |bytes: &[u8]| std::fs::write(&path, bytes).unwrap();

    save(&[&text[..], format!("\n@revoked * {}\n", line(1)).as_bytes()].concat());
    assert_eq!(verdicts(&web)[0], "revoked");
    assert_eq!(verdicts(&other_port)[0], "revoked");

    save(&Vec::from_iter(text.split(|&b| b == b'\n')).join(&b"\r\n"[..]));
    let with_crlf = verdicts(&web);
    save(&text);
    let (of_web, of_db) = (verdicts(&web), verdicts(&db));
    assert_eq!(with_crlf, of_web, "CRLF changed the verdict");
    assert_ne!(of_web[2], "trusted", "a key that is not in the file");

    known_hosts::record(&web, &key(3)).unwrap();
    assert_eq!(verdicts(&web)[2], "trusted", "a key that was just recorded");
    assert_eq!(verdicts(&db), of_db, "recording touched another host");

    assert_ne!(known_hosts::forget(&web).unwrap(), 0);
    assert_eq!(verdicts(&db), of_db, "forgetting touched another host");
    for (before, after) in of_web.into_iter().zip(verdicts(&web)) {
        assert_eq!(after == "revoked", before == "revoked", "forgetting changed a revocation");
        // Wildcards stay, and may still vouch for the key.
        let may_stay = before == "trusted" && text.iter().any(|byte| b"*?".contains(byte));
        assert!(after != "trusted" || may_stay, "a forgotten key is trusted");
    }
    let left = std::fs::read(&path).unwrap();
    let mut original = text.iter().chain(b"\n");
    assert!(left.iter().all(|byte| original.any(|old| old == byte)), "forgetting rewrote a byte");
    assert_eq!(known_hosts::forget(&web).unwrap(), 0, "something was left to forget");
}
