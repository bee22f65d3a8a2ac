//! Real sources of logins that only `ssh` can use: a Kerberos realm and a PKCS#11 token.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::{Port, Server, eventually, put, skip, tools};

const REALM: &str = "SSHOPS.TEST";
const SOFTHSM: &str = "/usr/lib/softhsm/libsofthsm2.so";

/// MIT's KDC on loopback, and a server that admits its account by Kerberos alone.
pub struct Realm {
    /// Known as `snow`, with `GSSAPIAuthentication` on.
    pub server: Server,
    kdc: Child,
    _port: Port,
}

impl Realm {
    /// Starts both, or [`skip`]s. The client has no ticket yet.
    pub fn start() -> Option<Self> {
        if let Err(reason) = ["krb5kdc", "kdb5_util", "kinit"]
            .into_iter()
            .try_for_each(|name| tools::find(name).map(drop))
        {
            skip(&reason);
            return None;
        }
        let options =
            "PubkeyAuthentication no\nGSSAPIAuthentication yes\nGSSAPIStrictAcceptorCheck no";
        let links = r#"ln -sf "$DIR/krb5.conf" "$DIR/krb5.keytab" /etc"#;
        let (server, port) =
            (Server::builder().account().option(options).setup(links).start()?, Port::reserve());
        let (dir, number) = (server.dir().display(), port.number);
        put(
            server.dir().join("krb5.conf"),
            0o644,
            format!(
                "[libdefaults]
 default_realm = {REALM}
 dns_lookup_kdc = false
 dns_lookup_realm = false
 dns_canonicalize_hostname = false
 qualify_shortname = \"\"
 rdns = false
 udp_preference_limit = 1
 default_ccache_name = FILE:{dir}/tickets
 default_rcache_name = none:
[realms]
 {REALM} = {{
  kdc = 127.0.0.1:{number}
  kdc_listen = \"\"
  kdc_tcp_listen = 127.0.0.1:{number}
  database_name = {dir}/principals
  key_stash_file = {dir}/stash
 }}
"
            ),
        );
        let run = |name: &str, args: &[&str]| {
            tools::run(with_realm(tools::command(name), &server).args(args))
        };
        run("kdb5_util", &["create", "-s", "-P", "throwaway"]);
        for (principal, keytab) in
            [("host/127.0.0.1", "krb5.keytab"), (server.user(), "user.keytab")]
        {
            run("kadmin.local", &["addprinc", "-randkey", principal]);
            run("kadmin.local", &["ktadd", "-k", &format!("{dir}/{keytab}"), principal]);
        }
        let mut kdc = with_realm(tools::command("krb5kdc"), &server);
        let kdc = kdc
            .arg("-n")
            .stdin(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("start krb5kdc");
        eventually("the KDC listens", || port.has_listener());
        server.add_host("snow", "GSSAPIAuthentication yes");
        Some(Self { server, kdc, _port: port })
    }

    /// Gets the client its ticket.
    pub fn kinit(&self) {
        let mut kinit = with_realm(tools::command("kinit"), &self.server);
        tools::run(
            kinit.arg("-kt").arg(self.server.dir().join("user.keytab")).arg(self.server.user()),
        );
    }

    /// As [`Server::command`], in this realm.
    pub fn command(&self, program: &str) -> Command {
        with_realm(self.server.command(program), &self.server)
    }
}

fn with_realm(mut command: Command, server: &Server) -> Command {
    let config = server.dir().join("krb5.conf");
    command.env("KRB5_CONFIG", &config).env("KRB5_KDC_PROFILE", &config).env_remove("KRB5CCNAME");
    command
}

impl Drop for Realm {
    fn drop(&mut self) {
        let _ = self.kdc.kill();
        let _ = self.kdc.wait();
    }
}

/// A SoftHSM token with the only key that a server accepts. The alias `card` uses it.
pub struct SmartCard(PathBuf);

impl SmartCard {
    /// The token's PIN.
    pub const PIN: &str = "2468";

    /// Makes the token, or [`skip`]s.
    pub fn issue(server: &Server) -> Option<Self> {
        if !Path::new(SOFTHSM).exists() || tools::tool("pkcs11-tool").is_none() {
            skip("SoftHSM or OpenSC is missing");
            return None;
        }
        let (config, tokens) = (server.dir().join("softhsm.conf"), server.dir().join("tokens"));
        std::fs::create_dir(&tokens).expect("create the token's directory");
        put(&config, 0o600, format!("directories.tokendir = {}\n", tokens.display()));
        let run = |name, args: &str| {
            tools::run(tools::command(name).env("SOFTHSM2_CONF", &config).args(args.split(' ')))
        };
        let pin = Self::PIN;
        run(
            "softhsm2-util",
            &format!("--init-token --free --label card --pin {pin} --so-pin 1357"),
        );
        run(
            "pkcs11-tool",
            &format!("--module {SOFTHSM} -l -p {pin} -k --key-type EC:prime256v1 --id 01"),
        );
        put(server.authorized_keys(), 0o644, run("ssh-keygen", &format!("-D {SOFTHSM}")));
        server.add_host("card", &format!("PKCS11Provider {SOFTHSM}"));
        Some(Self(config))
    }

    /// The variable by which a client finds the token.
    pub fn variable(&self) -> (&'static str, &Path) {
        ("SOFTHSM2_CONF", &self.0)
    }
}
