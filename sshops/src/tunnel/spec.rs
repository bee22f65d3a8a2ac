//! The forms in which `-L`, `-R` and `-D` name a tunnel's ends.

use std::str::FromStr;

use crate::transport::Endpoint;

/// `[BIND:]PORT`
#[derive(Clone, Debug, PartialEq)]
pub struct Listen {
    /// The address to listen on.
    pub bind: String,
    /// 0 picks a free one.
    pub port: u16,
}

/// `[BIND:]PORT:HOST:PORT` or `[BIND:]PORT:SOCKET`
#[derive(Clone, Debug, PartialEq)]
pub struct Forward(pub Listen, pub Endpoint);

/// What stands before the last field, and that field. An IPv6 address stands in brackets.
fn split_last(text: &str) -> Option<(&str, &str)> {
    match text.strip_suffix(']') {
        Some(text) => text.rsplit_once(":["),
        None => text.rsplit_once(':'),
    }
}

fn port(text: &str) -> Result<u16, String> {
    text.parse().map_err(|_| format!("{text:?} is not a port from 0 to 65535"))
}

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (bind, number) = split_last(text).unwrap_or(("127.0.0.1", text));
        let bind = if matches!(bind, "" | "*") { "0.0.0.0" } else { bind.trim_matches(['[', ']']) };
        Ok(Self { bind: bind.to_owned(), port: port(number)? })
    }
}

impl FromStr for Forward {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(at) = text.find(":/") {
            return Ok(Self(text[..at].parse()?, Endpoint::Unix(text[at + 1..].to_owned())));
        }
        let parts = split_last(text).and_then(|(rest, number)| Some((split_last(rest)?, number)));
        let ((listen, host), number) =
            parts.ok_or("write [BIND:]PORT:HOST:PORT, such as 8080:localhost:80")?;
        Ok(Self(listen.parse()?, (host, port(number)?).into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_forms_of_ssh() {
        let listen = |bind: &str, port| Listen { bind: bind.to_owned(), port };
        assert_eq!("80:db:5432".parse(), Ok(Forward(listen("127.0.0.1", 80), ("db", 5432).into())));
        assert_eq!(
            "[::1]:80:[fe80::1]:22".parse(),
            Ok(Forward(listen("::1", 80), ("fe80::1", 22).into()))
        );
        assert_eq!(
            "*:0:/run/a:b.sock".parse(),
            Ok(Forward(listen("0.0.0.0", 0), Endpoint::Unix("/run/a:b.sock".to_owned())))
        );
        for bad in ["80", "80:db", "70000:db:1", "80:db:x"] {
            assert!(bad.parse::<Forward>().is_err(), "{bad}");
        }
    }
}
