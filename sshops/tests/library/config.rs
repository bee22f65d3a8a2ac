//! The config resolver, with `ssh -G` as the oracle.

use std::collections::BTreeMap;
use std::path::Path;

use sshops::Client;

use crate::support::*;

const COMPARED: [&str; 17] = [
    "hostname",
    "user",
    "port",
    "proxyjump",
    "proxycommand",
    "identityfile",
    "certificatefile",
    "identitiesonly",
    "hostkeyalias",
    "compression",
    "stricthostkeychecking",
    "connecttimeout",
    "serveralivecountmax",
    "sendenv",
    "setenv",
    "addressfamily",
    "userknownhostsfile",
];

type Settings = BTreeMap<String, Vec<String>>;

fn compared(lines: impl IntoIterator<Item = (String, String)>) -> Settings {
    let mut settings = Settings::new();
    // The defaults differ with the local home and with the version of OpenSSH.
    let is_default =
        |value: &str| value.starts_with("~/.ssh/id_") || value.ends_with("known_hosts2");
    for (key, value) in
        lines.into_iter().filter(|(key, value)| COMPARED.contains(&&**key) && !is_default(value))
    {
        settings.entry(key).or_default().push(value);
    }
    settings
}

fn client_for(config: &Path) -> Client {
    Client::builder().ssh_config(config).home_dir(config.parent().unwrap()).build().unwrap()
}

async fn agrees_with_ssh(config: &Path, names: &[&str]) {
    for name in names {
        let ssh = std::process::Command::new(sshops_testkit::tool("ssh").unwrap())
            .arg("-GF")
            .arg(config)
            .arg(name)
            .output()
            .unwrap();
        assert!(ssh.status.success(), "{}\n{}", text(&ssh.stderr), read(config));
        let theirs = text(&ssh.stdout);
        let theirs = theirs
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(key, value)| (key.to_owned(), value.to_owned()));
        let ours = client_for(config).host(name).await.unwrap().settings();
        assert_eq!(compared(ours), compared(theirs), "for {name} in:\n{}", read(config));
    }
}

#[tokio::test]
async fn written_configs_resolve_as_in_ssh() {
    let dir = tempfile::tempdir().unwrap();
    let (root, config) = (dir.path().display(), dir.path().join("config"));
    put(
        dir.path().join("d/10-a"),
        0o600,
        format!("Port 10\nHost b\n User in-b\nInclude {root}/nested\n"),
    );
    put(dir.path().join("d/20-b"), 0o600, "Port 20\nUser late\n");
    put(dir.path().join("d/.hidden"), 0o600, "Port 30\n");
    put(dir.path().join("nested"), 0o600, "HostName nested.example\n");
    for text in [
        "Host a b\n HostName %h.Example.COM\n Port=2222\nHost * !b\n User \"two words\" # note\n"
            .to_owned(),
        "host=a\n\tUSER = 'x'\r\n\r\n\tport\t7\r\n  IdentityFile \"/k 1\"\nHost ?\n IdentityFile \
         /k2\n IdentityFile \"/k 1\"\n"
            .to_owned(),
        "Host a\n HostName real\nMatch host real\n Port 3\nMatch originalhost a user bob\n Port \
         4\n Compression yes\nMatch !host real\n Port 5\n"
            .to_owned(),
        "Match final host real\n User final\nHost a\n HostName real\nHost real\n Port 9\nMatch \
         canonical all\n Compression yes\n"
            .to_owned(),
        "Match exec \"test %n = a\"\n Port 11\nMatch !exec false host b\n Port 12\nMatch \
         localuser nobody-at-all\n Port 13\nMatch all\n Port 14\n"
            .to_owned(),
        "Host a\n ProxyCommand nc \"%h\" %p\n ProxyJump j\nHost b\n ProxyJump u@j:2,k\n \
         ProxyCommand x\nHost *\n ProxyJump none\n"
            .to_owned(),
        "SendEnv A* B\nSendEnv -A*\nSetEnv X=1 \"Y=a b\"\nSetEnv Z=2\nConnectTimeout \
         1m30s\nStrictHostKeyChecking accept-new\n"
            .to_owned(),
        "UserKnownHostsFile /k/%h-%p-%r-%n-%%-%u-%i-%L-%k /two\nHostKeyAlias key\nUseKeychain \
         yes\n"
            .replace("Use", "IgnoreUnknown UseKeychain\nUse"),
        format!("Include {root}/d/* {root}/missing\nCompression yes\n"),
        format!("Host a\n Include {root}/d/10-a\n Compression yes\nHost b\n Port 2\n"),
    ] {
        put(&config, 0o600, text);
        agrees_with_ssh(&config, &["a", "b", "A", "bob@a", "other"]).await;
    }
}

#[tokio::test]
async fn generated_configs_resolve_as_in_ssh() {
    let dir = tempfile::tempdir().unwrap();
    let mut rng = fastrand::Rng::with_seed(3);
    let include = format!("Include {}/part", dir.path().display());
    let headers = [
        "Host web1",
        "Host web* !web2",
        "Host *",
        "Host db web2",
        "Host ?b",
        "Host h1",
        "Match all",
        "Match host h1,db",
        "Match !host h*",
        "Match user u1",
        "Match originalhost web?,!web1",
        "Match final",
        "Match final host h2",
        "Match host web1 !user u2",
    ];
    let settings = [
        "HostName h1",
        "HostName h2",
        "HostName %h.x",
        "User u1",
        "User=u2",
        "Port 1",
        "port\t2",
        "IdentityFile /a",
        "IdentityFile /b",
        "ProxyJump none",
        "ProxyCommand p %h",
        "IdentitiesOnly yes",
        "Compression yes",
        "HostKeyAlias k",
        "AddressFamily inet",
        "# comment",
        "",
    ];
    for _ in 0..60 {
        for (file, extra) in [("part", "User u3"), ("config", &include)] {
            let line = |rng: &mut fastrand::Rng| match rng.u8(..10) {
                0..3 => rng.choice(headers).unwrap(),
                3 => extra,
                _ => rng.choice(settings).unwrap(),
            };
            put(
                dir.path().join(file),
                0o600,
                (0..14).map(|_| format!("{}\n", line(&mut rng))).collect::<String>(),
            );
        }
        agrees_with_ssh(&dir.path().join("config"), &["web1", "web2", "u1@db"]).await;
    }
}

#[tokio::test]
async fn what_cannot_be_honoured_names_its_file_and_line() {
    let dir = tempfile::tempdir().unwrap();
    let config = dir.path().join("config");
    let looping = format!("Include {}", config.display());
    for line in [
        "RefuseConnection \"use b\"",
        "Match weather sunny",
        "Match localnetwork 10.0.0.0/33",
        "Port 0",
        "Port",
        "User \"open",
        "HostName a b",
        "IdentityFile %z",
        "IdentityFile ${SSHOPS_UNSET}",
        "HostName\u{a0}x",
        &looping,
    ] {
        put(&config, 0o600, format!("Host a\n{line}\n"));
        fails(client_for(&config).host("a").await, ErrorKind::Config, &["config line 2"]);
    }
    put(&config, 0o600, "Host a\n RefuseConnection yes\nHost *\n ProxyJump j\n");
    fails(client_for(&config).host("b").await, ErrorKind::Config, &["loop"]);
    assert_eq!(client_for(&config).hosts().await.unwrap().len(), 1);
    fails(
        client_for(&dir.path().join("none")).host("a").await,
        ErrorKind::Config,
        &["does not exist"],
    );
    fails(
        client_for(&config).host("-oProxyCommand=x").await,
        ErrorKind::InvalidInput,
        &["starts with -"],
    );
}

#[tokio::test]
async fn tags_tokens_in_includes_options_and_a_bom_are_read() {
    let dir = tempfile::tempdir().unwrap();
    let config = dir.path().join("config");
    put(dir.path().join(".ssh/a.conf"), 0o600, "Tag prod\n");
    put(
        &config,
        0o600,
        "\u{feff}Include %n.conf\nFutureKeyword x\nMatch tagged prod\n Port 5\n User file\n \
         Ciphers -aes*\n MACs ^hmac-sha1\n",
    );
    let client = Client::builder()
        .ssh_config(&config)
        .home_dir(dir.path())
        .option("User=given")
        .build()
        .unwrap();
    let settings: BTreeMap<_, _> = client.host("a").await.unwrap().settings().into_iter().collect();
    assert_eq!(
        [&settings["port"], &settings["user"], &settings["ciphers"]],
        ["5", "given", "chacha20-poly1305@openssh.com"]
    );
    assert!(settings["macs"].starts_with("hmac-sha1,hmac-sha2"));
}

#[tokio::test]
async fn aliases_are_found_through_includes_and_edits_apply_at_once() {
    let dir = tempfile::tempdir().unwrap();
    let config = dir.path().join("config");
    put(
        dir.path().join(".ssh/fleet"),
        0o600,
        (0..5000).map(|n| format!("Host web{n:04}\n Port {}\n", n + 1)).collect::<String>(),
    );
    put(&config, 0o600, "Include fleet\nHost zed *.example !no\n Port 1\n");
    let client = client_for(&config);
    let hosts = client.hosts().await.unwrap();
    assert_eq!((hosts.len(), hosts[4999].port, &*hosts[5000].alias), (5001, 5000, "zed"));
    put(&config, 0o600, "Include fleet\nHost zed *.example !no\n Port 2\n");
    assert_eq!(client.hosts().pattern("z*").await.unwrap()[0].port, 2);
}
