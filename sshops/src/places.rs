//! The directories that nobody means to empty or to give away.

use crate::remote_path::{is_within, normalise, split};
use crate::util::is_listed;

/// In `/var/lib`.
const DATABASES: &str = "mysql mariadb postgresql pgsql mongodb mongo redis valkey elasticsearch \
                         opensearch clickhouse influxdb etcd cassandra couchdb neo4j";
/// A directory with one of these in it holds a database.
pub(crate) const DATABASE_FILES: [&str; 6] =
    ["PG_VERSION", "ibdata1", "aria_log_control", "WiredTiger", "dump.rdb", "appendonlydir"];

/// That many of them, from the first, also mean that all beside them belongs to it.
pub(crate) const FILES_AT_DATABASE_ROOT: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    System,
    Home,
    Database,
    Volume,
    Keys,
    /// Such as `/etc/nginx`.
    Program,
}

impl Place {
    pub fn text(self) -> &'static str {
        match self {
            Self::System => "a system folder",
            Self::Home => "a home, or holds one",
            Self::Database => "a database's data",
            Self::Volume => "the data of container volumes",
            Self::Keys => "an account's SSH keys",
            Self::Program => "all that a program keeps there",
        }
    }
}

/// What the normalised `path` is on any host.
pub(crate) fn by_name(path: &str) -> Option<Place> {
    let in_var_lib = path.strip_prefix("/var/lib/").and_then(|rest| rest.split('/').next());
    let is_volume = ["/docker", "/containers/storage"].iter().any(|engine| {
        let below = path.split_once(&format!("{engine}/volumes")).map(|(_, below)| below);
        below.is_some_and(|it| {
            it.is_empty() || (it.starts_with('/') && it.matches('/').count() <= 2)
        })
    });
    if is_placed_as_home(path) || path == "/root" {
        Some(Place::Home)
    } else if is_system_directory(path) {
        Some(Place::System)
    } else if in_var_lib.is_some_and(|name| is_listed(name, DATABASES))
        && !is_leftover(path)
        && !path.contains("backup")
    {
        Some(Place::Database)
    } else {
        let holds_volumes =
            path.ends_with("/containers/storage") || path.ends_with("/.local/share/containers");
        (is_volume || holds_volumes).then_some(Place::Volume)
    }
}

/// What the normalised `path` is, if people deploy to it and change its owner, but do not mean to
/// lose all of it.
pub(crate) fn when_deleted(path: &str) -> Option<Place> {
    match split(path) {
        (_, ".ssh") => Some(Place::Keys),
        (_, name) if ".bak .old .orig backup".split(' ').any(|copy| name.contains(copy)) => None,
        ("/etc" | "/var/lib", _) | ("/var", "www") => Some(Place::Program),
        _ => None,
    }
}

/// Whether old files there are meant to go.
pub(crate) fn is_cleaned_up(path: &str) -> bool {
    is_listed(path, "/tmp /var/tmp /var/log /var/cache /var/backups")
}

/// Whether it lies among a database's data, and is none: a lock, a log or a dump.
pub(crate) fn is_leftover(path: &str) -> bool {
    LEFTOVER_ENDINGS.split(' ').any(|ending| path.ends_with(ending))
        || LOG_FOLDERS.iter().any(|logs| path.contains(logs))
}

pub(crate) const LEFTOVER_ENDINGS: &str = ".pid .sock .lock .signal .log .err .sql .gz";
pub(crate) const LOG_FOLDERS: [&str; 4] = ["/pg_log/", "/main/log/", "/data/log/", "/pgdata/log/"];
const DATA_ENDINGS: &str = "ibd frm myd myi mad mai wt rdb aof";
const DATA_STARTS: &str =
    "ib* ibdata ib_ #ib undo_ aria_log mysql-bin mariadb-bin binlog 0000 pg_ wiredtiger appendonly";
/// The extensions of what people keep beside a database's data.
const SIDE_ENDINGS: &str = "log out conf cnf cfg ini json yml yaml toml xml env opts pem crt key \
                            txt md csv sh py bak old orig tmp dump tar tgz zip xz zst bz2";

/// Whether a folder on this path has a database's name in its own, as `pg16` and `shop-redis` do.
fn is_named_for_database(folder: &str) -> bool {
    let names = || DATABASES.split_whitespace().chain(["postgres", "pgdata"]);
    let mut words = folder.split(|c: char| !c.is_alphabetic());
    words.any(|word| word == "pg" || names().any(|name| word.starts_with(name)))
}

/// Whether the `.rdb` or `.aof` file at `path` is one that Redis runs on. Nothing beside it tells.
pub(crate) fn is_live_redis_file(path: &str) -> bool {
    let path = path.to_lowercase();
    let (folder, name) = split(&path);
    let is_usual = name == "dump.rdb" || name.starts_with("appendonly");
    (is_usual || is_named_for_database(folder))
        && !name.starts_with("temp-")
        && !is_cleaned_up(folder)
        && !holds_no_live_data(&path)
}

/// Whether a file's name, or a pattern for it, has an extension that no database's data has.
pub(crate) fn ends_unlike_data(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, ending)| {
        ending.starts_with(char::is_alphabetic)
            && ending.chars().all(char::is_alphanumeric)
            && !DATA_ENDINGS.split(' ').any(|it| it.eq_ignore_ascii_case(ending))
    })
}

/// Whether files with this path or pattern may well be a database's, wherever that is.
pub(crate) fn looks_like_data(path: &str) -> bool {
    let path = path.to_lowercase();
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let folders =
        DATABASES.split_whitespace().chain("pgdata pg_wal pg_xlog pg_xact base global".split(' '));
    let is_named = folders.into_iter().any(|it| folder.split('/').any(|name| name == it))
        || DATA_STARTS.split(' ').any(|it| name.starts_with(it))
        || name.rsplit_once('.').is_some_and(|(_, ending)| is_listed(ending, DATA_ENDINGS));
    let is_aside = name.starts_with('.')
        || is_leftover(&path)
        || name.split('.').skip(1).any(|ending| is_listed(ending, SIDE_ENDINGS));
    ((is_named && !ends_unlike_data(name)) || (is_named_for_database(folder) && !is_aside))
        && !holds_no_live_data(&path)
}

/// Whether a database there is only a copy, or a test's.
pub(crate) fn holds_no_live_data(path: &str) -> bool {
    is_cleaned_up(path.trim_end_matches('/'))
        || path.contains("backup")
        || ["/etc", "/var/log", "/var/cache"].iter().any(|place| is_within(path, place))
}

/// As [`by_name`], on a host with this `/etc/passwd`.
pub(crate) fn among_accounts(path: &str, accounts: &str) -> Option<Place> {
    by_name(path).or(holds_a_home(path, accounts).then_some(Place::Home))
}

/// Directories that belong to no one program, by their parent.
const SYSTEM: [(&str, &str); 9] = [
    (
        "/",
        "bin boot dev etc home lib lib32 lib64 libx32 media mnt nix opt proc root run sbin snap srv \
         sys tmp usr var private Applications Library System Users Volumes Windows ProgramData",
    ),
    ("/boot", "efi grub grub2 loader"),
    ("/etc", "alternatives default init.d pam.d security ssh ssl systemd"),
    ("/etc/systemd", "system"),
    ("/usr", "bin home include lib lib32 lib64 libexec local sbin share src"),
    ("/usr/lib", "modules systemd"),
    ("/usr/local", "bin etc include lib sbin share"),
    ("/var", "backups cache db home lib local log mail opt run spool tmp"),
    ("/var/lib", "containers docker dpkg rpm systemd"),
];
const HOLD_HOMES: [&str; 5] = ["/home", "/Users", "/var/home", "/usr/home", "/export/home"];

/// `path` is normalised. macOS keeps some of these below `/private`, and Windows on a drive.
fn in_usual_form(path: &str) -> &str {
    let path =
        path.split_once(":/").filter(|(drive, _)| drive.len() == 1).map_or(path, |_| &path[2..]);
    path.strip_prefix("/private").filter(|rest| rest.starts_with('/')).unwrap_or(path)
}

pub(crate) fn is_system_directory(path: &str) -> bool {
    let (parent, name) = split(in_usual_form(path));
    let has_it = |(at, names): &(&str, &str)| *at == parent && is_listed(name, names);
    let holds_libraries = matches!(parent, "/lib" | "/usr/lib") && name.contains("-linux-");
    name.is_empty() || holds_libraries || SYSTEM.iter().any(has_it)
}

pub(crate) struct Account {
    pub uid: Option<u32>,
    pub home: String,
    /// A service's home, such as `/var/www`, is a usual place to deploy to.
    pub can_log_in: bool,
}

pub(crate) fn parse_accounts(accounts: &str) -> impl Iterator<Item = Account> {
    const NO_SHELLS: [&str; 6] = ["nologin", "false", "true", "sync", "shutdown", "halt"];
    accounts.lines().filter_map(|line| match Vec::from_iter(line.split(':'))[..] {
        [_, _, uid, _, _, home, shell] if home.starts_with('/') => Some(Account {
            uid: uid.parse().ok(),
            home: normalise(home),
            can_log_in: !NO_SHELLS.contains(&split(shell).1),
        }),
        _ => None,
    })
}

pub(crate) fn is_placed_as_home(path: &str) -> bool {
    HOLD_HOMES.contains(&split(in_usual_form(path)).0)
}

/// Whether `path` is or holds the home of someone who can log in.
pub(crate) fn holds_a_home(path: &str, accounts: &str) -> bool {
    is_placed_as_home(path)
        || parse_accounts(accounts).any(|it| it.can_log_in && is_within(&it.home, path))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ACCOUNTS: &str = "www-data:x:33:33::/var/www:/usr/sbin/nologin\n\
                            git:x:999:999::/data/users/git:/usr/bin/git-shell\n";

    #[test]
    fn the_systems_directories_are_known_in_each_form() {
        for path in [
            "/",
            "/etc",
            "/usr/local/bin",
            "/usr/lib/x86_64-linux-gnu",
            "/private/etc",
            "C:/",
            "C:/Windows",
        ] {
            assert!(is_system_directory(path), "{path}");
        }
    }

    #[test]
    fn places_to_deploy_to_are_not_protected() {
        for path in ["/etc/nginx", "/var/www", "/srv/app", "/app", "/home/bob/site", "/private-x"] {
            assert!(!is_system_directory(path), "{path}");
            assert!(!holds_a_home(path, ACCOUNTS), "{path}");
        }
    }

    #[test]
    fn a_home_is_known_by_its_place_or_its_account() {
        for path in ["/home/anyone", "C:/Users/bob", "/data/users/git", "/data"] {
            assert!(holds_a_home(path, ACCOUNTS), "{path}");
        }
    }

    #[test]
    fn a_redis_file_is_told_from_its_copies() {
        for (path, is_live) in [
            ("/data/dump.rdb", true),
            ("/data/appendonlydir/appendonly.aof.1.incr.aof", true),
            ("/srv/shop-Redis/6380.rdb", true),
            ("/srv/redis/temp-12.rdb", false),
            ("/home/bob/monday.rdb", false),
            ("/backup/dump.rdb", false),
            ("/tmp/dump.rdb", false),
        ] {
            assert_eq!(is_live_redis_file(path), is_live, "{path}");
        }
    }

    #[test]
    fn data_is_known_by_its_path() {
        for (path, place) in [
            ("/var/lib/mysql", Some(Place::Database)),
            ("/var/lib/postgresql/16/main/pg_wal", Some(Place::Database)),
            ("/var/lib/postgresql/16/main/postmaster.pid", None),
            ("/var/lib/docker/volumes/shop_db/_data", Some(Place::Volume)),
            ("/home/bob/.local/share/containers/storage/volumes", Some(Place::Volume)),
            ("/var/lib/docker/volumes/shop_web/_data/cache", None),
            ("/var/lib/apt/lists", None),
            ("/var/lib/pgsql/backups/old", None),
            ("/var/lib/mysql/slow.log", None),
        ] {
            assert_eq!(by_name(path), place, "{path}");
        }
    }
}
