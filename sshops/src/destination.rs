//! `[user@]name[:port]`, checked before anything is expanded or dialled.

use crate::error::{Result, bail, err};

const MAX_NAME: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Destination {
    pub user: Option<String>,
    pub name: String,
    pub port: Option<u16>,
}

impl Destination {
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(text, true)
    }

    /// As `ssh` reads it: a colon is a part of the name.
    pub fn without_port(text: &str) -> Result<Self> {
        Self::read(text, false)
    }

    fn read(text: &str, has_port: bool) -> Result<Self> {
        if text.len() > 2 * MAX_NAME + 10 {
            bail!(
                InvalidInput,
                "the host is {} bytes long; a name has at most {MAX_NAME}",
                text.len()
            );
        }
        let invalid = |why: &str| {
            err!(
                InvalidInput,
                "{text:?} is not a host: {why}. Give an alias from the SSH config, or \
                 [user@]name[:port]"
            )
        };
        let (user, rest) = match text.rsplit_once('@') {
            Some((user, rest)) => (Some(user), rest),
            None => (None, text),
        };
        let (name, port) = match rest.strip_prefix('[').map(|rest| rest.split_once(']')) {
            Some(Some((name, ""))) => (name, None),
            Some(Some((name, port))) if port.starts_with(':') => (name, Some(&port[1..])),
            Some(_) => return Err(invalid("write an IPv6 address as [::1]:2222")),
            None => match rest.split_once(':') {
                Some((name, port)) if has_port && !port.contains(':') => (name, Some(port)),
                _ => (rest, None),
            },
        };
        for (what, word) in [("name", Some(name)), ("user", user)] {
            if let Some(fault) = word.and_then(fault) {
                return Err(invalid(&format!("the {what} {fault}")));
            }
        }
        let port =
            port.map(|port| parse_port(port).ok_or_else(|| invalid("the port must be 1 to 65535")));
        Ok(Self { user: user.map(str::to_owned), name: name.to_owned(), port: port.transpose()? })
    }
}

pub(crate) fn parse_port(text: &str) -> Option<u16> {
    text.parse().ok().filter(|&port| port > 0)
}

/// Why `word` may not reach a `ProxyCommand`, a `Match exec` or a file name.
fn fault(word: &str) -> Option<String> {
    let unsafe_char =
        |c: &char| c.is_whitespace() || c.is_control() || "'\"`$\\;&|<>(){}[]*?!,".contains(*c);
    if word.is_empty() {
        Some("is empty".to_owned())
    } else if word.len() > MAX_NAME {
        Some(format!("is longer than {MAX_NAME} bytes"))
    } else if let Some(first) = word.chars().next().filter(|c| "-#~^/".contains(*c)) {
        Some(format!("starts with {first}"))
    } else if word.split('/').any(|part| matches!(part, "." | "..")) {
        Some("reads as a relative path".to_owned())
    } else {
        word.chars().find(unsafe_char).map(|c| format!("holds {c:?}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_form() {
        for (text, user, name, port) in [
            ("snow", None, "snow", None),
            ("a@b@snow:2222", Some("a@b"), "snow", Some(2222)),
            ("[::1]:2222", None, "::1", Some(2222)),
            ("me@fe80::1%eth0", Some("me"), "fe80::1%eth0", None),
        ] {
            let parsed = Destination::parse(text).unwrap();
            assert_eq!((parsed.user.as_deref(), &*parsed.name, parsed.port), (user, name, port));
        }
    }

    #[test]
    fn refuses_what_a_shell_or_an_option_parser_would_act_on() {
        let long = "a".repeat(256);
        for text in [
            "", "-oX", "a b", "a\n", "$(x)", "a;b", "@a", "-u@a", "a:0", "a:65536", "a:", "[::1",
            "../a", "a/../b", "/a", "~a", "#a", &long,
        ] {
            assert!(Destination::parse(text).is_err(), "{text:?}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_accepted_name_is_one_literal_shell_word(text in "[ -~é]{0,6}") {
            if let Ok(parsed) = Destination::parse(&text) {
                assert!(parsed.name.chars().all(|c| c.is_alphanumeric() || "%+-.:=_/#~^".contains(c)));
            }
        }
    }
}
