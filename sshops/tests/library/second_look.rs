//! The second look. Where a server shares this machine's root, a test aims only at files and
//! stand-ins in its home, so that a hold which fails does no harm.

use std::fmt::Debug;
use std::time::Duration;

use sshops::policy::Rules;
use sshops::{ClientBuilder, Effect, Host};

use crate::support::*;

fn looking(server: &Server) -> ClientBuilder {
    builder(server).second_look().second_look_timeout(LONG)
}

/// With `app`, which holds two files, and `pg`, which holds a database.
async fn furnished(server: &Server) -> Host {
    put(server.home().join("app/index.html"), 0o644, "12345");
    put(server.home().join("app/data/a b.db"), 0o644, "1234567");
    put(server.home().join("pg/main/PG_VERSION"), 0o644, "16\n");
    put(server.home().join("pg/main/pg_wal/0001"), 0o644, "wal");
    looking(server).build().unwrap().host("snow").await.unwrap()
}

/// A program in the home that adds its input to the file `ran`.
fn stand_in(server: &Server, name: &str) {
    put(server.home().join(name), 0o755, "#!/bin/sh\ncat >>ran\n");
}

/// Gives the token.
#[track_caller]
fn held<T: Debug>(result: sshops::Result<T>, words: &[&str]) -> String {
    let error = result.unwrap_err();
    fails(Err::<(), _>(error.clone()), ErrorKind::NeedsConfirmation, words);
    assert_eq!(error.effect(), Effect::Nothing);
    error.confirmation().unwrap().to_owned()
}

const WIPE: &str = "cd app; rm -rf ./$BUILD_DIR/*";

on_both_backends!(an_empty_variable_is_held_with_what_would_be_lost);
async fn an_empty_variable_is_held_with_what_would_be_lost(server: Builder) {
    let server = start!(server);
    let snow = furnished(&server).await;
    let result = snow.shell(format!("touch ran; {WIPE}")).await;
    held(result, &["/app/*, with $BUILD_DIR empty: 2 files, 12 B", "data, index.html"]);
    assert!(!server.home().join("ran").exists());
}

#[tokio::test]
async fn a_token_lets_its_own_call_through() {
    let server = Server::start();
    let snow = furnished(&server).await;
    let token = held(snow.shell(WIPE).await, &[]);
    stdout(snow.confirming(token).shell(WIPE)).await;
    assert!(!server.home().join("app/data").exists());
}

#[tokio::test]
async fn the_validate_command_of_a_write_is_held() {
    let server = Server::start();
    let snow = furnished(&server).await;
    let write = |host: &Host| host.fs().write("note", "a").validate(format!("test -s %s; {WIPE}"));
    let token = held(write(&snow).await, &["$BUILD_DIR empty"]);
    assert!(server.home().join("app/data").exists());
    write(&snow.confirming(token)).await.unwrap();
}

#[tokio::test]
async fn a_token_fits_no_other_call() {
    let server = Server::start();
    server.add_host("rain", "");
    let snow = furnished(&server).await;
    let token = held(snow.shell(WIPE).await, &[]);
    let rain = looking(&server).build().unwrap().host("rain").await.unwrap().confirming(&token);
    let snow = snow.confirming(token);
    for other in [
        snow.shell(format!("{WIPE};")),
        snow.shell(WIPE).env("A", "b"),
        snow.shell(WIPE).stdin("a"),
        snow.shell(WIPE).cwd("~"),
        rain.shell(WIPE),
    ] {
        held(other.await, &["is not for this very call"]);
    }
    held(snow.shell(WIPE).detach().await, &["is not for this very call"]);
}

#[tokio::test]
async fn everyday_commands_need_no_login_to_be_passed() {
    let server = Server::start();
    let snow = furnished(&server).await;
    for command in ["rm -rf build", "rm -rf \"$(mktemp -d)\"", "find /var/log -name '*.gz' -delete"]
    {
        snow.shell(command).dry_run().await.unwrap();
    }
    assert_eq!(server.logins(), 0);
}

#[tokio::test]
async fn what_is_shown_to_be_ordinary_or_empty_runs() {
    let server = Server::start();
    let snow = furnished(&server).await;
    server.inside("cd $REMOTE_HOME; mkdir -p void/inner; ln -s pg link");
    for command in [
        "rm -rf void/$UNSET/*",
        "cd void; rm -rf *",
        "rm -rf link",
        "rm -rf app/$SET/*",
        "rm -r app",
    ] {
        stdout(snow.shell(command).env("SET", "data")).await;
    }
    assert!(!server.home().join("app").exists());
}

#[tokio::test]
async fn a_substitution_is_not_run_for_the_look() {
    let server = Server::start();
    let snow = furnished(&server).await;
    held(
        snow.shell("rm -rf app/$(touch ran)").await,
        &["$(touch…) is empty", "unknown", "2 files"],
    );
    assert!(!server.home().join("ran").exists());
}

#[tokio::test]
async fn a_name_cannot_run_in_the_look() {
    let server = Server::start();
    let snow = furnished(&server).await;
    put(server.home().join("$(touch ran) `touch ran`'\n\x1b/PG_VERSION"), 0o644, "1");
    let command = snow.shell("rm -rf \"$D\"").env("D", "$(touch ran) `touch ran`'\n\x1b");
    held(command.await, &["holds a database"]);
    assert!(!server.home().join("ran").exists());
}

#[tokio::test]
async fn an_unchecked_cd_is_held_with_where_it_leads() {
    let server = Server::start();
    let snow = furnished(&server).await;
    held(
        snow.shell("cd typo; rm -rf *").cwd("app").await,
        &["/app/typo cannot be entered", "2 files"],
    );
    held(snow.shell("cd data; rm -rf *").cwd("app").await, &["/app/data/*, or ", "1 file,"]);
}

#[tokio::test]
async fn the_old_files_of_a_home_are_held_wherever_that_is() {
    let server = Server::start();
    held(furnished(&server).await.shell("find . -mtime +30 -delete").await, &["That is a home"]);
}

#[tokio::test]
async fn a_database_is_known_by_its_files() {
    let server = Server::start();
    let snow = furnished(&server).await;
    server.inside("cd $REMOTE_HOME; ln -s pg link");
    for command in
        ["rm -r pg", "rm -f pg/main/pg_wal/*", "mv pg/main old", "chmod -R 700 link", "rm -r link/"]
    {
        held(snow.shell(command).await, &["/main holds a database"]);
    }
}

#[tokio::test]
async fn a_databases_files_are_held_outside_its_usual_place() {
    let server = Server::start();
    let snow = furnished(&server).await;
    let others = ["redis/redis.conf", "redis/a.log", "backup/dump.rdb", "app/monday.rdb"];
    for file in ["redis/dump.rdb", "kv/appendonly.aof", "pg/main/base/a.dat"].iter().chain(&others)
    {
        put(server.home().join(file), 0o644, "1");
    }
    for command in [
        "rm redis/dump.rdb",
        "rm -f redis/*",
        "rm -f redis/*.rdb",
        "cd redis && rm dump.rdb",
        "truncate -s 0 redis/dump.rdb",
        "rm kv/appendonly*",
        "rm pg/main/base/a.dat",
    ] {
        held(snow.shell(command).await, &["holds a database"]);
    }
    for file in others {
        snow.shell(format!("rm {file}")).await.unwrap();
        assert!(!server.home().join(file).exists(), "{file}");
    }
}

#[tokio::test]
async fn a_databases_files_are_held_however_they_are_chosen() {
    let server = Server::start();
    let snow = furnished(&server).await;
    put(server.home().join("my/ibdata1"), 0o644, "1");
    put(server.home().join("my/shop/a.ibd"), 0o644, "1");
    put(server.home().join("my/slow.log"), 0o644, "1");
    for command in [
        "find my -name '*.ibd' -delete",
        "find . -name 'ib*' -exec rm {} +",
        "find pg/main/pg_wal -type f -mtime +7 -delete",
        "find pg -name '0*' | xargs rm",
        "find my -type f | grep shop | while read f; do rm \"$f\"; done",
        "rm pg/main/pg_wal/000*",
        "rm pg/main/pg_wal/0001",
        "truncate -s 0 pg/main/pg_wal/0001",
        ": >pg/main/pg_wal/0001",
        "cd my/shop && rm *.ibd",
    ] {
        held(snow.shell(command).dry_run().await, &["database"]);
    }
    for command in [
        "find my -name 'slow*' -delete",
        "find . -name 'index*' -delete",
        "find app -type f -mtime +7 -delete",
        "rm my/*.log",
    ] {
        snow.shell(command).dry_run().await.expect(command);
    }
}

#[tokio::test]
async fn the_dots_that_rm_refuses_are_not_counted() {
    let server = Server::start();
    let snow = furnished(&server).await;
    put(server.home().join("app/.env"), 0o644, "123");
    snow.shell("cd app && rm -rf * .*").dry_run().await.unwrap();
    held(snow.shell("rm -rf app/$X/.*").dry_run().await, &["1 file, 3 B"]);
}

#[tokio::test]
async fn a_tree_with_a_mount_is_held() {
    let mount = "cd $REMOTE_HOME; mkdir -p 'old/n f s'; mount -t tmpfs none 'old/n f s'; echo 1 >'old/n f s/a'";
    let server = start!(Server::builder().setup(mount));
    held(
        furnished(&server).await.shell("rm -rf old").await,
        &["1 file, 2 B", "below: ", "/old/n f s"],
    );
}

#[tokio::test]
async fn the_look_is_taken_as_the_user_of_the_command() {
    let closed = "cd $REMOTE_HOME; mkdir -m 700 closed; echo 1 >closed/a";
    let server = start!(Server::builder().sudoer().setup(closed));
    let snow = furnished(&server).await;
    held(snow.shell("rm -rf closed/$X").await, &["unknown", "cannot be read"]);
    held(snow.shell("sudo rm -rf closed/$X").await, &["1 file, 2 B"]);
    held(snow.shell("rm -rf closed/$X").sudo().await, &["1 file, 2 B"]);
}

#[tokio::test]
async fn a_look_that_runs_out_of_time_holds() {
    let server = Server::start();
    let client = looking(&server).second_look_timeout(Duration::ZERO).build().unwrap();
    let command = client.host("snow").await.unwrap().shell("rm -rf old");
    held(command.await, &["unknown", "time for the look ran out"]);
}

#[tokio::test]
async fn streamed_input_is_looked_at_and_arrives_whole() {
    let server = Server::start();
    let snow = furnished(&server).await;
    stand_in(&server, "psql");
    let dump = format!("DROP TABLE orders;\n{}", "-- filler\n".repeat(50_000));
    let restore =
        |host: &Host| host.shell("./psql shop").stdin_from(std::io::Cursor::new(dump.clone()));
    let token = held(restore(&snow).await, &["DROP TABLE orders"]);
    stdout(restore(&snow.confirming(token))).await;
    assert!(read(server.home().join("ran")) == dump);
}

#[tokio::test]
async fn many_hosts_are_held_together_and_one_that_is_down_fails_alone() {
    let server = Server::start();
    server.add_host("rain", "");
    furnished(&server).await;
    let link = server.link("down");
    link.refuse(true);
    let client = looking(&server).build().unwrap();
    let token = held(client.fan_out(["*"], |host| host.shell(WIPE)).await, &["On rain, snow it"]);
    let client = client.confirming(token);
    held(client.fan_out(["snow"], |host| host.shell(WIPE)).await, &["is not for this very call"]);
    let results = client.fan_out(["*"], |host| host.shell(WIPE)).await.unwrap();
    let ran = Vec::from_iter(results.iter().map(|(host, result)| (&**host, result.is_ok())));
    assert_eq!(ran, [("down", false), ("rain", true), ("snow", true)]);
}

#[tokio::test]
async fn a_terminal_is_looked_at_where_its_shell_is() {
    let server = Server::start();
    let snow = furnished(&server).await;
    let terminal = snow.terminal().await.unwrap();
    terminal.send("cd pg").wait(LONG).await.unwrap();
    held(terminal.send("rm -rf main").await, &["/pg/main: 2 files"]);
}

#[tokio::test]
async fn a_change_may_lock_out_and_may_not_destroy() {
    let server = Server::start();
    let snow = furnished(&server).await;
    stand_in(&server, "ifdown");
    held(snow.shell("./ifdown eth9").await, &["takes the network down"]);
    snow.change().write("a", "1").run("./ifdown eth9").await.unwrap().check().unwrap();
    let change = |host: &Host, text| host.change().write("a", text).run("rm -r pg");
    let confirming = snow.confirming(held(change(&snow, "2").await, &["2 files"]));
    held(change(&confirming, "3").await, &["is not for this very call"]);
    change(&confirming, "2").await.unwrap().check().unwrap();
}

#[tokio::test]
async fn removing_a_database_is_held() {
    let server = Server::start();
    let snow = furnished(&server).await;
    snow.fs().remove("app").recursive().await.unwrap();
    held(
        snow.fs().remove("pg/main/pg_wal").recursive().await,
        &["1 file, 3 B", "holds a database"],
    );
    let token = held(snow.fs().remove("pg").recursive().await, &["2 files, 6 B"]);
    snow.confirming(token).fs().remove("pg").recursive().await.unwrap();
}

#[tokio::test]
async fn a_transfer_that_deletes_most_of_a_large_destination_is_held() {
    let server = Server::start();
    let snow = furnished(&server).await;
    let site = server.dir().join("site");
    put(site.join("index.html"), 0o644, "new");
    snow.fs().upload(&site, "app").delete().await.unwrap();
    (0..120).for_each(|number| put(server.home().join(format!("app/photos/{number}")), 0o644, "x"));
    snow.fs().upload(&site, "app").delete().dry_run().await.unwrap();
    let token =
        held(snow.fs().upload(&site, "app").delete().await, &["120 files", "most of its 121"]);
    snow.confirming(token).fs().upload(&site, "app").delete().await.unwrap();
    assert!(!server.home().join("app/photos").exists());
}

#[tokio::test]
async fn a_rule_on_destructive_calls_binds_a_client_that_holds_none() {
    let server = Server::start();
    furnished(&server).await;
    let rules = Rules::parse("version = 1\n[[rule]]\ndestructive = true\naction = 'deny'").unwrap();
    let snow = builder(&server).second_look_timeout(LONG).policy(rules).build().unwrap();
    let snow = snow.host("snow").await.unwrap();
    fails(snow.shell(WIPE).await, ErrorKind::Policy, &["rule 1", "2 files"]);
    fails(snow.fs().remove("pg").recursive().await, ErrorKind::Policy, &["rule 1"]);
    stdout(snow.shell("rm -r app")).await;
}

#[tokio::test]
async fn a_dry_run_offers_no_token_where_a_rule_decides() {
    let server = Server::start();
    furnished(&server).await;
    for (action, words) in [("confirm", "needs a person's approval"), ("deny", "would be refused")]
    {
        let rules = format!("version = 1\n[[rule]]\ndestructive = true\naction = '{action}'");
        let client = looking(&server).policy(Rules::parse(&rules).unwrap()).build().unwrap();
        let result = client.host("snow").await.unwrap().shell(WIPE).dry_run().await;
        assert_eq!(result.as_ref().unwrap_err().confirmation(), None);
        fails(result, ErrorKind::NeedsConfirmation, &[words, "2 files"]);
    }
}

#[tokio::test]
async fn a_pattern_is_held_only_while_its_variable_is_empty() {
    let server = Server::start();
    let snow = furnished(&server).await;
    let command = "find app -type f -name \"$P*\" -delete";
    held(snow.shell(command).await, &["a pattern that widens, with $P empty", "2 files"]);
    stdout(snow.shell(command).env("P", "index")).await;
    assert!(server.home().join("app/data/a b.db").exists());
}

#[tokio::test]
async fn a_crontabs_filter_is_held_only_while_its_variable_is_empty() {
    let server = Server::start();
    let snow = furnished(&server).await;
    // The look cannot list this user's table, so it is held whatever the machine has.
    let command = "crontab -u absent -l | grep -v \"$JOB\" | crontab -u absent -";
    held(snow.shell(command).dry_run().await, &["keeps no line, with $JOB empty"]);
    snow.shell(command).env("JOB", "backup").dry_run().await.unwrap();
}

#[tokio::test]
async fn a_dry_run_needs_only_read() {
    let server = Server::start();
    let rules = "version = 1\n[[rule]]\noperations = ['write', 'exec']\naction = 'deny'";
    let client = builder(&server).policy(Rules::parse(rules).unwrap()).build().unwrap();
    let snow = client.host("snow").await.unwrap();
    put(server.dir().join("site/a"), 0o644, "new");
    snow.fs().upload(server.dir().join("site"), "site").delete().dry_run().await.unwrap();
    snow.change().write("a", "1").run("true").dry_run().await.unwrap();
    snow.shell("true").dry_run().await.unwrap();
}

#[tokio::test]
async fn a_whole_host_has_its_places_volumes_and_images_measured() {
    let server = start!(Server::builder().systemd().sudoer().needs(["podman"]));
    server.inside(
        "mkdir -p /srv/people/eve; echo 1 >/srv/people/eve/a; echo eve:x:77:77::/srv/people/eve:/bin/sh >>/etc/passwd
        podman volume create void; podman volume create --label com.docker.compose.project=shop shop_db
        echo 123 >$(podman volume inspect --format '{{.Mountpoint}}' shop_db)/a
        mkdir /srv/shop; echo 1 >/srv/disk.img; truncate -s 1M /srv/new.img; head -c 99999 /dev/zero >/srv/swap
        mkdir -p /etc/shop /srv/image/bin; echo 1 >/etc/shop/a; tar -C /srv/image -c . | podman import - void
        podman create --name db -v shop_db:/data void /bin/none",
    );
    let snow = looking(&server).build().unwrap().host("snow").await.unwrap();
    for (command, words) in [
        ("rm -rf /etc/pam.d", "a system folder"),
        ("chown -R root /srv/people", "1 file, 2 B. That is a home"),
        ("podman volume rm shop_db void", "removes the volume shop_db: 1 file, 4 B"),
        ("cd /srv/shop && podman compose down -v", "removes the volume shop_db: 1 file, 4 B"),
        ("podman exec db sh -c 'rm -rf /data/*'", "db has mounted at /data: 1 file, 4 B"),
        ("rm -rf /etc/shop", "all that a program keeps"),
        ("mkfs.ext4 /srv/disk.img", "a file that holds"),
        ("dd if=/dev/zero of=/dev/sdq", "does not exist now"),
    ] {
        held(snow.shell(command).sudo().dry_run().await, &[words]);
    }
    for command in [
        "podman volume rm void missing",
        "mkfs.ext4 /srv/new.img",
        "mkswap /srv/swap",
        "podman exec db rm -rf /data/cache",
        "chmod -R go-w /etc/shop",
    ] {
        snow.shell(command).sudo().dry_run().await.unwrap();
    }
}
