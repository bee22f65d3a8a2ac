//! What the name of a setting says about its value.

use super::pattern::is_among;

pub(super) const CUES: &str = "pass|pwd|_pw|-pw|.pw|bpw|dpw|npw|tpw|pw=|pw:|secret|token|key|auth|\
    cred|salt|psk|pepper|cookie|webhook";

/// How sure the name alone makes a secret.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Telling {
    /// Only a value that looks random is one, as under `key`.
    IfRandom,
    /// Any value that is not a plain word is one, as under `STRIPE_KEY`.
    IfDistinctive,
    /// Any value is one, except a short one such as a count.
    Token,
    /// Any value is one.
    Password,
}

/// They may follow the telling word, and change nothing.
const QUALIFIERS: &str = "base base64 b64 confirm confirmation current data default dev digest \
    encrypted hash hex live local new old plain plaintext previous prod production readonly ro rw \
    sha2 sha256 stage staging str string test text value";
/// With one of these anywhere, the name is of a switch, or of something that all may see.
const HARMLESS: &str = "ask askpass bypass compass continuation disabled existing multipass next no \
    nopasswd oldpwd page pub pubkey public publickey publishable skip";
/// With one of these last, the value is about the secret.
const ABOUT: &str = "algo algorithm arn cmd command dir endpoint env file fingerprint header id \
    label method name path policy prefix provider ref regex type uid uri url user username uuid var";
/// In a map under a secret's name, an entry with one of these is about the secret.
const DESCRIBING: &str = "annotations client class comment config created description driver \
    duration enabled encoding engine environment error example expires expiry external format from \
    generate hasher help hint host in issuer items key keys kind labels length lifetime max message \
    messages metadata min mode mount namespace needs optional options owner pattern placeholder port \
    properties required rotation rules scheme scope scopes secret sensitive source status store \
    target template timeout title ttl updated validation version";
const NOT_A_PASSWORD: &str = "fastcgi first grpc high low memcached multi proxy render scgi \
    second single uwsgi";
const SECRET_KEYS: &str = "access account admin api app application auth client consumer crypt \
    crypto deploy encrypt encryption hmac integration jwt licence license master priv private secret security \
    service session shared preshared subscription";
const PUBLIC_KEYS: &str = "apt cache foreign gpg host idempotency object partition pgp primary \
    routing site sort ssh";

/// Splits at signs and before capitals.
fn words(name: &[u8]) -> Vec<&[u8]> {
    let is_one_word = |a: &u8, b: &u8| !(a.is_ascii_lowercase() && b.is_ascii_uppercase());
    let parts = name.split(|byte| !byte.is_ascii_alphanumeric());
    parts.flat_map(|part| part.chunk_by(is_one_word)).collect()
}

fn ends_with(word: &[u8], endings: &str) -> bool {
    let digits = word.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let word = &word[..word.len() - digits];
    endings.split(' ').any(|ending| {
        let start = word.len().checked_sub(ending.len());
        start.is_some_and(|start| word[start..].eq_ignore_ascii_case(ending.as_bytes()))
    })
}

pub(super) fn is_upper_case(name: &[u8]) -> bool {
    !name.iter().any(u8::is_ascii_lowercase)
}

pub(super) fn describes(entry: &[u8]) -> bool {
    let lists = [ABOUT, DESCRIBING, HARMLESS];
    words(entry).iter().any(|word| lists.iter().any(|list| is_among(word, list)))
}

/// How sure the name makes the entries of a map below it, if it does.
pub(super) fn telling_of_map(name: &[u8], telling: Telling) -> Option<Telling> {
    match ends_with(name, "passwords") {
        true => Some(Telling::Password),
        false => (telling >= Telling::Token).then_some(telling),
    }
}

pub(super) fn telling(name: &[u8]) -> Option<Telling> {
    let mut words = words(name);
    if words.iter().any(|word| is_among(word, HARMLESS)) {
        return None;
    }
    let says_nothing =
        |word: &mut &[u8]| word.iter().all(u8::is_ascii_digit) || is_among(word, QUALIFIERS);
    while words.pop_if(says_nothing).is_some() {}
    let (last, earlier) = words.split_last()?;
    let follows = |list| earlier.last().is_some_and(|word| is_among(word, list));
    let weak = match is_upper_case(name) || !earlier.is_empty() {
        true => Telling::IfDistinctive,
        false => Telling::IfRandom,
    };
    let is_loaded = is_among(last, "credential") && follows("load import condition assert");
    if is_among(last, "pass") && follows(NOT_A_PASSWORD) || is_among(last, ABOUT) || is_loaded {
        None
    } else if ends_with(
        last,
        "password passwd passphrase passcode secret pass pwd pw psk masterauth",
    ) || is_among(last, "auth") && follows("redis rediscli")
    {
        Some(Telling::Password)
    } else if follows("or") && earlier.iter().any(|word| ends_with(word, "password")) {
        Some(Telling::Token)
    } else if ends_with(last, "token") {
        Some(if weak == Telling::IfRandom { Telling::IfDistinctive } else { Telling::Token })
    } else if ends_with(last, "key keys") {
        let kind = &last[..last.len().saturating_sub(3)];
        match follows(SECRET_KEYS) || !kind.is_empty() && ends_with(kind, SECRET_KEYS) {
            true => Some(Telling::Token),
            false if follows(PUBLIC_KEYS) || is_among(kind, PUBLIC_KEYS) => None,
            false if is_upper_case(name) && !earlier.is_empty() => Some(Telling::IfDistinctive),
            false => Some(Telling::IfRandom),
        }
    } else if ends_with(last, "credential credentials creds salt pepper") {
        Some(weak)
    } else if ends_with(last, "auth cookie webhook passwords secrets tokens") {
        Some(if is_upper_case(name) { weak } else { Telling::IfRandom })
    } else {
        let is_telling = |word: &&[u8]| ends_with(word, "password passwd secret token");
        earlier.iter().any(is_telling).then_some(Telling::IfRandom)
    }
}
