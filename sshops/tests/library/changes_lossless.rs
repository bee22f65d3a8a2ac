//! A revert takes back the change's own work, and deletes nothing.

use sshops::change::{Outcome, State};
use sshops::policy::Rules;
use sshops::{Child, Host};
use sshops_testkit::Builder;
use tokio::io::AsyncWriteExt;

use crate::support::*;

/// Runs `script` in the remote home.
pub fn at_home(server: &Server, script: &str) -> String {
    server.inside(&format!("cd $REMOTE_HOME; {script}"))
}

pub fn with_home(script: &str) -> Builder {
    Server::builder().setup(format!("cd $REMOTE_HOME; {script}"))
}

/// Has `script` run before each call of `program` whose arguments match `pattern`. Only a host with
/// systemd has a /usr of its own.
pub fn before(program: &str, pattern: &str, script: &str) -> String {
    format!(
        r#"[ -e $DIR/.kit/machine ] || mountpoint -q /usr/local/bin || mount -t tmpfs -o mode=755 none /usr/local/bin
        cat >/usr/local/bin/{program} <<'END'
#!/bin/sh
case $* in {pattern}) {script} ;; esac
exec /bin/{program} "$@"
END
        chmod 755 /usr/local/bin/{program}"#
    )
}

#[track_caller]
pub fn assert_state(outcome: &Outcome, state: State) {
    assert_eq!(outcome.state, state, "{outcome:#?}");
}

#[track_caller]
pub fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in: {text}");
}

/// Where the entry whose path has this ending is now.
#[track_caller]
fn kept_at<'a>(outcome: &'a Outcome, ending: &str) -> &'a str {
    let found = outcome.set_aside.iter().find(|entry| entry.path.ends_with(ending));
    &found.unwrap_or_else(|| panic!("{ending} is not set aside: {outcome:#?}")).kept_at
}

const SHOP: &str = "mkdir -p shop/r1 shop/r2; echo start >shop/r1/log; ln -s r1 shop/current";
const FLIP: &str = "ln -sfn r2 shop/current";
const WORKER: &str = "echo photo >shop/r1/upload; echo line >>shop/r1/log";

#[tokio::test]
async fn a_link_to_a_folder_flips_back_and_the_folder_is_not_touched() {
    let server = start!(with_home(SHOP));
    let change = snow(&server).await.change().path("shop/current").run(FLIP);
    let outcome = change.check(format!("{WORKER}; false")).await.unwrap();
    assert_state(&outcome, State::Reverted);
    assert_eq!(outcome.covered, [format!("{}/shop/current", server.home().display())]);
    assert_eq!(at_home(&server, "cat shop/current/*"), "start\nline\nphoto\n");
}

#[tokio::test]
async fn a_later_line_behind_a_link_is_no_conflict_for_an_undo() {
    let server = start!(with_home(SHOP));
    let host = snow(&server).await;
    let id = host.change().path("shop/current").run(FLIP).await.unwrap().id;
    at_home(&server, WORKER);
    assert_state(&host.undo(id).await.unwrap(), State::Reverted);
}

/// A kept change that has made `orders`, with an index as a revert on a full disk can leave it.
async fn with_cut_index(server: &Server, host: &Host, index: &str) -> String {
    let id = host.change().path("orders").run("echo 1 >orders").await.unwrap().id;
    let record = at_home(server, &format!("echo .local/state/sshops/changes/*/{id}"));
    put(server.home().join(record.trim().replace("changes", "aside")).join("index"), 0o600, index);
    id
}

#[tokio::test]
async fn an_empty_index_is_not_said_to_hide_anything() {
    let server = start!(with_home(""));
    let host = snow(&server).await;
    with_cut_index(&server, &host, "").await;
    assert_eq!(host.changes().await.unwrap().unchecked, [""; 0]);
}

#[tokio::test]
async fn what_is_set_aside_after_a_cut_line_of_the_index_is_listed() {
    let server = start!(with_home(""));
    let host = snow(&server).await;
    let id = with_cut_index(&server, &host, "version 1\n1 f /sr").await;
    assert_eq!(read(kept_at(&host.undo(id).await.unwrap(), "/orders")), "1\n");
}

#[tokio::test]
async fn a_final_slash_covers_the_folder_behind_a_link() {
    let server = start!(with_home(SHOP));
    let change = snow(&server).await.change().path("shop/current/");
    assert_state(&change.run(format!("{WORKER}; {FLIP}; false")).await.unwrap(), State::Reverted);
    assert_eq!(at_home(&server, "cat shop/current/*"), "start\n");
}

#[tokio::test]
async fn an_account_that_is_added_during_the_check_stays() {
    let server = start!(Server::builder().systemd().sudoer().needs(["useradd"]));
    let change = snow(&server).await.change().sudo().path("/etc").run("echo >/etc/made");
    let outcome = change.check("useradd bob; false").await.unwrap();
    assert_state(&outcome, State::Reverted);
    assert_eq!(server.inside("id -un bob; ls /etc | grep -x made || true"), "bob\n");
    assert_eq!(outcome.diff.lines().next(), Some("/etc/made: created file"));
}

#[tokio::test]
async fn only_the_attribute_that_the_change_altered_goes_back() {
    let server = start!(with_home("mkdir app; echo old >app/data"));
    let change = snow(&server).await.change().path("app").run("chmod -R 777 app");
    assert_state(&change.check("echo later >>app/data; false").await.unwrap(), State::Reverted);
    assert_eq!(at_home(&server, "stat -c %a app/data; cat app/data"), "644\nold\nlater\n");
}

const OLD: &str = "mkdir -p srv/old; echo conf >srv/old/app.conf; echo rows >srv/old/data";

#[tokio::test]
async fn of_a_folder_that_appears_only_the_named_file_is_dealt_with() {
    let server = start!(with_home(OLD));
    let change = snow(&server).await.change().path("srv/app/app.conf").run("mv srv/old srv/app");
    let outcome = change.check("false").on_undo("mv srv/app srv/old").await.unwrap();
    assert_state(&outcome, State::Reverted);
    assert_eq!(at_home(&server, "cat srv/old/data"), "rows\n");
    assert_eq!(read(kept_at(&outcome, "app/app.conf")), "conf\n");
}

#[tokio::test]
async fn a_folder_that_was_moved_in_is_set_aside() {
    let elsewhere = format!("mkdir srv; mount -t tmpfs none srv; {OLD}");
    for setup in [OLD, &elsewhere] {
        let server = start!(with_home(setup));
        let change = snow(&server).await.change().path("srv/app");
        let outcome = change.run("mv srv/old srv/app; false").await.unwrap();
        assert_state(&outcome, State::Reverted);
        assert_eq!(read(format!("{}/data", kept_at(&outcome, "srv/app"))), "rows\n");
        assert_eq!(at_home(&server, "ls -A srv"), "");
    }
}

#[tokio::test]
async fn what_cannot_be_set_aside_stays() {
    let small = "mkdir srv .local; mount -t tmpfs -o size=512k,mode=755 none .local
        mkdir srv/old; head -c 900000 /dev/urandom >srv/old/data";
    let server = start!(with_home(small));
    let change = snow(&server).await.change().path("srv/app");
    let outcome = change.run("mv srv/old srv/app; false").await.unwrap();
    assert_state(&outcome, State::RevertFailed);
    assert_says(&outcome.message, "has no room for");
    assert_eq!(at_home(&server, "wc -c <srv/app/data"), "900000\n");
}

#[tokio::test]
async fn a_new_folder_too_large_to_list_is_set_aside_whole() {
    let server = start!(with_home(
        "mount -t tmpfs -o mode=755 none .; cd $PWD; mkdir old; cd old; seq 41000 | xargs touch"
    ));
    let outcome = snow(&server).await.change().path("app").run("mv old app; false").await.unwrap();
    assert_state(&outcome, State::Reverted);
    assert_eq!(server.inside(&format!("ls {} | wc -l", kept_at(&outcome, "/app"))), "41000\n");
}

const VOLUMES: &str = "mkdir data other; mount -t tmpfs none data; mount -t tmpfs none other
    echo first >data/rows; echo second >other/rows";

#[tokio::test]
async fn a_volume_that_is_mounted_over_the_recorded_one_is_not_touched() {
    let server = start!(with_home(VOLUMES));
    let change = snow(&server).await.change().path("data").run("mount --bind other data; false");
    assert_state(&change.await.unwrap(), State::RevertFailed);
    assert_eq!(at_home(&server, "grep -r '' other"), "other/rows:second\n");
}

#[tokio::test]
async fn a_volume_that_takes_the_place_of_the_recorded_one_is_not_touched() {
    let server = start!(with_home(VOLUMES));
    let change = snow(&server).await.change().path("data/rows");
    let outcome = change.run("umount data; mount --bind other data; false").await.unwrap();
    assert_state(&outcome, State::RevertFailed);
    assert_eq!(at_home(&server, "grep -r '' other"), "other/rows:second\n");
}

#[tokio::test]
async fn files_come_back_once_the_undo_command_has_unmounted_what_hid_them() {
    let server = start!(with_home(VOLUMES));
    let change = snow(&server).await.change().edit("data/rows", "first", "edited");
    let change = change.run("mount --bind other data; false").on_undo("umount data");
    assert_state(&change.await.unwrap(), State::Reverted);
    assert_eq!(at_home(&server, "cat data/rows other/rows"), "first\nsecond\n");
}

#[tokio::test]
async fn a_large_new_file_that_is_written_in_place_later_is_a_conflict() {
    let server = Server::start();
    let host = snow(&server).await;
    let id = host.change().path("image").run("truncate -s 101M image").await.unwrap().id;
    at_home(&server, "echo boot | dd of=image conv=notrunc");
    fails(host.undo(id).await, ErrorKind::Conflict, &["home/image"]);
}

#[tokio::test]
async fn a_file_that_is_added_to_a_new_folder_later_is_a_conflict() {
    let server = Server::start();
    let host = snow(&server).await;
    let id = host.change().path("app").run("mkdir app").await.unwrap().id;
    at_home(&server, "echo photo >app/upload");
    fails(host.undo(id).await, ErrorKind::Conflict, &["app/upload"]);
}

#[tokio::test]
async fn a_line_that_is_appended_before_the_edit_lands_is_a_conflict() {
    for moment in ["*state.armed", "*.tmp\\ ./hosts"] {
        let append = before("mv", moment, "echo theirs >>$HOME/hosts");
        let server = start!(with_home("echo old >hosts").setup(append));
        let change = snow(&server).await.change().edit("hosts", "old", "new").on_undo("touch ran");
        fails(change.await, ErrorKind::Conflict, &["has changed since"]);
        assert_eq!(
            at_home(&server, "cat hosts; ls -A"),
            "old\ntheirs\n.local\nhosts\n",
            "{moment}"
        );
    }
}

#[tokio::test]
async fn a_conflict_in_the_second_edit_takes_back_only_the_first() {
    let append =
        before("mv", "*.tmp\\ ./a", "[ -e $HOME/once ] || echo theirs | tee $HOME/once >>$HOME/b");
    let server = start!(with_home("echo old | tee a >b").setup(append));
    let change = snow(&server).await.change().edit("a", "old", "new").edit("b", "old", "new");
    assert_state(&change.await.unwrap(), State::Reverted);
    assert_eq!(at_home(&server, "cat a b"), "old\nold\ntheirs\n");
}

#[tokio::test]
async fn a_group_that_the_user_is_not_in_is_kept() {
    for command in ["true", "sed -i s/new/newer/ .env"] {
        let env = "echo old >.env; chown tester:33 .env; chmod 640 .env";
        let server = start!(with_home(env).account());
        let change = snow(&server).await.change().edit(".env", "old", "new").run(command);
        assert_state(&change.check("false").await.unwrap(), State::Reverted);
        assert_eq!(at_home(&server, "stat -c '%g %a %h' .env; cat .env"), "33 640 1\nold\n");
    }
}

#[tokio::test]
async fn a_name_with_a_line_break_is_set_aside() {
    let server = start!(with_home("mkdir app"));
    let change = snow(&server).await.change().path("app").run("echo odd >'app/a\nb'; false");
    let outcome = change.check("true").await.unwrap();
    assert_state(&outcome, State::Reverted);
    assert_eq!(read(kept_at(&outcome, "app/a\nb")), "odd\n");
}

#[tokio::test]
async fn what_only_an_edit_wrote_is_not_set_aside() {
    let server = start!(with_home("echo old >a"));
    let change = snow(&server).await.change().write("a", "new").write("b", "new").check("false");
    assert_eq!(change.await.unwrap().set_aside, []);
}

async fn set_aside_with_sudo() -> Option<(Server, Outcome)> {
    let server = Server::builder().sudoer().start()?;
    let change = snow(&server).await.change().sudo().path("/etc/made");
    let outcome = change.run("echo hush >/etc/made; false").await.unwrap();
    Some((server, outcome))
}

#[tokio::test]
async fn what_is_set_aside_is_private() {
    let Some((server, outcome)) = set_aside_with_sudo().await else { return };
    let read = snow(&server).await.fs().read(kept_at(&outcome, "/etc/made")).await;
    fails(read, ErrorKind::PermissionDenied, &[]);
}

#[tokio::test]
async fn what_is_set_aside_is_listed_after_its_record_has_gone() {
    let Some((server, outcome)) = set_aside_with_sudo().await else { return };
    server.inside("find $DIR -name record -o -name '*.as' | xargs touch -d '40 days ago'");
    let host = snow(&server).await;
    host.change().sudo().write("/etc/other", "").await.unwrap();
    let listed = host.changes().await.unwrap();
    assert_eq!(listed.changes.len(), 1);
    assert_eq!(listed.set_aside, outcome.set_aside);
}

#[tokio::test]
async fn health_mentions_what_is_set_aside_until_it_is_dropped() {
    let Some((server, outcome)) = set_aside_with_sudo().await else { return };
    let host = snow(&server).await;
    let mentions = async || {
        let all = [host.health().await.unwrap(), host.health().sudo().await.unwrap()];
        all.map(|health| health.findings.iter().filter(|it| it.text.contains(&outcome.id)).count())
    };
    assert_eq!(mentions().await, [1, 1]);
    assert_state(&host.drop_set_aside(&outcome.id).await.unwrap(), State::Dropped);
    assert_eq!(mentions().await, [0, 0]);
    assert!(!std::path::Path::new(kept_at(&outcome, "/etc/made")).exists());
    fails(host.drop_set_aside(&outcome.id).await, ErrorKind::NotFound, &["set aside"]);
}

#[tokio::test]
async fn a_drop_is_a_write_of_the_paths_that_were_set_aside() {
    let Some((server, outcome)) = set_aside_with_sudo().await else { return };
    for rule in ["operations = ['write']", "paths = ['/etc/made']"] {
        let rules = Rules::parse(&format!("version = 1\n[[rule]]\n{rule}\naction = 'deny'"));
        let client = builder(&server).policy(rules.unwrap()).build().unwrap();
        fails(client.drop_set_aside(["snow"], &outcome.id).await, ErrorKind::Policy, &["rule 1"]);
    }
}

#[tokio::test]
async fn a_link_to_its_own_name_comes_back_over_a_file() {
    let server = start!(with_home("mkdir srv; ln -s a srv/a"));
    let change = snow(&server).await.change().path("srv").run("rm srv/a; echo x >srv/a; false");
    assert_state(&change.await.unwrap(), State::Reverted);
    assert_eq!(at_home(&server, "readlink srv/a"), "a\n");
}

#[tokio::test]
async fn a_named_file_that_changes_after_the_command_is_not_said_to_be_back() {
    let server = start!(with_home(OLD));
    let change = snow(&server).await.change().path("srv/old").run("touch srv/old/new");
    let outcome = change.check("echo migrated >srv/old/data; false").await.unwrap();
    let data = server.home().join("srv/old/data");
    assert_says(&outcome.message, &format!("left as it is: {}.", data.display()));
}

const OWN_DISK: &str = "mkdir srv; mount -t tmpfs -o mode=777 none srv";

/// A process that appends what it is sent to `path`, which it keeps open.
async fn writer(host: &Host, path: &str) -> Child {
    let script = format!("exec 3>>{path}; echo open; read line; echo $line >&3");
    let mut child = host.shell(script).stdin_piped().spawn().await.unwrap();
    child.next().await.unwrap();
    child
}

async fn write_last_line(mut writer: Child) {
    writer.take_stdin().unwrap().write_all(b"last\n").await.unwrap();
    writer.wait().await.unwrap();
}

#[tokio::test]
async fn a_folder_with_an_open_file_is_not_carried_to_another_file_system() {
    let server = start!(with_home(&format!("{OWN_DISK}; {OLD}")));
    let host = snow(&server).await;
    let writer = writer(&host, "srv/old/data").await;
    let outcome = host.change().path("srv/app").run("mv srv/old srv/app; false").await.unwrap();
    assert_state(&outcome, State::RevertFailed);
    assert_says(&outcome.message, "open for writing");
    write_last_line(writer).await;
    assert_eq!(at_home(&server, "cat srv/app/data"), "rows\nlast\n");
}

#[tokio::test]
async fn an_open_file_on_another_file_system_is_restored_in_place() {
    let server = start!(with_home(&format!("{OWN_DISK}; {OLD}")));
    let host = snow(&server).await;
    let writer = writer(&host, "srv/old/data").await;
    let outcome =
        host.change().path("srv/old").run("echo more >>srv/old/data; false").await.unwrap();
    assert_state(&outcome, State::Reverted);
    write_last_line(writer).await;
    assert_eq!(at_home(&server, "cat srv/old/data"), "rows\nlast\n");
}

#[tokio::test]
async fn an_undo_keeps_what_a_writer_then_adds_to_the_edited_file() {
    let server = start!(with_home(OLD));
    let host = snow(&server).await;
    let kept = host.change().edit("srv/old/data", "rows", "cows").await.unwrap();
    let writer = writer(&host, "srv/old/data").await;
    let undone = host.undo(kept.id).await.unwrap();
    assert_says(&undone.message, "still in use");
    write_last_line(writer).await;
    assert_eq!(at_home(&server, &format!("cat {}", undone.set_aside[0].kept_at)), "cows\nlast\n");
}

#[tokio::test]
async fn a_revert_gives_an_open_file_back_to_its_writer() {
    let server = start!(with_home(OLD));
    let host = snow(&server).await;
    let writer = writer(&host, "srv/old/data").await;
    let change = host.change().edit("srv/old/data", "rows", "cows").run("false");
    assert_state(&change.await.unwrap(), State::Reverted);
    write_last_line(writer).await;
    assert_eq!(at_home(&server, "cat srv/old/data"), "rows\nlast\n");
}

#[tokio::test]
async fn a_writer_whose_file_cannot_come_back_is_named() {
    let server = start!(with_home(&format!("{OWN_DISK}; {OLD}")));
    let host = snow(&server).await;
    let _writer = writer(&host, "srv/old/data").await;
    let change = host.change().path("srv/old").run("sed -i s/r/c/ srv/old/data; false");
    assert_says(&change.await.unwrap().message, "still writes to a deleted");
}

#[tokio::test]
async fn what_is_set_aside_and_still_written_to_is_named_and_not_dropped() {
    let server = start!(with_home(OLD));
    let host = snow(&server).await;
    let _writer = writer(&host, "srv/old/data").await;
    let outcome = host.change().path("srv/app").run("mv srv/old srv/app; false").await.unwrap();
    assert_says(&outcome.message, "still in use");
    fails(host.drop_set_aside(outcome.id).await, ErrorKind::Conflict, &["open for writing"]);
}

#[tokio::test]
async fn a_folder_that_is_mounted_elsewhere_is_not_emptied() {
    let mount = "mkdir inside; mount --bind srv/old inside";
    let server = start!(with_home(&format!("{OWN_DISK}; {OLD}; {mount}")));
    let change = snow(&server).await.change().path("srv/app");
    assert_state(&change.run("mv srv/old srv/app; false").await.unwrap(), State::RevertFailed);
    assert_eq!(at_home(&server, "cat inside/data"), "rows\n");
}

#[tokio::test]
async fn what_another_user_owns_is_not_carried_to_another_file_system() {
    let server = start!(with_home(OWN_DISK).account());
    let host = snow(&server).await;
    let id = host.change().path("srv/new").run("mkdir srv/new").await.unwrap().id;
    at_home(&server, "echo photo >srv/new/upload");
    let undone = host.undo(id).force().await.unwrap();
    assert_says(&undone.message, "another user owns");
    assert_eq!(undone.diff, "");
    assert_eq!(at_home(&server, "ls -A srv; cat srv/new/upload"), "new\nphoto\n");
}

#[tokio::test]
async fn a_file_that_the_command_has_linked_in_is_not_written_to() {
    let files = "cd srv; echo old >a; ln a second; echo theirs >other";
    let server = start!(with_home(&format!("{OWN_DISK}; {files}")));
    let change = snow(&server).await.change().path("srv/a").run("ln -f srv/other srv/a; false");
    assert_state(&change.await.unwrap(), State::Reverted);
    assert_eq!(at_home(&server, "cat srv/a srv/other"), "old\ntheirs\n");
}
