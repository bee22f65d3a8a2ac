//! What a change reports is what the host is like.

use sshops::change::{State, Step};
use sshops_testkit::Builder;

use crate::changes_lossless::{assert_says, assert_state, at_home, with_home};
use crate::support::*;

const IN_BOX: &str = "podman exec box /bin/busybox cat /app.conf";

fn with_container() -> Option<Server> {
    let server =
        Server::builder().systemd().sudoer().needs(["podman", "crun", "busybox"]).start()?;
    // Beside root's records, so that it can be pinned.
    server.inside(
        "echo old >$DIR/app.conf
        tar -chf - /bin/busybox $(ldd /bin/busybox | grep -o '/[^ ]*') | podman import -q - box >&2
        podman run -d --name box -v $DIR/app.conf:/app.conf box /bin/busybox sleep 600 >&2",
    );
    Some(server)
}

#[tokio::test]
async fn a_container_sees_the_edit_and_the_revert_of_its_file() {
    let Some(server) = with_container() else { return };
    let (host, file) = (snow(&server).await, format!("{}/app.conf", server.dir().display()));
    for command in ["true", "echo bad >>FILE", "sed -i s/new/bad/ FILE"] {
        let change =
            host.change().sudo().edit(&file, "old", "new").run(command.replace("FILE", &file));
        let outcome = change.check(format!("{IN_BOX} | head -n 1; false")).await.unwrap();
        assert_eq!((outcome.state, &*outcome.output), (State::Reverted, "new\n"), "{outcome:#?}");
        assert_eq!(server.inside(&format!("{IN_BOX}; stat -c %h {file}")), "old\n1\n", "{command}");
    }
    server.inside(&format!("echo again >{file}"));
    assert_eq!(server.inside(IN_BOX), "again\n");
}

#[tokio::test]
async fn a_command_that_hides_a_file_from_its_container_is_named() {
    let Some(server) = with_container() else { return };
    let file = format!("{}/app.conf", server.dir().display());
    let change = snow(&server).await.change().sudo().path(&file);
    let outcome = change.run(format!("sed -i s/old/new/ {file}")).await.unwrap();
    assert_says(&outcome.message, "does not see it until it restarts");
}

const CAPABLE: &str = "mkdir app; echo old >app/server; setcap cap_net_bind_service+ep app/server";

fn without(tools: &str) -> String {
    format!(
        "mkdir /run/upper /run/work
        mount -t overlay -o lowerdir=/usr/bin,upperdir=/run/upper,workdir=/run/work none /usr/bin
        cd /usr/bin; rm -f {tools}"
    )
}

/// With `getfattr`, and with `getcap` alone.
fn capable_hosts() -> [Builder; 2] {
    let host = || with_home(CAPABLE).needs(["setcap", "getcap", "getfattr"]);
    [host(), host().setup(without("getfattr setfattr"))]
}

#[tokio::test]
async fn a_capability_comes_back() {
    for options in capable_hosts() {
        let server = start!(options);
        let host = snow(&server).await;
        for harm in ["chown -R 7 app", "/sbin/setcap -r app/server", "echo new >app/server"] {
            let outcome = host.change().path("app").run(format!("{harm}; false")).await.unwrap();
            assert_state(&outcome, State::Reverted);
            assert_says(&at_home(&server, "getcap app/server"), "cap_net_bind_service");
        }
    }
}

#[tokio::test]
async fn a_capability_that_the_command_gave_goes() {
    for options in capable_hosts() {
        let server = start!(options.setup("touch $REMOTE_HOME/plain"));
        let change = snow(&server).await.change().path("plain");
        let outcome = change.run("/sbin/setcap cap_chown+ep plain; false").await.unwrap();
        assert_says(&outcome.diff, "plain: security.capability changed");
        assert_eq!(at_home(&server, "getcap plain"), "");
    }
}

#[tokio::test]
async fn an_edit_keeps_a_capability() {
    for links in ["true", "ln app/server second"] {
        let server = start!(with_home(&format!("{CAPABLE}; {links}")).needs(["setcap", "getcap"]));
        assert_state(
            &snow(&server).await.change().write("app/server", "new").await.unwrap(),
            State::Kept,
        );
        assert_says(&at_home(&server, "getcap app/server"), "cap_net_bind_service");
    }
}

#[tokio::test]
async fn extended_attributes_come_back() {
    let tree = "mkdir app; touch app/a; setfattr -n 'user.a b,c' -v kept app/a; setfattr -n user.empty app";
    let server = start!(with_home(tree).needs(["getfattr", "setfattr"]));
    let attributes = || at_home(&server, "getfattr -Rd app");
    let earlier = attributes();
    let harm = "setfattr -x user.empty app; setfattr -n 'user.a b,c' -v hush app/a; setfattr -n user.new -v 1 app/a";
    let outcome =
        snow(&server).await.change().path("app").run(format!("{harm}; false")).await.unwrap();
    assert_state(&outcome, State::Reverted);
    assert_eq!(attributes(), earlier);
}

#[tokio::test]
async fn a_hard_link_that_the_command_broke_is_joined_again() {
    let server = start!(with_home("echo old >a; ln a b"));
    let change = snow(&server).await.change().path("a").run("sed -i s/old/new/ a; false");
    assert_state(&change.await.unwrap(), State::Reverted);
    assert_eq!(at_home(&server, "stat -c %h a; echo more >>b; cat a"), "2\nold\nmore\n");
}

#[tokio::test]
async fn a_write_through_a_new_hard_link_is_named() {
    let server = start!(with_home("mkdir app; echo old | tee a >b; touch -t 200101010000 a b"));
    let change = snow(&server).await.change().path("app");
    let outcome = change.run("ln a b app; sleep 0.1; echo new >app/b; false").await.unwrap();
    assert_says(&outcome.message, "/app/b got a hard link");
    assert!(!outcome.message.contains("/app/a"), "{}", outcome.message);
}

#[tokio::test]
async fn an_equal_file_that_the_command_linked_in_keeps_its_own_mode() {
    let server = start!(with_home("echo same | tee a >b; chmod 644 a; chmod 600 b"));
    let change = snow(&server).await.change().path("a").run("ln -f b a; false");
    assert_state(&change.await.unwrap(), State::Reverted);
    assert_eq!(at_home(&server, "stat -c %a a b"), "644\n600\n");
}

#[tokio::test]
async fn the_middle_of_a_chain_of_links_comes_back() {
    let server = start!(with_home(
        "echo good >vim; echo bad >nano; ln -s vim alternative; ln -s alternative editor"
    ));
    let change = snow(&server).await.change().path("editor").run("ln -sf nano alternative; false");
    assert_state(&change.await.unwrap(), State::Reverted);
    assert_eq!(at_home(&server, "cat editor"), "good\n");
}

#[tokio::test]
async fn a_file_behind_a_link_in_a_named_folder_is_said_not_to_be_back() {
    let sites = "mkdir enabled available; echo good >available/app; ln -s ../available/app enabled";
    let server = start!(with_home(sites));
    let change = snow(&server).await.change().path("enabled").run("echo bad >enabled/app; false");
    assert_says(&change.await.unwrap().message, "enabled/app leads to is not");
}

#[tokio::test]
async fn a_link_on_the_way_that_has_been_turned_is_named() {
    let server = start!(with_home("mkdir r1 r2; echo old >r1/conf; ln -s r1 current"));
    let change = snow(&server).await.change().edit("current/conf", "old", "new");
    let outcome = change.run("ln -sfn r2 current; false").await.unwrap();
    assert_says(&outcome.message, "current leads to is not");
}

#[tokio::test]
async fn a_path_that_never_existed_is_named() {
    let server = Server::start();
    let host = snow(&server).await;
    for command in ["true", "false"] {
        let outcome = host.change().path("app/?.conf").run(command).await.unwrap();
        assert_says(&outcome.message, "app/?.conf never existed");
        assert!(!outcome.message.contains("are back"), "{}", outcome.message);
    }
}

#[tokio::test]
async fn a_path_through_the_root_of_a_process_is_refused() {
    let server = Server::start();
    let path = format!("/proc/self/root{}/a", server.home().display());
    fails(snow(&server).await.change().write(path, "").await, ErrorKind::InvalidInput, &["/proc/"]);
}

#[tokio::test]
async fn the_group_of_a_link_that_only_root_could_give_is_unchecked() {
    let server =
        start!(with_home("mkdir r1 r2; ln -s r1 current; chown -h tester:0 current").account());
    let change = snow(&server).await.change().path("current").run("ln -sfn r2 current; false");
    let outcome = change.await.unwrap();
    assert_state(&outcome, State::Reverted);
    assert_says(&outcome.unchecked.join(";"), "current (owner 60900:0 became 60900:60900)");
    assert_eq!(at_home(&server, "readlink current"), "r1\n");
}

#[tokio::test]
async fn a_group_that_cannot_be_given_back_is_said_exactly() {
    let server = start!(with_home("echo old >a; chown tester:33 a").account());
    let host = snow(&server).await;
    let id = host.change().path("a").run("sed -i s/old/new/ a").await.unwrap().id;
    let undone = host.undo(id).await.unwrap();
    assert_state(&undone, State::RevertFailed);
    assert_says(&undone.message, "/a (owner 60900:33 became 60900:60900)");
}

#[tokio::test]
async fn a_profile_that_ends_the_shell_fails_the_login() {
    let server = start!(Server::builder().shell("bash").sudoer().setup("mkdir -p /etc/profile.d"));
    let host = snow(&server).await;
    for text in ["exit 1", "exit 0", "case $- in *i*) exit ;; esac"] {
        let outcome = host.change().sudo().write("/etc/profile.d/oops.sh", text).await.unwrap();
        assert_eq!(
            (outcome.state, outcome.failed_step),
            (State::Reverted, Some(Step::Login)),
            "{text}"
        );
    }
}

#[tokio::test]
async fn a_profile_that_was_broken_before_does_not_stop_a_change() {
    let server = start!(with_home("echo exit 1 >.profile"));
    let outcome = snow(&server).await.change().write("a", "").await.unwrap();
    assert_state(&outcome, State::Kept);
    assert_says(&outcome.unchecked.join(";"), "login shell");
}

#[tokio::test]
async fn a_dry_run_names_what_is_covered_and_that_a_crash_is_not() {
    let server = start!(with_home("echo old >real; chown tester real; ln -s real link").account());
    let outcome = snow(&server).await.change().write("link", "new").dry_run().await.unwrap();
    let names = outcome.covered.iter().map(|path| path.rsplit('/').next().unwrap());
    assert_eq!(Vec::from_iter(names), ["link", "real"]);
    assert_says(&outcome.unchecked.concat(), "crash");
}

#[tokio::test]
async fn records_are_found_after_the_machine_id_has_been_replaced() {
    let server = start!(Server::builder().sudoer().setup("echo first >/etc/machine-id"));
    let host = snow(&server).await;
    let older = host.change().write("a", "").await.unwrap().id;
    let id = host.change().sudo().write("/etc/machine-id", "second\n").await.unwrap().id;
    let listed = host.changes().await.unwrap().changes;
    assert_eq!(Vec::from_iter(listed.iter().map(|it| &it.id)), [&older, &id]);
    assert_state(&host.undo(id).await.unwrap(), State::Reverted);
}

#[tokio::test]
async fn hosts_that_share_a_home_keep_their_records_apart() {
    let first = start!(Server::builder().setup("echo first >/etc/machine-id"));
    snow(&first).await.change().write("a", "").await.unwrap();
    let share =
        format!("echo second >/etc/machine-id; mount --bind {:?} $REMOTE_HOME", first.home());
    let second = start!(Server::builder().setup(share));
    assert_eq!(snow(&second).await.changes().await.unwrap().changes.len(), 0);
}

#[tokio::test]
async fn a_list_that_sudo_withholds_is_an_error() {
    let server = start!(Server::builder().sudoer());
    snow(&server).await.change().sudo().write("/etc/a", "").await.unwrap();
    server.add_host("unknown", "");
    fails(host(&server, "unknown").await.changes().await, ErrorKind::Sudo, &["made as root"]);
}

#[tokio::test]
async fn a_mounted_folder_that_has_been_replaced_is_named() {
    let server =
        start!(with_home("mkdir volume inside; echo rows >volume/a; mount --bind volume inside"));
    let outcome =
        snow(&server).await.change().path("volume").run("rm -r volume; false").await.unwrap();
    assert_says(&outcome.message, "volume has been replaced");
}

#[tokio::test]
async fn the_immutable_flag_goes_back() {
    let tree = "mount -t tmpfs -o mode=755 none .; cd $PWD; mkdir app; echo old | tee app/a >app/b; chattr +i app/a app";
    let server = start!(with_home(tree).needs(["chattr", "lsattr"]));
    let picture = || at_home(&server, "lsattr -d app app/*; cat app/*");
    let earlier = picture();
    let harm =
        "chattr -i app app/a; echo new | tee app/a app/b app/c; chattr +i app/b app/c; false";
    assert_state(
        &snow(&server).await.change().path("app").run(harm).await.unwrap(),
        State::Reverted,
    );
    assert_eq!(picture(), earlier);
}

#[tokio::test]
async fn an_undo_that_would_miss_the_named_path_is_a_conflict() {
    let server = start!(with_home("mkdir r1 r2; echo old >r1/conf; ln -s r1 current"));
    let host = snow(&server).await;
    let id = host.change().edit("current/conf", "old", "new").await.unwrap().id;
    at_home(&server, "cp r1/conf r2; ln -sfn r2 current");
    fails(host.undo(&id).await, ErrorKind::Conflict, &["home/current"]);
    assert_says(&host.undo(id).force().await.unwrap().message, "current leads to is not");
}

#[tokio::test]
async fn an_undo_to_a_release_that_is_gone_is_a_conflict() {
    let server = start!(with_home("mkdir r1 r2; ln -s r1 current"));
    let host = snow(&server).await;
    let id = host.change().path("current").run("ln -sfn r2 current").await.unwrap().id;
    at_home(&server, "rmdir r1");
    fails(host.undo(id).await, ErrorKind::Conflict, &["home/r1"]);
}

#[tokio::test]
async fn a_hard_link_that_an_undo_cannot_join_is_named() {
    let server = start!(with_home("echo old >a; ln a b"));
    let host = snow(&server).await;
    let id = host.change().path("a").run("sed -i s/old/new/ a").await.unwrap().id;
    assert_says(&host.undo(id).await.unwrap().unchecked.concat(), "the hard links of");
}

#[tokio::test]
async fn health_names_a_failed_revert_of_roots_without_sudo() {
    let server = start!(Server::builder().sudoer());
    let host = snow(&server).await;
    let id = host.change().sudo().run("false").on_undo("test -e mended").await.unwrap().id;
    let is_named = async || format!("{:?}", host.health().await.unwrap().findings).contains(&id);
    assert!(is_named().await);
    at_home(&server, "touch mended");
    host.undo(&id).await.unwrap();
    assert!(!is_named().await);
}

#[tokio::test]
async fn a_second_try_at_a_revert_leaves_a_later_change_alone() {
    let server = start!(with_home("echo old >a"));
    let host = snow(&server).await;
    let change = || host.change().edit("a", "old", "new").on_undo("test -e mended");
    let failed = change().check("false").await.unwrap();
    at_home(&server, "touch mended");
    let kept = change().await.unwrap();
    assert!(!format!("{:?}", host.health().await.unwrap().findings).contains(&failed.id));
    fails(host.undo(&failed.id).await, ErrorKind::Conflict, &[&kept.id]);
    assert_says(&host.undo(failed.id).force().await.unwrap().message, "not touched again");
    assert_eq!(at_home(&server, "cat a"), "new\n");
}

#[tokio::test]
async fn a_file_that_was_given_away_and_then_renamed_is_named() {
    let server = start!(with_home("mkdir app; touch app/log"));
    let host = snow(&server).await;
    let id = host.change().path("app").run("chown -R 7 app").await.unwrap().id;
    at_home(&server, "mv app/log app/log.1");
    fails(host.undo(&id).await, ErrorKind::Conflict, &["app/log"]);
    assert_says(&host.undo(id).force().await.unwrap().message, "app/log had been moved");
}

#[tokio::test]
async fn an_old_mode_is_not_given_to_newer_content() {
    let server = start!(with_home("echo old >a"));
    let host = snow(&server).await;
    let id = host.change().path("a").run("chmod 600 a").await.unwrap().id;
    at_home(&server, "echo secret >a");
    fails(host.undo(id).await, ErrorKind::Conflict, &["home/a"]);
}

#[tokio::test]
async fn what_the_undo_command_does_to_a_covered_path_is_named() {
    let server = start!(with_home("mkdir old; touch old/rows"));
    let change = snow(&server).await.change().path("old").run("mv old new; false");
    assert_says(&change.on_undo("mv new old").await.unwrap().message, "home/old/new");
}
