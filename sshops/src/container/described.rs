//! One container, as its engine describes it.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::exec::{Elevation, Engine};
use crate::remote_path::{is_within, join, normalise};

/// For `inspect --format`. It leaves out the variables, where the secrets are. `find.sh` reads the name.
pub(super) const FORMAT: &str = r#"{"name":{{json .Name}},"id":{{json .ID}},"state":{{json .State.Status}},"image":{{json .Config.Image}},"user":{{json .Config.User}},"labels":{{json .Config.Labels}},"mounts":{{json .Mounts}},"pid":{{json .State.Pid}},"tmpfs":{{json .HostConfig.Tmpfs}},"mode":{{json .HostConfig.NetworkMode}},"network":{{json .NetworkSettings}}}"#;
/// Every engine provides these.
pub(crate) const ENGINES_FILES: [&str; 3] = ["/etc/hosts", "/etc/hostname", "/etc/resolv.conf"];
const KERNELS_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];
const SERVICE: &str = "com.docker.compose.service";
/// A shorter start of an id is likelier to be a name with a mistake, such as `db`.
const SHORTEST_ID: usize = 4;

#[derive(Clone, Debug)]
pub(crate) struct Container {
    pub engine: Engine,
    /// The engine shows it only to root.
    pub needs_sudo: bool,
    pub id: String,
    pub name: String,
    /// What the engine is given: the name, which outlasts a recreation, unless the caller gave an id.
    pub handle: String,
    pub state: String,
    pub image: String,
    pub service: Option<String>,
    /// Who runs its commands, as a name or a number.
    pub user: String,
    pub mounts: Vec<Mount>,
    /// The mounts that have no place on the host, as far as the engine lists them.
    pub made_at_start: Vec<String>,
    /// Of its first process, on the host. 0 if it has none.
    pub pid: u32,
    shares_network: bool,
    network: Network,
}

/// A volume or a bind mount.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Mount {
    /// On the host.
    #[serde(default)]
    pub source: String,
    pub destination: String,
    #[serde(rename = "RW", default)]
    pub is_writable: bool,
}

#[derive(Deserialize)]
struct Inspected {
    name: String,
    id: String,
    state: String,
    image: String,
    user: String,
    labels: Option<BTreeMap<String, String>>,
    mounts: Option<Vec<Mount>>,
    #[serde(default)]
    pid: u32,
    tmpfs: Option<BTreeMap<String, String>>,
    mode: String,
    network: Option<Network>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Network {
    networks: Option<BTreeMap<String, Attachment>>,
    ports: Option<BTreeMap<String, Option<Vec<Published>>>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Attachment {
    #[serde(rename = "IPAddress", default)]
    address: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Published {
    host_ip: String,
    host_port: String,
}

impl Mount {
    /// The mount that holds the real `path`, and where that is on the host.
    pub fn holding<'a>(mounts: &'a [Self], path: &str) -> Option<(&'a Self, String)> {
        let holders = mounts.iter().filter(|mount| is_within(path, &mount.destination));
        let mount = holders.max_by_key(|mount| mount.destination.len())?;
        let below = path.get(mount.destination.len()..)?.trim_start_matches('/');
        // A tmpfs has no place on the host.
        mount.source.starts_with('/').then(|| (mount, normalise(&join(&mount.source, below))))
    }
}

impl Container {
    /// From a line in [`FORMAT`].
    pub fn parse(line: &[u8], engine: Engine, needs_sudo: bool) -> Option<Self> {
        let Inspected { name, id, state, image, user, labels, mounts, pid, tmpfs, mode, network } =
            serde_json::from_slice(line).ok()?;
        let name = name.trim_start_matches('/').to_owned();
        let user = match user.split(':').next().unwrap_or_default() {
            "" | "0" => "root",
            user => user,
        };
        let mut mounts = mounts.unwrap_or_default();
        mounts.iter_mut().for_each(|mount| mount.destination = normalise(&mount.destination));
        let in_memory = mounts.iter().filter(|it| !it.source.starts_with('/'));
        let named =
            in_memory.map(|it| &it.destination).chain(tmpfs.iter().flat_map(|it| it.keys()));
        let all = named.map(String::as_str).chain(ENGINES_FILES).chain(KERNELS_FOLDERS);
        let is_volume = |path: &str| {
            Mount::holding(&mounts, path).is_some_and(|(mount, _)| mount.destination == path)
        };
        let made_at_start = all.map(normalise).filter(|path| !is_volume(path)).collect();
        Some(Self {
            made_at_start,
            pid,
            engine,
            needs_sudo,
            id,
            handle: name.clone(),
            name,
            state,
            image,
            service: labels.and_then(|mut labels| labels.remove(SERVICE)),
            user: user.to_owned(),
            mounts,
            shares_network: mode == "host",
            network: network.unwrap_or_default(),
        })
    }

    pub fn is_running(&self) -> bool {
        self.state == "running"
    }

    /// Who runs its engine on the host.
    pub fn elevation(&self) -> Option<Elevation> {
        self.needs_sudo.then(Elevation::root)
    }

    /// The words that start a program on the host with the rights to its files.
    pub fn file_rights(&self) -> &'static str {
        match self.engine {
            Engine::Docker => "env",
            Engine::Podman => r#"$([ "$(id -u)" = 0 ] || echo podman unshare)"#,
        }
    }

    /// Where its host can connect to `port` of it.
    pub fn address_of(&self, port: u16) -> Option<(String, u16)> {
        let Network { networks, ports } = &self.network;
        let published = ports.as_ref().and_then(|ports| ports.get(&format!("{port}/tcp")));
        let published = published.into_iter().flatten().flatten().find_map(|it| {
            let is_any = matches!(&*it.host_ip, "" | "0.0.0.0" | "::");
            Some((
                if is_any { "localhost" } else { &it.host_ip }.to_owned(),
                it.host_port.parse().ok()?,
            ))
        });
        let own = networks.iter().flatten().map(|(_, it)| &it.address).find(|it| !it.is_empty());
        let shared = self.shares_network.then(|| ("localhost".to_owned(), port));
        shared.or(published).or(own.map(|address| (address.clone(), port)))
    }

    /// Those that `wanted` means: by their names, or else their services, or else their ids.
    pub(super) fn named(all: &[Self], wanted: &str) -> Vec<Self> {
        let those = |test: &dyn Fn(&Self) -> bool| {
            Some(Vec::from_iter(all.iter().filter(|it| test(it)).cloned()))
                .filter(|found| !found.is_empty())
        };
        let serves = |it: &Self| it.service.as_deref() == Some(wanted);
        let by_id = || {
            let found = those(&|it| wanted.len() >= SHORTEST_ID && it.id.starts_with(wanted))?;
            Some(found.into_iter().map(|it| Self { handle: it.id.clone(), ..it }).collect())
        };
        those(&|it| it.name == wanted).or_else(|| those(&serves)).or_else(by_id).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn container(name: &str, id: &str, rest: &str) -> Container {
        let line = format!(
            r#"{{"name":"/{name}","id":"{id}","state":"running","image":"box","user":"","mode":"bridge",{rest}}}"#
        );
        Container::parse(line.as_bytes(), Engine::Docker, false).unwrap()
    }

    #[test]
    fn a_service_wins_over_an_id_that_starts_like_it() {
        let all = [
            container("other", "cafe12", r#""labels":null"#),
            container("shop-cafe-1", "0123", r#""labels":{"com.docker.compose.service":"cafe"}"#),
        ];
        assert_eq!(Container::named(&all, "cafe")[0].name, "shop-cafe-1");
    }

    #[test]
    fn a_short_name_is_never_taken_for_an_id() {
        assert!(Container::named(&[container("web", "db12", r#""labels":{}"#)], "db").is_empty());
    }

    #[test]
    fn the_deepest_mount_holds_a_path() {
        let mounts = r#""mounts":[{"Source":"/srv/a","Destination":"/data/"},{"Source":"","Destination":"/data/tmp"},{"Source":"/srv/b.conf","Destination":"/data/b"}]"#;
        let mounts = container("a", "1", mounts).mounts;
        for (path, expected) in [
            ("/data/x/y", Some("/srv/a/x/y")),
            ("/data", Some("/srv/a")),
            ("/data/b", Some("/srv/b.conf")),
            ("/data/tmp/x", None),
            ("/database", None),
        ] {
            assert_eq!(Mount::holding(&mounts, path).map(|it| it.1).as_deref(), expected, "{path}");
        }
    }

    #[test]
    fn a_published_port_comes_before_the_containers_address() {
        let network = r#""network":{"Ports":{"80/tcp":[{"HostIp":"0.0.0.0","HostPort":"8080"}],"81/tcp":null},"Networks":{"n":{"IPAddress":"172.18.0.2"}}}"#;
        let web = container("web", "1", network);
        assert_eq!(web.address_of(80), Some(("localhost".into(), 8080)));
        assert_eq!(web.address_of(81), Some(("172.18.0.2".into(), 81)));
    }
}
