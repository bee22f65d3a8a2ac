//! Keys, agents, certificates, passwords and codes.

use std::path::{Path, PathBuf};

use sshops::{Secret, SecretSource};
use sshops_testkit::{Agent, keygen, tool};

use crate::support::*;

pub fn key(server: &Server, name: &str, args: &[&str]) -> PathBuf {
    let path = server.dir().join(name);
    keygen(&path, args);
    path
}

pub fn authorize(server: &Server, key: &Path) {
    std::fs::write(server.authorized_keys(), read(key.with_extension("pub"))).unwrap();
}

#[tokio::test]
async fn key_files_of_each_type_and_format_log_in() {
    let server = Server::start();
    let wrong = key(&server, "wrong", &[]);
    let rsa = ["-t", "rsa", "-b", "2048"];
    let kinds: [&[&str]; 8] = [
        &["-t", "ecdsa", "-b", "521"],
        &["-t", "ecdsa", "-m", "PEM"],
        &["-t", "ecdsa", "-m", "PKCS8", "-N", "open sesame"],
        &["-t", "ecdsa", "-m", "PEM", "-N", "open sesame"],
        &rsa,
        &[&rsa[..], &["-m", "PEM"]].concat(),
        &[&rsa[..], &["-m", "PEM", "-N", "open sesame"]].concat(),
        &["-N", "open sesame", "-a", "1"],
    ];
    for (index, args) in kinds.into_iter().enumerate() {
        let key = key(&server, &format!("key{index}"), args);
        authorize(&server, &key);
        server.add_host(
            &format!("k{index}"),
            &format!(
                "IdentityFile /missing\nIdentityFile {}\nIdentityFile {}",
                wrong.display(),
                key.display()
            ),
        );
        let client = builder(&server).prompter(Person::saying("open sesame")).build().unwrap();
        let result = client.host(format!("k{index}")).await.unwrap().shell("true").await;
        assert!(result.is_ok(), "{args:?}: {result:?}");
    }
}

#[tokio::test]
async fn a_passphrase_is_asked_once_and_only_for_a_key_that_the_server_wants() {
    let server = Server::start();
    let [unwanted, wanted] =
        ["a", "b"].map(|name| key(&server, name, &["-N", "open sesame", "-a", "1"]));
    authorize(&server, &wanted);
    let files = format!("IdentityFile {}\nIdentityFile {}", unwanted.display(), wanted.display());
    server.add_host("one", &files);
    server.add_host("two", &files);
    let person = Person::saying("open sesame");
    let client = builder(&server).prompter(person.clone()).build().unwrap();
    works(&client.host("one").await.unwrap()).await;
    works(&client.host("two").await.unwrap()).await;
    assert_eq!(person.questions(), 1);
    let unattended = builder(&server).option("BatchMode=yes").build().unwrap();
    fails(
        unattended.host("one").await.unwrap().shell("true").await,
        ErrorKind::Auth,
        &["passphrase", "ssh-add", "wants: publickey"],
    );
}

#[tokio::test]
async fn a_pub_file_picks_one_of_many_agent_keys_and_the_agent_is_forwarded_only_on_request() {
    let (server, agent) = (Server::start(), Agent::start());
    let keys: Vec<_> = (0..8)
        .map(|index| {
            key(
                &server,
                &format!("k{index}"),
                if index == 7 { &["-t", "rsa", "-b", "2048"] } else { &[] },
            )
        })
        .collect();
    keys.iter().for_each(|key| agent.add(key));
    authorize(&server, &keys[7]);
    std::fs::remove_file(&keys[7]).unwrap();
    let with_agent = format!("IdentityAgent \"{}\"\n", agent.socket().display());
    let picking =
        format!("{with_agent}IdentitiesOnly yes\nIdentityFile {}.pub\n", keys[7].display());
    server.add_host("all", &format!("{with_agent}IdentitiesOnly no"));
    server.add_host("picked", &picking);
    server.add_host("forwarding", &format!("{picking}ForwardAgent yes"));
    fails(
        host(&server, "all").await.shell("true").await,
        ErrorKind::Auth,
        &["agent key SHA256:", "IdentitiesOnly"],
    );
    assert_eq!(
        stdout(host(&server, "picked").await.shell("echo \"[$SSH_AUTH_SOCK]\"")).await,
        "[]\n"
    );
    assert_eq!(
        stdout(
            host(&server, "forwarding")
                .await
                .command(tool("ssh-add").unwrap().to_str().unwrap())
                .arg("-l")
        )
        .await
        .lines()
        .count(),
        8
    );
}

#[tokio::test]
async fn a_user_certificate_logs_in_from_a_file_or_with_the_agent() {
    let (server, agent) = (Server::start(), Agent::start());
    let authority = key(&server, "ca", &[]);
    std::fs::write(
        server.authorized_keys(),
        format!("cert-authority {}", read(authority.with_extension("pub"))),
    )
    .unwrap();
    for (name, args) in [("ed", &[][..]), ("rsa", &["-t", "rsa", "-b", "2048"])] {
        let key = key(&server, name, args);
        agent.add(&key);
        let mut sign = std::process::Command::new(tool("ssh-keygen").unwrap());
        assert!(
            sign.args(["-q", "-I", "id", "-n", server.user(), "-s"])
                .arg(&authority)
                .arg(key.with_extension("pub"))
                .status()
                .unwrap()
                .success()
        );
        server.add_host(name, &format!("IdentityFile {}", key.display()));
        server.add_host(
            &format!("agent-{name}"),
            &format!(
                "IdentitiesOnly yes\nIdentityFile {}\nIdentityAgent \"{}\"",
                key.display(),
                agent.socket().display()
            ),
        );
        works(&host(&server, name).await).await;
        works(&host(&server, &format!("agent-{name}")).await).await;
    }
}

#[tokio::test]
async fn a_stored_password_serves_each_method_and_several_in_a_row() {
    for methods in
        ["password", "keyboard-interactive", "publickey,password", "keyboard-interactive,publickey"]
    {
        let options = Server::builder()
            .account()
            .option("PasswordAuthentication yes")
            .option("KbdInteractiveAuthentication yes");
        let server = start!(options.option(format!("AuthenticationMethods {methods}")));
        server.store_secret("snow", &format!("{PASSWORD}\r"));
        works(&snow(&server).await).await;
    }
}

#[tokio::test]
async fn a_password_goes_once_and_only_to_its_verified_alias() {
    let options = Server::builder()
        .account()
        .option("PasswordAuthentication yes")
        .option("KbdInteractiveAuthentication yes");
    let server = start!(options.option("PubkeyAuthentication no"));
    server.store_secret("snow", PASSWORD);
    fails(
        host(&server, "tester@snow").await.shell("true").await,
        ErrorKind::Auth,
        &["only to an alias"],
    );
    let unverified = builder(&server)
        .option("StrictHostKeyChecking=no")
        .option("UserKnownHostsFile=/dev/null")
        .build()
        .unwrap();
    fails(
        unverified.host("snow").await.unwrap().shell("true").await,
        ErrorKind::Auth,
        &["not verified"],
    );
    put(server.client_home().join(".ssh/snow.secret"), 0o640, PASSWORD);
    fails(snow(&server).await.shell("true").await, ErrorKind::Auth, &["chmod 600"]);
    assert_eq!(server.logins(), 0);

    server.store_secret("snow", "not this one");
    let error = snow(&server).await.shell("true").await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Auth && !error.to_string().contains("not this one"),
        "{error}"
    );
    assert!(error.to_string().contains("keyboard-interactive. The server wants"), "{error}");
    assert!(!server.log().contains("Failed password"));
}

#[tokio::test]
async fn a_secret_source_or_a_person_can_give_the_password() {
    struct Vault;
    impl SecretSource for Vault {
        fn password(&self, alias: &str) -> sshops::Result<Option<Secret>> {
            Ok((alias == "snow").then(|| Secret::new(PASSWORD)))
        }
    }
    let server = start!(
        Server::builder()
            .account()
            .option("PasswordAuthentication yes")
            .option("PubkeyAuthentication no")
    );
    for client in
        [builder(&server).secret_source(Vault), builder(&server).prompter(Person::saying(PASSWORD))]
    {
        works(&client.build().unwrap().host("snow").await.unwrap()).await;
    }
}

#[tokio::test]
async fn a_one_time_code_comes_from_the_person_and_a_tunnel_does_not_ask_again() {
    let server = Server::start();
    let mock = crate::odd_hosts::Mock::start(&server, "SSH-2.0-Gate", Some("123456")).await;
    server.store_secret("odd", PASSWORD);
    let person = Person::saying("123456");
    let odd = builder(&server).prompter(person.clone()).build().unwrap().host("odd").await.unwrap();
    odd.shell("show version").raw().await.unwrap().check().unwrap();
    let _tunnel = odd.tunnel(0, ("127.0.0.1", 9)).await.unwrap();
    assert_eq!((person.questions(), mock.logins()), (1, 1));
}
