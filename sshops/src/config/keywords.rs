//! What we do with each keyword. `docs/ssh-config.md` is tested against these lists.

use std::collections::HashMap;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Handling {
    Honoured,
    Ignored,
    /// Decides where, as whom or on whose word we connect, in a way that we cannot follow.
    Refused,
}

const HONOURED: &str = "\
    AddressFamily BatchMode BindAddress CanonicalDomains CanonicalizeFallbackLocal \
     CanonicalizeHostname CanonicalizeMaxDots CertificateFile Ciphers Compression ConnectTimeout \
     ForwardAgent GlobalKnownHostsFile HashKnownHosts Host HostKeyAlgorithms HostKeyAlias \
     HostName IdentitiesOnly IdentityAgent IdentityFile Include KbdInteractiveAuthentication \
     KexAlgorithms MACs Match NoHostAuthenticationForLocalhost PasswordAuthentication Port \
     PreferredAuthentications ProxyCommand ProxyJump ProxyUseFdpass PubkeyAcceptedAlgorithms \
     PubkeyAuthentication SendEnv ServerAliveCountMax ServerAliveInterval SetEnv \
     StrictHostKeyChecking Tag User UserKnownHostsFile";

const IGNORED: &str = "\
    AddKeysToAgent CASignatureAlgorithms ChannelTimeout CheckHostIP ClearAllForwardings \
     ConnectionAttempts ControlMaster ControlPath ControlPersist DynamicForward \
     EnableEscapeCommandline EnableSSHKeysign EscapeChar ExitOnForwardFailure FingerprintHash \
     ForkAfterAuthentication ForwardX11 ForwardX11Timeout ForwardX11Trusted GSSAPIAuthentication \
     GSSAPIDelegateCredentials GatewayPorts HostbasedAcceptedAlgorithms HostbasedAuthentication \
     IPQoS IgnoreUnknown KbdInteractiveDevices LocalCommand LocalForward LogLevel LogVerbose \
     NumberOfPasswordPrompts ObscureKeystrokeTiming PermitLocalCommand PermitRemoteOpen \
     RekeyLimit RemoteCommand RemoteForward RequestTTY RequiredRSASize SecurityKeyProvider \
     SessionType StdinNull StreamLocalBindMask StreamLocalBindUnlink SyslogFacility TCPKeepAlive \
     Tunnel TunnelDevice UpdateHostKeys UseKeychain VerifyHostKeyDNS VersionAddendum \
     VisualHostKey WarnWeakCrypto XAuthLocation";

const REFUSED: &str = "\
    BindInterface CanonicalizePermittedCNAMEs KnownHostsCommand PKCS11Provider RefuseConnection \
                       RevokedHostKeys";

const FORMER_NAMES: [(&str, &str); 2] = [
    ("ChallengeResponseAuthentication", "KbdInteractiveAuthentication"),
    ("PubkeyAcceptedKeyTypes", "PubkeyAcceptedAlgorithms"),
];

static KEYWORDS: LazyLock<HashMap<String, (&str, Handling)>> = LazyLock::new(|| {
    let lists = [
        (HONOURED, Handling::Honoured),
        (IGNORED, Handling::Ignored),
        (REFUSED, Handling::Refused),
    ];
    let current = lists
        .into_iter()
        .flat_map(|(list, handling)| list.split(' ').map(move |name| (name, name, handling)));
    let former = FORMER_NAMES.map(|(former, name)| (former, name, Handling::Honoured));
    current
        .chain(former)
        .map(|(written, name, handling)| (written.to_ascii_lowercase(), (name, handling)))
        .collect()
});

/// The manual's spelling of `word`, and what we do with it.
pub(super) fn find(word: &str) -> Option<(&'static str, Handling)> {
    KEYWORDS.get(&word.to_ascii_lowercase()).copied()
}

/// An honoured keyword that `word` is one slip away from.
pub(super) fn near(word: &str) -> Option<&'static str> {
    let word = word.to_ascii_lowercase();
    let mut similar = HONOURED.split(' ').filter(|name| name.len().abs_diff(word.len()) <= 1);
    similar.find(|name| strsim::osa_distance(&name.to_ascii_lowercase(), &word) == 1)
}

pub(super) fn refused() -> impl Iterator<Item = &'static str> {
    REFUSED.split(' ')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_each_keyword_under_its_handling() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/ssh-config.md");
        let page = std::fs::read_to_string(path).unwrap();
        for (title, list) in [("Honoured", HONOURED), ("Ignored", IGNORED), ("Refused", REFUSED)] {
            let section =
                page.split("\n#").find(|s| s.starts_with(&format!("## {title}"))).unwrap();
            for keyword in list.split(' ') {
                assert!(
                    section.contains(&format!("`{keyword}`")),
                    "{keyword} is not under {title}"
                );
            }
        }
    }
}
