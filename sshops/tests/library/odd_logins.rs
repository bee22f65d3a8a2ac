//! Less usual configs, key files and servers, on which the built-in client gets in as `ssh` does.

use sshops::{Host, Transport};
use sshops_testkit::{Agent, tool};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use crate::login::{authorize, key};
use crate::support::*;

async fn built_in(server: &Server, alias: &str) -> Host {
    let client = builder(server).transport(Transport::Builtin).prompter(Person::saying("sesame"));
    client.build().unwrap().host(alias).await.unwrap()
}

#[tokio::test]
async fn older_key_files_open_with_their_passphrase() {
    if tool("puttygen").is_none() || tool("openssl").is_none() {
        return sshops_testkit::skip("puttygen or openssl is missing");
    }
    let server = Server::start();
    let rsa = key(&server, "rsa", &["-t", "rsa", "-b", "2048", "-m", "PEM"]);
    // PuTTYgen writes every second ECDSA key with a sign byte.
    let has_sign_byte = |key: &std::path::PathBuf| {
        let export = format!(
            "puttygen {0} -o {0}.putty -O private-openssh; openssl asn1parse -in {0}.putty",
            key.display()
        );
        server.inside(&export).contains("l=  33")
    };
    let ecdsa = (0..64)
        .map(|index| key(&server, &format!("ecdsa{index}"), &["-t", "ecdsa"]))
        .find(has_sign_byte)
        .unwrap();
    server.inside(&format!("ssh-keygen -p -N '' -m PEM -f {}", ecdsa.display()));
    let ed25519 = key(&server, "ed25519", &[]);
    let pkcs8 = "openssl pkcs8 -topk8 -passout pass:sesame";
    let putty = "echo sesame >phrase; puttygen -P --new-passphrase phrase $in -o out -O";
    for (index, (source, convert)) in [
        (&rsa, "openssl rsa -traditional -des3 -passout pass:sesame -in $in -out out".to_owned()),
        (&ecdsa, "openssl ec -aes192 -passout pass:sesame -in $in -out out".to_owned()),
        (&rsa, format!("{pkcs8} -v2 des3 -in $in -out out")),
        (&ecdsa, format!("{pkcs8} -v2 aes128 -v2prf hmacWithSHA1 -in $in -out out")),
        (&ecdsa, format!("{pkcs8} -scrypt -in $in -out out")),
        (&rsa, format!("{putty} private-openssh")),
        (&ecdsa, format!("{putty} private-openssh")),
        (&rsa, format!("{putty} private-openssh-new")),
        // A comment of this length fills the last block.
        (&ed25519, format!("{putty} private-openssh-new -C thirteen-long")),
        (&ecdsa, "cp $in.putty out".to_owned()),
        (&ed25519, "puttygen -C plain $in -o out -O private-openssh-new".to_owned()),
    ]
    .into_iter()
    .enumerate()
    {
        let (dir, alias) = (server.dir().display(), format!("old{index}"));
        server.inside(&format!(
            "cd {dir}; in={}; {convert}; chmod 600 out; mv out {alias}",
            source.display()
        ));
        authorize(&server, source);
        server.add_host(&alias, &format!("IdentityFile {dir}/{alias}"));
        let result = built_in(&server, &alias).await.shell("true").await;
        assert!(result.is_ok(), "{convert}: {result:?}");
    }
}

#[tokio::test]
async fn an_agent_key_with_a_latin1_comment_hides_no_key() {
    let (server, agent) = (Server::start(), Agent::start());
    let odd = server.dir().join("odd");
    server.inside(&format!(
        "ssh-keygen -q -t ed25519 -N '' -C \"$(printf 'caf\\351')\" -f {}",
        odd.display()
    ));
    agent.add(&odd);
    agent.add(server.identity());
    server.add_host(
        "agent",
        &format!("IdentityFile none\nIdentityAgent \"{}\"", agent.socket().display()),
    );
    works(&built_in(&server, "agent").await).await;
}

#[tokio::test]
async fn a_certificate_can_be_an_identity_file() {
    let server = Server::start();
    let [authority, user] = ["ca", "user"].map(|name| key(&server, name, &[]));
    put(
        server.authorized_keys(),
        0o644,
        format!("cert-authority {}", read(authority.with_extension("pub"))),
    );
    let dir = server.dir().display();
    server.inside(&format!(
        "cd {dir}; ssh-keygen -s ca -I id -n {} user.pub; mv user-cert.pub signed-cert.pub",
        server.user()
    ));
    server.add_host(
        "signed",
        &format!("IdentityFile {dir}/signed-cert.pub\nIdentityFile {}", user.display()),
    );
    works(&built_in(&server, "signed").await).await;
}

#[tokio::test]
async fn many_long_lines_may_come_before_the_version_line() {
    let (server, listener) = (Server::start(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    server.add_host("chatty", &format!("Port {}", listener.local_addr().unwrap().port()));
    let port = server.port();
    tokio::spawn(async move {
        let mut client = listener.accept().await.unwrap().0;
        let lines = [b"SS\n", &[0xe9; 4000][..], b" SSH-2.0-no\r\n"].concat().repeat(50);
        client.write_all(&lines).await.unwrap();
        let mut sshd = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        tokio::io::copy_bidirectional(&mut client, &mut sshd).await
    });
    works(&built_in(&server, "chatty").await).await;
}

#[tokio::test]
async fn an_alias_may_hold_a_slash_or_a_colon() {
    let server = Server::start();
    let aliases = ["db:prod", "lab/pi", "web:1"];
    server.add_host(&aliases.join(" "), "");
    let client = client(&server);
    for (alias, result) in client.fan_out(aliases, |host| host.shell("true")).await.unwrap() {
        assert!(result.is_ok(), "{alias}: {result:?}");
    }
    let listed = client.hosts().pattern("*,!snow").await.unwrap();
    assert_eq!(Vec::from_iter(listed.iter().map(|host| &host.alias)), aliases);
    works(&client.host(format!("snow:{}", server.port())).await.unwrap()).await;
}

#[tokio::test]
async fn a_known_key_type_is_still_preferred_when_others_are_removed() {
    let server = start!(Server::builder().host_key("ecdsa"));
    put(server.known_hosts(), 0o644, read(server.known_hosts()).lines().last().unwrap());
    server.add_host("fewer", "HostKeyAlgorithms -rsa-sha2-256");
    works(&built_in(&server, "fewer").await).await;
}

#[tokio::test]
async fn an_unreadable_known_hosts_is_passed_over_but_lets_no_new_key_in() {
    let server = Server::start();
    // Not even root can read a directory.
    let unreadable = server.dir().display();
    server.add_host("global", &format!("GlobalKnownHostsFile {unreadable}"));
    server.add_host(
        "own",
        &format!("UserKnownHostsFile {unreadable}\nStrictHostKeyChecking accept-new"),
    );
    works(&built_in(&server, "global").await).await;
    fails(built_in(&server, "own").await.shell("true").await, ErrorKind::Config, &["cannot read"]);
}

#[tokio::test]
async fn a_known_hosts_command_vouches_for_a_key_under_either_client() {
    let server = Server::start();
    for (alias, command) in [
        ("vouched", r#"/bin/sh -c 'test $0 = ORDER || echo "$1 $2 $3"' %I %H %t %K"#),
        ("silent", "/bin/true"),
        ("broken", "/bin/false"),
    ] {
        server.add_host(alias, &format!("UserKnownHostsFile none\nKnownHostsCommand {command}"));
    }
    for transport in [Transport::Builtin, Transport::Ssh] {
        let client = builder(&server).transport(transport).build().unwrap();
        let attempt = async |alias| client.host(alias).await.unwrap().shell("true").await;
        attempt("vouched").await.unwrap();
        fails(attempt("silent").await, ErrorKind::HostKeyUnknown, &[]);
        fails(attempt("broken").await, ErrorKind::Config, &["KnownHostsCommand"]);
    }
}

#[tokio::test]
async fn match_localnetwork_and_bind_interface_see_this_machines_addresses() {
    let server = Server::start();
    server.append_config("Match localnetwork 127.9.9.0/24\n BindInterface absent0\n");
    server.append_config("Match host here localnetwork 127.0.0.0/8\n BindInterface lo\n");
    server.append_config(
        "Match host here\n BindInterface absent0\nHost nowhere\n BindInterface absent0\n",
    );
    server.add_host("here nowhere", "");
    works(&built_in(&server, "here").await).await;
    fails(
        built_in(&server, "nowhere").await.shell("true").await,
        ErrorKind::Connect,
        &["BindInterface"],
    );
}

#[tokio::test]
async fn a_login_may_wait_for_approval_past_the_connect_timeout() {
    let wait = 5;
    let approval =
        format!("sed -i '1i account required pam_exec.so /bin/sleep {wait}' /etc/pam.d/sshd");
    let server = start!(Server::builder().account().setup(approval));
    server.add_host("approved", &format!("ConnectTimeout {}", wait - 1));
    works(&built_in(&server, "approved").await).await;
}
