//! Changes on one host: what is kept, and what comes back.

use std::time::Duration;

use sshops::change::{State, Step};

use crate::support::*;

/// All that a revert has to restore below `app`.
fn picture(server: &Server) -> String {
    server.inside(
        r#"cd "$REMOTE_HOME"
        find app | sort | while IFS= read -r name; do stat -c '%N %F %a %u:%g %h' "$name" || true; done
        find app -type f -exec md5sum {} + | sort
        ! command -v getfacl || getfacl -RPn app 2>&1 | sort"#,
    )
}

const TREE: &str = r#"cd "$REMOTE_HOME"; mkdir -p app/sub/deep app/empty; cd app
    for name in a secret gone looped swapped 'two  words ' -dash "$(printf 'caf\351')" 'back\slash' sub/deep/x; do
        echo "old $name" >"./$name"
    done
    echo linked >hard; ln hard ../outside; printf '\0\1' >binary; mkfifo pipe
    ln -s a link; ln -s nowhere dangling; chmod 600 secret; chown 7:8 secret; chmod 2750 sub"#;

const WRECK: &str = r#"cd app; echo new >a; chmod 666 secret; chown 0:0 secret; rm gone swapped pipe
    mkdir swapped made; echo >swapped/x; echo >made/y; echo >"$(printf 'line\nbreak')"; rm -r sub/deep
    chmod 00700 sub; rmdir empty; ln -s / empty; ln -sfn secret link; rm dangling; rm looped; ln -s looped looped; echo more >>hard
    for name in two* ./-dash caf* back* binary; do echo new >"$name"; done"#;

#[tokio::test]
async fn a_change_that_passes_is_kept() {
    let server = Server::start();
    let file = server.home().join("app.conf");
    put(&file, 0o640, "port 80\r\nname a\r\n");
    let change = snow(&server).await.change().edit("app.conf", "80\n", "81\n");
    let change = change.edit("~/app.conf", "name a", "name b").write("new.conf", "x\0y");
    let outcome = change.run("echo ran").check("grep -c 81 app.conf").await.unwrap();
    assert_eq!(outcome.state, State::Kept, "{outcome:?}");
    assert_eq!(read(&file), "port 81\r\nname b\r\n");
    assert_eq!(mode(&file), 0o640);
    assert_eq!(read(server.home().join("new.conf")), "x\0y");
    assert_eq!(mode(server.home().join("new.conf")), 0o644);
    assert!(outcome.diff.contains("+port 81\r\n+name b"), "{}", outcome.diff);
    assert_eq!(outcome.output, "ran\n1\n");
    assert_eq!(litter(server.home()), [""; 0]);
}

#[tokio::test]
async fn an_edit_that_misses_leaves_all_untouched() {
    let server = Server::start();
    put(server.home().join("a"), 0o644, "old");
    put(server.home().join("b"), 0o644, "old");
    let change = snow(&server).await.change().edit("a", "old", "new").edit("b", "odd", "new");
    fails(change.run("touch ran").await, ErrorKind::Conflict, &["edit 2", "0 matches"]);
    assert_eq!(server.inside("cd $REMOTE_HOME; ls -A; cat a"), "a\nb\nold");
}

#[tokio::test]
async fn a_dry_run_shows_the_diff_and_writes_nothing() {
    let server = Server::start();
    put(server.home().join("a"), 0o644, "old\n");
    let change = snow(&server).await.change().edit("a", "old", "new").run("touch ran");
    let outcome = change.dry_run().await.unwrap();
    assert_eq!(outcome.state, State::Planned);
    assert!(outcome.diff.ends_with("-old\n+new\n"), "{}", outcome.diff);
    assert_eq!(server.inside("cd $REMOTE_HOME; ls -A; cat a"), "a\nold\n");
}

#[tokio::test]
async fn a_file_that_is_as_asked_is_unchanged() {
    let server = Server::start();
    put(server.home().join("a"), 0o644, "same");
    let outcome = snow(&server).await.change().write("a", "same").await.unwrap();
    assert_eq!(outcome.state, State::Unchanged);
}

#[tokio::test]
async fn a_revert_restores_a_whole_tree() {
    needs!("setfacl", "getfacl");
    let acls = "setfacl -m u:9:rw a gone; setfacl -dm g:9:r sub";
    let server = start!(Server::builder().setup(TREE).setup(acls));
    let before = picture(&server);
    let wreck = format!("{WRECK}; setfacl -b a; setfacl -m u:5:r secret; setfacl -k sub; exit 3");
    let change = snow(&server).await.change().path("app/").run(wreck).on_undo("cat app/a");
    let outcome = change.await.unwrap();
    assert_eq!(
        (outcome.state, outcome.failed_step),
        (State::Reverted, Some(Step::Command)),
        "{outcome:?}"
    );
    assert_eq!(picture(&server), before);
    assert_eq!(outcome.output, "old a\n");
    for line in
        ["-old a\n+new", "gone: deleted file", "made: created folder", "owner 7:8 became 0:0"]
    {
        assert!(outcome.diff.contains(line), "no {line:?} in: {}", outcome.diff);
    }
}

#[tokio::test]
async fn busybox_alone_restores_a_whole_tree() {
    let server = start!(Server::builder().shell("busybox").setup(TREE));
    let before = picture(&server);
    let change = snow(&server).await.change().path("app").write("app/sub/new", "\0");
    let outcome = change.run(WRECK).check("false").await.unwrap();
    assert_eq!(
        (outcome.state, outcome.failed_step),
        (State::Reverted, Some(Step::Check)),
        "{outcome:?}"
    );
    assert_eq!(picture(&server), before);
    assert!(outcome.diff.contains("-old a\n+new"), "{}", outcome.diff);
}

#[tokio::test]
async fn any_posix_shell_can_be_the_watchdog() {
    needs!("mksh", "yash");
    for shell in ["bash", "mksh", "yash"] {
        let setup = format!("mount --bind $(command -v {shell}) $(readlink -f /bin/sh)");
        let server = start!(Server::builder().dropbear().setup(setup));
        let (host, file) = (snow(&server).await, server.home().join("a"));
        put(&file, 0o644, "old");
        let kept = host.change().write("a", "né\\n").run("true").on_undo("cat a").await.unwrap();
        assert_eq!((kept.state, &*read(&file)), (State::Kept, "né\\n"), "{shell}: {kept:?}");
        assert_eq!(host.undo(kept.id).await.unwrap().output, "old", "{shell}");
    }
}

#[tokio::test]
async fn a_user_gets_back_what_a_wrong_chmod_has_closed() {
    let tree = "cd $REMOTE_HOME; mkdir -p app/ro; echo old >app/ro/f; chmod 555 app/ro; chown -R tester:tester app";
    let server = start!(Server::builder().account().setup(tree));
    let before = picture(&server);
    let wreck = "chmod u+w app/ro; rm app/ro/f; chmod 000 app/ro app; false";
    let outcome = snow(&server).await.change().path("app").run(wreck).await.unwrap();
    assert_eq!(outcome.state, State::Reverted, "{outcome:?}");
    assert_eq!(picture(&server), before);
}

#[tokio::test]
async fn a_file_of_another_owner_keeps_that_owner() {
    let tree = "cd $REMOTE_HOME; install -d -o tester app; echo old >app/a; chmod 666 app/a";
    let server = start!(Server::builder().account().setup(tree));
    let before = picture(&server);
    let change =
        snow(&server).await.change().write("app/a", "new").check("stat -c %u app/a; false");
    let outcome = change.await.unwrap();
    assert_eq!((outcome.state, &*outcome.output), (State::Reverted, "0\n"), "{outcome:?}");
    assert_eq!(picture(&server), before);
}

#[tokio::test]
async fn a_command_that_removes_the_record_is_not_reported_as_reverted() {
    let server = Server::start();
    let change = snow(&server).await.change().write("a", "new").run("rm -r .local; false");
    assert_eq!(change.await.unwrap().state, State::RevertFailed);
}

#[tokio::test]
async fn a_named_link_covers_itself_and_its_target() {
    let server = Server::start();
    server.inside("cd $REMOTE_HOME; mkdir app; echo old >app/real; ln -s real app/link");
    let before = picture(&server);
    let change = snow(&server).await.change().path("app/link").path("app/not/there/yet");
    let wreck = "echo new >app/link; ln -sf other app/link; mkdir -p app/not/there; false";
    assert_eq!(change.run(wreck).await.unwrap().state, State::Reverted);
    assert_eq!(picture(&server), before);
}

#[tokio::test]
async fn a_link_that_was_edited_through_comes_back() {
    let server = Server::start();
    server.inside("cd $REMOTE_HOME; mkdir app; echo old >app/real; ln -s real app/link");
    let before = picture(&server);
    let change = snow(&server).await.change().edit("app/link", "old", "new");
    assert_eq!(change.run("sed -i s/w/x/ app/link; false").await.unwrap().state, State::Reverted);
    assert_eq!(picture(&server), before);
}

#[tokio::test]
async fn what_the_command_has_mounted_is_not_deleted() {
    let server = start!(
        Server::builder().setup("cd $REMOTE_HOME; mkdir -p app/mnt data; echo >data/precious")
    );
    let change = snow(&server).await.change().path("app").run("mount --bind data app/mnt; false");
    let outcome = change.await.unwrap();
    assert_eq!(outcome.state, State::RevertFailed);
    assert!(outcome.message.contains("app/mnt (out of reach"), "{}", outcome.message);
    assert!(server.home().join("data/precious").exists());
}

#[tokio::test]
async fn an_undo_command_that_fails_is_no_revert() {
    let server = Server::start();
    let change = snow(&server).await.change().write("a", "new").check("false");
    let outcome = change.on_undo("echo no; exit 7").await.unwrap();
    assert_eq!(outcome.state, State::RevertFailed);
    assert!(
        outcome.message.contains("files are back. The undo command exited with 7"),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn a_command_past_the_timeout_is_stopped_before_the_revert() {
    let server = Server::start();
    let change = snow(&server).await.change().path("a").timeout(Duration::from_secs(6));
    let outcome = change.run("echo $$ >pids; while :; do echo >a; sleep 0.05; done").await.unwrap();
    assert_eq!(
        (outcome.state, outcome.failed_step),
        (State::Reverted, Some(Step::Command)),
        "{outcome:?}"
    );
    assert!(!alive(pids(&server, 1).await[0]));
    assert!(!server.home().join("a").exists());
}

#[tokio::test]
async fn a_host_that_is_lost_is_reverting_and_then_does_revert() {
    let server = Server::start();
    let link = server.link("far");
    let change =
        host(&server, "far").await.change().write("a", "new").timeout(Duration::from_secs(6));
    let running = tokio::spawn(change.run("echo $$ >pids; sleep 60").into_future());
    pids(&server, 1).await;
    link.refuse(true);
    link.cut();
    let outcome = running.await.unwrap().unwrap();
    assert_eq!(outcome.state, State::Reverting);
    assert!(outcome.reverts_at.is_some());
    eventually("the revert", || !server.home().join("a").exists()).await;
}

#[tokio::test]
async fn dropping_a_change_reverts_it() {
    let server = Server::start();
    let host = snow(&server).await;
    let change =
        host.change().write("a", "new").run("echo $$ >pids; sleep 60").on_undo("touch undone");
    let running = tokio::spawn(change.into_future());
    pids(&server, 1).await;
    running.abort();
    eventually("the revert", || server.home().join("undone").exists()).await;
    assert!(!server.home().join("a").exists());
}

#[tokio::test]
async fn a_second_change_to_armed_paths_is_a_conflict() {
    let server = start!(Server::builder().sudoer());
    let host = snow(&server).await;
    host.fs().create_dir("app").await.unwrap();
    let first =
        host.change().sudo().path("app").run("echo $$ >pids; until [ -e go ]; do sleep 0.05; done");
    let id = first.id().to_owned();
    let first = tokio::spawn(first.into_future());
    pids(&server, 1).await;
    fails(host.change().sudo().write("app/a", "x").await, ErrorKind::Conflict, &[&id]);
    fails(host.change().write("app/a", "x").await, ErrorKind::Conflict, &[&id]);
    assert_eq!(host.changes().await.unwrap().changes[0].state, State::Armed);
    put(server.home().join("go"), 0o644, "");
    assert_eq!(first.await.unwrap().unwrap().state, State::Kept);
    assert_eq!(host.change().write("app/a", "x").await.unwrap().state, State::Kept);
}

#[tokio::test]
async fn roots_copies_are_closed_to_the_login_user() {
    let server = start!(Server::builder().sudoer().setup("echo hush >/etc/app.conf"));
    let host = snow(&server).await;
    host.change().sudo().edit("/etc/app.conf", "hush", "new").await.unwrap().check().unwrap();
    let copy = server.inside("find $DIR -path '*/old/etc/app.conf'");
    assert_eq!(read(copy.trim()), "hush\n");
    let search = format!("grep -rls hush {}; cat {copy}", server.dir().display());
    assert_eq!(text(host.shell(search).await.unwrap().stdout()), "");
}

#[tokio::test]
async fn a_change_as_another_user_makes_that_users_files() {
    let setup = "mkdir $DIR/own; echo app:x:4242:4242::$DIR/own:/bin/false >>/etc/passwd; chown 4242 $DIR/own";
    let server = start!(Server::builder().sudoer().setup(setup));
    let (host, file) = (snow(&server).await, format!("{}/own/a", server.dir().display()));
    let outcome = host.change().user("app").write(&file, "x").check("id -un").await.unwrap();
    assert_eq!(outcome.output, "app\n");
    assert_eq!(server.inside(&format!("stat -c %u {file}")), "4242\n");
    assert_eq!(host.undo(outcome.id).await.unwrap().state, State::Reverted);
}

#[tokio::test]
async fn a_sudo_inside_the_commands_gets_its_password() {
    let server = start!(Server::builder().sudoer());
    let change = snow(&server).await.change().write("a", "x").run("sudo id -un").check("false");
    assert_eq!(change.on_undo("sudo id -u").await.unwrap().output, "root\n0\n");
}

#[tokio::test]
async fn a_snapshot_past_the_limit_is_refused() {
    let server = Server::start();
    server.inside("cd $REMOTE_HOME; mkdir app; truncate -s 101M app/big");
    let change = snow(&server).await.change().path("app").run("touch ran");
    fails(change.await, ErrorKind::InvalidInput, &["100 MiB"]);
    assert!(!server.home().join("ran").exists());
}

const SMALL_HOME: &str = r#"mount -t tmpfs -o size=1m,mode=755 tmpfs "$REMOTE_HOME"; cd "$REMOTE_HOME"
    mkdir app; head -c 300000 /dev/urandom >app/a"#;

#[tokio::test]
async fn a_later_write_stays_though_the_disk_was_full_after_the_command() {
    let server = start!(Server::builder().setup(SMALL_HOME));
    let change = snow(&server).await.change().path("app").run("cat /dev/zero >filler; true");
    let outcome = change.check("rm filler; echo order >app/later; false").await.unwrap();
    assert_eq!(outcome.state, State::Reverted, "{outcome:?}");
    assert_eq!(server.inside("cat $REMOTE_HOME/app/later"), "order\n");
}

#[tokio::test]
async fn a_full_disk_refuses_the_change() {
    let server =
        start!(Server::builder().setup(SMALL_HOME).setup("head -c 500000 /dev/zero >filler"));
    let before = picture(&server);
    fails(snow(&server).await.change().write("app/a", "new").await, ErrorKind::Io, &["is full"]);
    assert_eq!(picture(&server), before);
    assert_eq!(server.inside("find $REMOTE_HOME/.local -type f"), "");
}

#[tokio::test]
async fn a_file_comes_back_although_its_room_has_been_taken() {
    for harm in ["echo x >app/a", "rm app/a"] {
        let server = start!(Server::builder().setup(SMALL_HOME));
        let (before, host) = (picture(&server), snow(&server).await);
        let change = host.change().path("app").run(format!("{harm}; cat /dev/zero >filler"));
        let outcome = change.await.unwrap();
        assert_eq!(outcome.state, State::Reverted, "{outcome:?}");
        assert_eq!(picture(&server), before);
    }
}

#[tokio::test]
async fn a_revert_without_room_tears_no_file() {
    let disk = r#"cd "$REMOTE_HOME"; mkdir app; mount -t tmpfs -o size=256k tmpfs app"#;
    let server = start!(Server::builder().setup(disk).setup("seq 25000 >app/large"));
    let host = snow(&server).await;
    let outcome =
        host.change().write("app/large", "new").run("cat /dev/zero >app/filler").await.unwrap();
    assert_eq!(outcome.state, State::RevertFailed, "{outcome:?}");
    assert_eq!(server.inside("cat $REMOTE_HOME/app/large"), "new");

    server.inside("rm $REMOTE_HOME/app/filler");
    assert_eq!(host.undo(&outcome.id).await.unwrap().state, State::Reverted);
    assert_eq!(server.inside("wc -l <$REMOTE_HOME/app/large"), "25000\n");
}

#[tokio::test]
async fn a_command_that_fills_the_disk_is_reverted() {
    let server = start!(Server::builder().setup(SMALL_HOME));
    let before = picture(&server);
    let fill = "echo x | dd of=app/a conv=notrunc; cat /dev/zero >filler";
    let outcome = snow(&server).await.change().path("app").run(fill).await.unwrap();
    assert_eq!(outcome.state, State::Reverted, "{outcome:?}");
    assert_eq!(picture(&server), before);
}
