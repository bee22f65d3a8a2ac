//! The input is a config file.

use std::path::Path;
use std::sync::Arc;

use futures::FutureExt;

use crate::ErrorKind;
use crate::config::{self, ConfigFiles, ConfigSource, Route};

/// A config is resolved or refused by name, and the way that it is saved makes no difference.
pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let text = text.trim_start_matches('\u{feff}');
    if !config::is_self_contained(text) {
        return;
    }
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    std::fs::create_dir(home.join(".ssh")).unwrap();
    write(&home.join(".ssh/part"), "User part\nHost a\n Port 5\n");
    let plain = resolve(home, text);

    let respaced = format!("\u{feff}# note\r\n\t{}", text.replace('\n', " \r\n\r\n\t"));
    assert_eq!(resolve(home, &respaced), plain, "CRLF, indents or blank lines changed it");

    write(&home.join("whole"), text);
    assert_eq!(resolve(home, "Include ../whole"), plain, "an included file reads differently");

    // A wildcard takes a block out of the index of names.
    let unindexed = text.replace("\nHost ", "\nHost !no-such-host-* ");
    if let (Some(route), Some(plain)) = (resolve(home, &unindexed), &plain) {
        assert_eq!(&route, plain, "the index of names passed over a block");
    }
    if let Some(route) = resolve(home, &format!("Port 7\nUser first\n{text}")) {
        assert_eq!((route.host.port, &*route.host.user), (7, "first"), "a later value won");
    }
}

fn write(path: &Path, text: &str) {
    use std::io::Write;
    let mut file = crate::sys::fs::private_file();
    let mut file = file.write(true).create(true).truncate(true).open(path).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

/// The route to the host `a`, unless the config is refused.
fn resolve(home: &Path, text: &str) -> Option<Arc<Route>> {
    let path = home.join("config");
    write(&path, text);
    let files =
        ConfigFiles::new(home.into(), ConfigSource::File(path), &[], crate::Transport::Builtin)
            .unwrap();
    let route = async {
        let mut snapshot = files.snapshot()?;
        let route = snapshot.route("a").await?;
        let is_listed = snapshot.aliases()?.contains("a");
        assert!(is_listed || !route.host.as_configured, "an alias is not listed");
        Ok::<_, crate::Error>(route)
    };
    match route.now_or_never().expect("nothing is waited for") {
        Ok(route) => {
            assert_ne!(route.host.port, 0);
            Some(route)
        }
        Err(error) => {
            let message = error.to_string();
            assert_eq!(error.kind(), ErrorKind::Config, "{message}");
            assert!(message.contains(" line") || message.contains("ProxyJump"), "{message}");
            None
        }
    }
}
