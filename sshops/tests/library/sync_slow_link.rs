//! On a slow link only what has changed crosses it, compressed, and small files as a stream.

use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use sshops::fs::{Fs, Transfer, Transferred};
use sshops_testkit::Link;

use crate::support::*;
use crate::sync::{each_way, ends, sh};

const SIZE: usize = 4 << 20;
/// 200 files of text, of 1.4 MB together, and names that no list or archive takes as they are.
pub const MANY_FILES: &str = r#"for d in a 'b c' a/é -d; do mkdir -p "./$d"
    for n in $(seq 50); do yes "line $n of $d" | head -n 500 >"./$d/$n"; done; done
    for f in '*' 'q\101' "$(printf 'l\nm')" "$(printf 'caf\351')" ./-x "$(printf %0120d 0)"; do echo "$f" >"$f"; done
    : >empty; chmod 600 a/1; chmod 400 a/2; chmod 775 a/3; touch -d @1 a/4; ln -s a/1 link"#;

/// So slow that no stall of this machine can make it look fast.
pub fn slow_link(server: &Server, alias: &str) -> Link {
    let link = server.link(alias);
    link.set_megabits(10);
    link
}

async fn far(server: &Server) -> (Link, Fs) {
    (slow_link(server, "far"), host(server, "far").await.fs())
}

/// Also gives the bytes that crossed the link.
async fn counted(link: &Link, transfer: Transfer) -> (Transferred, u64) {
    let before = link.bytes_up() + link.bytes_down();
    let done = transfer.await.unwrap();
    (done, link.bytes_up() + link.bytes_down() - before)
}

fn prose(size: usize) -> Vec<u8> {
    (0..).flat_map(|n| format!("line {} of a log\n", n / 10).into_bytes()).take(size).collect()
}

fn overwrite(path: &Path, offset: u64) {
    let file = std::fs::File::options().write(true).open(path).unwrap();
    file.write_all_at(&noise(5000), offset).unwrap();
}

#[track_caller]
fn assert_same(server: &Server) {
    let left = sh(server.home(), "rsync -nrlptci --delete tree/ copy/");
    assert_eq!(left, "");
}

/// A host whose `program` is this script. It has no Python, unless that is the program.
fn with_stand_in(program: &str, script: &str) -> Builder {
    let setup = format!(
        "mkdir /run/odd; printf '#!/bin/sh\\n%s\\n' '{script}' >/run/odd/{program}; chmod +x /run/odd/*
        mkdir /run/usual; ln -s /usr/bin/* /run/usual; rm -f /run/usual/python*"
    );
    Server::builder().needs(["rsync"]).option("SetEnv PATH=/run/odd:/run/usual").setup(setup)
}

on_both_backends!(only_the_changed_blocks_cross_the_link);
async fn only_the_changed_blocks_cross_the_link(kind: Builder) {
    let server = start!(kind.needs(["rsync"]));
    let ((link, fs), (tree, copy)) = (far(&server).await, ends(&server));
    put(tree.join("f"), 0o640, noise(SIZE));
    [0, 1_000_000, SIZE as u64 - 10].iter().for_each(|at| overwrite(&tree.join("f"), *at));
    for (old_size, transfer) in [SIZE, SIZE, 2 * SIZE].iter().zip(each_way(&fs, &tree, &copy)) {
        put(copy.join("f"), 0o640, [noise(SIZE), vec![1; old_size - SIZE]].concat());
        let (done, crossed) = counted(&link, transfer).await;
        assert_same(&server);
        assert_eq!(done.bytes, SIZE as u64 + 4990);
        assert!(crossed < SIZE as u64 / 2, "{crossed}");
        assert!((15_000..=crossed).contains(&done.sent), "{} of {crossed}", done.sent);
    }
}

#[tokio::test]
async fn a_replaced_file_gets_the_holes_of_its_source() {
    let server = Server::start();
    let ((_link, fs), (tree, copy)) = (far(&server).await, ends(&server));
    put(tree.join("f"), 0o644, noise(SIZE));
    sh(&tree, "fallocate -p -o 1M -l 1M f; truncate -s 8M f; cp --sparse=never f ../old");
    overwrite(&tree.join("f"), 0);
    for transfer in each_way(&fs, &tree, &copy) {
        sh(server.home(), "mkdir -p copy; cp --sparse=never old copy/f; touch -d @1 copy/f");
        assert!(transfer.await.unwrap().sent < SIZE as u64 / 2);
        sh(server.home(), "cmp tree/f copy/f");
        assert!(copy.join("f").metadata().unwrap().blocks() * 512 < 3_500_000);
    }
}

on_both_backends!(text_crosses_the_link_compressed);
async fn text_crosses_the_link_compressed(kind: Builder) {
    let server = start!(kind.needs(["rsync"]));
    let ((link, fs), (tree, copy)) = (far(&server).await, ends(&server));
    put(tree.join("large"), 0o644, prose(SIZE + 1));
    sh(&tree, MANY_FILES);
    for transfer in each_way(&fs, &tree, &copy).into_iter().take(2) {
        sh(server.home(), "rm -rf copy");
        let (done, crossed) = counted(&link, transfer).await;
        assert_same(&server);
        assert_eq!(done.files, 208);
        assert!(crossed < 1_300_000, "{crossed}");
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_read_leaves_the_others_compressed() {
    let server = start!(Server::builder().account());
    let ((_link, fs), (tree, copy)) = (far(&server).await, ends(&server));
    put(tree.join("top"), 0o644, "");
    // The files are root's, and two of them private.
    sh(&tree, &format!("umask 022; chmod 755 .; {MANY_FILES}"));
    let done = fs.download("tree", copy).await.unwrap();
    assert_eq!(done.skipped.len(), 2);
    assert!(done.sent < 400_000, "{}", done.sent);
}

#[tokio::test]
async fn compression_no_is_obeyed() {
    let server = Server::start();
    let (link, (tree, copy)) = (slow_link(&server, "far"), ends(&server));
    let client = builder(&server).option("Compression=no").build().unwrap();
    let fs = client.host("far").await.unwrap().fs();
    put(tree.join("large"), 0o644, prose(600_000));
    put(tree.join("small"), 0o644, prose(300_000));
    let (done, crossed) = counted(&link, fs.upload(tree, copy.to_str().unwrap())).await;
    assert_eq!(done.sent, 900_000);
    assert!(crossed > 900_000, "{crossed}");
}

#[tokio::test]
async fn a_program_that_fails_or_lies_costs_only_time() {
    for (program, script) in [
        ("tar", "cat >/dev/null"),
        ("tar", r#"/bin/tar "$@" -m; exit 0"#),
        ("gzip", "exit 1"),
        ("python3", "exit 1"),
        ("python3", "echo ++"),
        ("dd", r#"exec /bin/dd $(echo "$@" | sed s/conv=notrunc[,a-z]*//)"#),
        ("dd", r#"case "$*" in *seek=*) exit 0 ;; esac; exec /bin/dd "$@""#),
    ] {
        let server = start!(with_stand_in(program, script));
        let ((link, fs), (tree, copy)) = (far(&server).await, ends(&server));
        link.set_megabits(50);
        put(tree.join("large"), 0o644, prose(1 << 20));
        sh(&tree, MANY_FILES);
        for transfer in each_way(&fs, &tree, &copy).into_iter().take(2) {
            sh(server.home(), "rm -rf copy; mkdir copy; cp tree/large copy; echo >>copy/large");
            transfer.await.unwrap();
            assert_same(&server);
        }
    }
}

#[tokio::test]
async fn a_shell_that_sees_other_files_is_not_believed() {
    needs!("unshare");
    let program = sshops_testkit::tool("sftp-server").unwrap();
    let serve = format!("mount --bind seen tree && exec {}", program.display());
    let option = "Subsystem sftp exec unshare -m sh /run/serve";
    let setup = format!("echo '{serve}' >/run/serve");
    let server = start!(Server::builder().needs(["rsync"]).option(option).setup(setup));
    let ((link, fs), (tree, copy)) = (far(&server).await, ends(&server));
    link.set_megabits(50);
    put(tree.join("large"), 0o644, prose(1 << 20));
    put(tree.join("small"), 0o644, prose(300_000));
    sh(
        server.home(),
        "cp -r tree seen; sed -i s/log/LOG/ seen/*; touch -d @9 tree/* seen/*
        mkdir copy; cp tree/large copy",
    );
    fs.download("tree", &copy).await.unwrap();
    sh(server.home(), "diff -r seen copy");
}

#[tokio::test]
async fn streamed_files_inherit_what_their_own_directory_passes_on() {
    let server = start!(Server::builder().needs(["setfacl", "rsync"]));
    let ((_link, fs), (tree, copy)) = (far(&server).await, ends(&server));
    put(tree.join("top"), 0o644, "");
    sh(&tree, MANY_FILES);
    let passing_on = "mkdir -p copy/a copy/-d; chgrp adm copy/a; chmod g+s copy/a
        setfacl -d -m u:nobody:rw copy/a; setfacl -d -m o::- copy/-d";
    let picture = "cd copy; find . -type f -print0 | sort -z | xargs -0 getfacl";
    sh(server.home(), passing_on);
    snow(&server).await.fs().upload(&tree, "copy").verify().await.unwrap();
    let file_by_file = sh(server.home(), picture);
    std::fs::remove_dir_all(&copy).unwrap();
    sh(server.home(), passing_on);
    fs.upload(&tree, "copy").await.unwrap();
    assert_eq!(sh(server.home(), picture), file_by_file);
}

#[tokio::test]
async fn a_cancel_removes_what_was_unpacked() {
    let unpack_and_wait = r#"/bin/tar "$@"; : >~/unpacked; until [ -e ~/go ]; do sleep 0.05; done"#;
    let server = start!(with_stand_in("tar", unpack_and_wait));
    let ((_link, fs), (tree, _)) = (far(&server).await, ends(&server));
    put(tree.join("top"), 0o644, "");
    sh(&tree, MANY_FILES);
    let hidden = || sh(server.home(), "find copy -name '.sshops-*' 2>/dev/null || true");
    tokio::select! {
        done = fs.upload(&tree, "copy").into_future() => panic!("{done:?}"),
        () = eventually("an archive", || server.home().join("unpacked").exists()) => {}
    }
    assert_ne!(hidden(), "");
    put(server.home().join("go"), 0o644, "");
    eventually("the hidden files to go", || hidden().is_empty()).await;
}

#[tokio::test]
async fn a_host_without_python_gets_changed_blocks_and_a_compressed_stream() {
    let server = start!(with_stand_in("nothing", ":"));
    let ((link, fs), (tree, copy)) = (far(&server).await, ends(&server));
    put(tree.join("large"), 0o644, [noise(SIZE), noise(100)].concat());
    sh(&tree, MANY_FILES);
    for transfer in each_way(&fs, &tree, &copy).into_iter().take(2) {
        sh(server.home(), "rm -rf copy; mkdir copy; cp tree/large copy; touch -d @1 copy/large");
        overwrite(&copy.join("large"), 1_000_000);
        let (_, crossed) = counted(&link, transfer).await;
        assert_same(&server);
        assert!(crossed < 1_300_000, "{crossed}");
    }
}

#[tokio::test]
async fn a_file_of_several_sections_is_rebuilt_from_its_old_copy() {
    let server = start!(Server::builder().needs(["rsync"]));
    let ((_link, fs), (tree, copy)) = (far(&server).await, ends(&server));
    put(tree.join("f"), 0o644, noise(1_000_003).repeat(70));
    sh(server.home(), "cp tree/f old; truncate -s -70000 old");
    [0, (32 << 20) - 10, 69_000_000].iter().for_each(|at| overwrite(&tree.join("f"), *at));
    let (from, to) = (tree.join("f"), copy.join("f"));
    for transfer in each_way(&fs, &from, &to).into_iter().take(2) {
        sh(server.home(), "mkdir -p copy; cp old copy/f");
        let sent = transfer.await.unwrap().sent;
        sh(server.home(), "cmp tree/f copy/f");
        assert!(sent < 2 << 20, "{sent}");
    }
}

#[tokio::test]
async fn a_late_stream_replaces_no_file_that_has_been_made_since() {
    let wait_and_run = r#"head -c $4 >~/late.$$; : >~/waits; until [ -e ~/go ]; do sleep 0.05; done
        /usr/bin/python3 "$@" <~/late.$$ >/dev/null; : >~/ran"#;
    let server = start!(with_stand_in("python3", wait_and_run).needs(["python3"]));
    let ((_link, fs), (tree, copy)) = (far(&server).await, ends(&server));
    put(tree.join("f"), 0o644, prose(300_000));
    tokio::select! {
        done = fs.upload(&tree, "copy").into_future() => panic!("{done:?}"),
        () = eventually("an archive", || server.home().join("waits").exists()) => {}
    }
    put(copy.join("f"), 0o644, "newer");
    put(server.home().join("go"), 0o644, "");
    eventually("the stream to end", || server.home().join("ran").exists()).await;
    assert_eq!(sh(&copy, "ls -A; cat f"), "f\nnewer");
}

#[tokio::test]
async fn one_file_that_differs_among_many_of_equal_size_and_time_is_copied() {
    let server = start!(Server::builder().needs(["rsync"]));
    let (fs, (tree, copy)) = (snow(&server).await.fs(), ends(&server));
    (0..300).for_each(|n| put(tree.join(format!("d{}/{n}", n % 3)), 0o644, "old"));
    sh(server.home(), "touch -d @1500000000.5 tree/*/*; cp -a tree copy");
    for transfer in each_way(&fs, &tree, &copy) {
        assert_eq!(transfer.await.unwrap().files, 0);
    }
    for transfer in each_way(&fs, &tree, &copy) {
        sh(server.home(), "printf odd >copy/d1/100; touch -d @1500000000.5 copy/d1/100");
        assert_eq!(transfer.await.unwrap().updated, ["d1/100"]);
        assert_same(&server);
    }
}

#[tokio::test]
async fn only_the_end_of_a_log_that_has_grown_since_its_listing_is_fetched() {
    let server = Server::start();
    let ((_link, fs), (tree, copy)) = (far(&server).await, ends(&server));
    let (log, grown) = (tree.join("log"), std::sync::Once::new());
    put(&log, 0o644, noise(SIZE));
    put(copy.join("log"), 0o644, &noise(SIZE)[..SIZE - 2000]);
    // Ahead of the clock, it stays recent on a slow machine too.
    sh(&tree, "touch -d '1 hour' log");
    let grow = move |_| grown.call_once(|| overwrite(&log, SIZE as u64));
    let done = fs.download("tree", &copy).on_progress(grow).await.unwrap();
    sh(server.home(), "cmp tree/log copy/log");
    assert!(done.sent < SIZE as u64 / 2, "{}", done.sent);
}

#[tokio::test]
async fn a_getfattr_that_fails_hides_no_acl() {
    let server = start!(with_stand_in("getfattr", "exit 1").needs(["setfacl"]));
    let (tree, copy) = ends(&server);
    put(tree.join("f"), 0o600, "private");
    sh(&tree, "setfacl -m u:nobody:rw f");
    snow(&server).await.fs().download("tree", &copy).await.unwrap();
    assert_eq!(copy.join("f").metadata().unwrap().mode() & 0o777, 0o600);
}
