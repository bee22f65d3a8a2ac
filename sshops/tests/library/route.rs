//! Jump hosts, proxies, algorithms and other servers.

use std::time::Duration;

use sshops_testkit::{Link, tool};

use crate::support::*;

#[tokio::test]
async fn a_jump_chain_is_checked_hop_by_hop_and_shared() {
    let [server, first, second] = [(); 3].map(|()| Server::start());
    server.append_config(&(first.host_block("first", "") + &second.host_block("second", "")));
    server.add_host("a", "ProxyJump first,second");
    server.add_host("b", "ProxyJump first,second");
    let client = client(&server);
    let hosts = client.fan_out(["a,b"], |host| host.shell("true")).await.unwrap();
    assert!(hosts.iter().all(|(_, result)| result.is_ok()), "{hosts:?}");
    assert_eq!((first.logins(), second.logins(), server.logins()), (1, 1, 2));

    put(second.known_hosts(), 0o600, "");
    let check = host(&server, "a").await.check().await;
    assert_eq!(
        check.steps.iter().map(|step| &*step.host).collect::<Vec<_>>(),
        ["first", "first", "first", "first", "second", "second"]
    );
    fails(check.error.map_or(Ok(()), Err), ErrorKind::HostKeyUnknown, &["a: jump host second"]);
}

#[tokio::test]
async fn bulk_data_both_ways_passes_a_jump_host_and_rekeys() {
    let [server, jump] =
        [(); 2].map(|()| Server::builder().option("RekeyLimit 4M").start().unwrap());
    server.append_config(&jump.host_block("jump", ""));
    server.add_host("far", "ProxyJump jump");
    let data = noise(48 << 20);
    let out = host(&server, "far")
        .await
        .shell("cat")
        .stdin(data.clone())
        .max_output(data.len())
        .timeout(LONG * 4)
        .await
        .unwrap();
    assert!(out.check().unwrap().stdout() == data);
}

#[tokio::test]
async fn a_proxy_command_carries_the_connection_and_is_reaped() {
    let server = Server::start();
    let (ssh, config, home) =
        (tool("ssh").unwrap(), server.config().display(), server.home().display());
    server.add_host(
        "proxied",
        &format!(
            "ProxyCommand sh -c 'echo $$ >{home}/pids; exec {} -F {config} -W %h:%p snow'",
            ssh.display()
        ),
    );
    server.add_host("broken", "ProxyCommand sh -c 'echo token expired >&2'");
    let client = client(&server);
    works(&client.host("proxied").await.unwrap()).await;
    fails(
        client.host("broken").await.unwrap().shell("true").await,
        ErrorKind::Connect,
        &["token expired"],
    );
    let pid = pids(&server, 1).await[0];
    client.close().await;
    eventually("the proxy to be reaped", || {
        !std::path::Path::new(&format!("/proc/{pid}")).exists()
    })
    .await;
}

#[tokio::test]
async fn a_proxy_can_pass_a_socket() {
    let server = Server::start();
    let Some(python) = tool("python3") else { return sshops_testkit::skip("python3 is missing") };
    let program = "import socket as s; c = s.create_connection(('%h', %p)); \
                   s.send_fds(s.socket(fileno=1), [b'x'], [c.fileno()])";
    server.add_host(
        "passed",
        &format!("ProxyUseFdpass yes\nProxyCommand {} -c \"{program}\"", python.display()),
    );
    works(&host(&server, "passed").await).await;
}

#[tokio::test]
async fn names_with_several_addresses_and_ipv6_connect() {
    let server = Server::start();
    server.add_host("named", "HostName localhost");
    server.add_host("six", "HostName ::ffff:127.0.0.1\nStrictHostKeyChecking accept-new");
    works(&host(&server, "named").await).await;
    works(&host(&server, "six").await).await;
}

#[tokio::test]
async fn a_silent_or_refusing_host_is_a_connect_error_that_is_not_cached() {
    let server = Server::start();
    let link = Link::to(server.port());
    server.add_host("far", &format!("Port {}\nConnectTimeout 2", link.port()));
    let far = host(&server, "far").await;
    link.freeze_all();
    fails(far.shell("true").await, ErrorKind::Connect, &["timed out after 2s"]);
    link.thaw();
    let snow = builder(&server)
        .connect_timeout(Duration::MAX)
        .build()
        .unwrap()
        .host("snow")
        .await
        .unwrap();
    server.stop();
    fails(snow.shell("true").await, ErrorKind::Connect, &["snow: ", "refused"]);
    server.resume();
    works(&snow).await;
}

#[tokio::test]
async fn the_defaults_reach_what_openssh_reaches_and_a_mismatch_names_both_lists() {
    for option in [
        "KexAlgorithms ecdh-sha2-nistp384",
        "KexAlgorithms diffie-hellman-group14-sha256",
        "KexAlgorithms diffie-hellman-group16-sha512",
        "KexAlgorithms diffie-hellman-group-exchange-sha256",
        "Ciphers chacha20-poly1305@openssh.com",
        "Ciphers aes192-ctr\nMACs hmac-sha1",
    ] {
        let server =
            start!(option.lines().fold(Server::builder(), |builder, line| builder.option(line)));
        works(&builder(&server).connect_timeout(LONG).build().unwrap().host("snow").await.unwrap())
            .await;
    }
    let server = start!(Server::builder().option("KexAlgorithms diffie-hellman-group14-sha1"));
    fails(
        snow(&server).await.shell("true").await,
        ErrorKind::Connect,
        &["server offers diffie-hellman-group14-sha1", "curve25519-sha256"],
    );
    server.add_host("old", "KexAlgorithms +diffie-hellman-group14-sha1");
    works(&host(&server, "old").await).await;
}

#[tokio::test]
async fn compression_and_set_env_are_honoured() {
    let server = start!(Server::builder().option("AcceptEnv GREETING"));
    let link = Link::to(server.port());
    server.add_host(
        "packed",
        &format!("Port {}\nCompression yes\nSetEnv \"GREETING=a b\"", link.port()),
    );
    let packed = host(&server, "packed").await;
    assert_eq!(stdout(packed.shell("echo \"$GREETING\"")).await, "a b\n");
    assert_eq!(stdout(packed.shell("head -c 3000000 /dev/zero")).await.len(), 3_000_000);
    assert!(link.bytes_down() < 300_000);
    assert!(packed.shell("cat").stdin(noise(1 << 20)).await.unwrap().stdout() == noise(1 << 20));
}

#[tokio::test]
async fn openssh_10_agrees_on_ml_kem_and_is_not_provoked() {
    let server = start!(Server::builder().openssh10());
    for _ in 0..20 {
        let client = client(&server);
        let snow = client.host("snow").await.unwrap();
        assert!(snow.check().await.steps[1].detail.contains("mlkem768x25519-sha256"));
        snow.fs().write("a", "text").await.unwrap();
        client.close().await;
    }
    assert!(!server.log().contains("penalty"));
}
