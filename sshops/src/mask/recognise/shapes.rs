//! Secrets that a regular expression finds within one line.

use std::borrow::Cow;

use super::found::Found;
use super::pattern::{Pattern, gutter, pattern};
use super::{lines, value};

pub(super) struct Shape {
    /// One of these stands in each line that the pattern can match.
    pub cues: &'static str,
    /// The group that takes part in a match is the secret.
    pub pattern: Pattern,
    /// It is of a command, whose words may stand in a list or on several lines.
    pub is_command: bool,
}

/// A word of a command line, with or without quotes. A cut may have taken the closing one.
macro_rules! argument {
    () => {
        r#"(?:'([^']+)(?:'|$)|"([^"]+)(?:"|$)|([^\s'"\x00-][^\s'"\x00]*[^\s'"\x00;)]))"#
    };
}

/// A program, and any of its arguments up to the flag that takes a password.
macro_rules! flag {
    ($cues:literal, $program:literal, $flag:literal) => {
        command!($cues, r"\b(?:", $program, r")(?:[ \t][^|;&]*?)??[ \t]", $flag, argument!())
    };
}

macro_rules! command {
    ($cues:literal, $($part:expr),+ $(,)?) => {
        Shape { cues: $cues, pattern: Pattern::new(concat!($($part),+)), is_command: true }
    };
}

macro_rules! shape {
    ($cues:literal, $($part:expr),+ $(,)?) => {
        Shape { cues: $cues, pattern: Pattern::new(concat!($($part),+)), is_command: false }
    };
}

pub(super) const COUNT: usize = 30;

pub(super) static ALL: [Shape; COUNT] = [
    // In a URL. What follows a colon with only digits up to a slash is a port.
    shape!(
        r"://|:\/\/",
        r#":(?://|\\/\\/)[^\s:/"'<>\[\\]*:((?:\d*[^\s\d/"'<>?][^\s"'<>@]*|\d+)(?:@[^\s/"'<>@,]*|@[^\s.:"'<>@,]*)*)@[\w\[$%{/]"#,
        r"|://([A-Za-z0-9]{20,})@\w",
    ),
    // `ps` and pagers cut a line, and only a port could stand there without an `@` behind it.
    shape!(
        "://",
        r"\b(?:postgres(?:ql)?|mysql|mariadb|mssql|rediss?|amqps?|mongodb|https?|ftp|smtps?|ldaps?)(?:\+\w+)?://",
        r#"[\w.%-]*:((?:\d*[A-OQ-Za-oq-z]|\d*[Pp][^Oo\s@]|[Pp][Oo][^Rr\s@])[^\s@/"'<>\x80-\xff]*)(?:\xe2\x80\xa6|>)?(?:\s|$)"#,
    ),
    shape!(
        "stats auth|community|insecure-pass|add_user",
        r"^[^#]*(?:\bstats auth [^\s:]+:(\S+)|\br[ow]community6? +(\S{8,})",
        r"|(?:insecure-password|rabbitmqctl add_user \S+) +",
        argument!(),
        ")",
    ),
    shape!("@tcp(|@unix(", r#"(?:.*[\s"'=(])?[\w.-]+:([^\s"']+)@(?:tcp|unix)\("#),
    shape!(
        "hooks.slack.com|/api/webhooks/",
        r"(?:hooks\.slack\.com/services|/api/webhooks/\d+)/([\w/-]{20,})",
    ),
    shape!(
        "sig=|signature=",
        r"(?i)[?&;](?:sig|x-amz-signature|x-goog-signature)=([\w%+/=-]{20,})"
    ),
    // In a header.
    shape!(
        "authorization|bearer ",
        r#"(?i)authorization["']?[\s:=,>]+["']?(?:basic|bearer|token|apikey|bot) +([\w.~+/=:$!@%-]{4,})"#,
        r#"|authorization["']?\s*[:=]\s*["']?([\w.~+/=-]{20,})|bearer ([\w.~+/=-]{16,})"#,
    ),
    shape!("cookie:", r#"(?i)\bset-cookie: [\w.-]+=([^\s;"']{8,})|\bcookie: [\w.-]+=([^"']{8,})"#),
    // Hashes of passwords.
    shape!(
        "$1$|$2a$|$2b$|$2y$|$5$|$6$|$7$|$y$|$gy$|$apr1$|$argon2|$P$|$pbkdf2|$scrypt$",
        r"(\$\$?(?:[1567Py]|2[aby]|gy|apr1|argon2\w+|pbkdf2[\w-]*|scrypt)\$[\w./$=,+]{20,})",
    ),
    shape!(
        "sha}|sha256}|sha512}|md5}|scram-sha-256$|pbkdf2_sha|grub.pbkdf2",
        r"(\{S?(?:SHA|SHA256|SHA512|MD5)\}[\w+/=]{20,}|SCRAM-SHA-256\$\d[\w:$+/=]{20,}",
        r"|pbkdf2_sha\d+\$[\w$+/=]{20,}|grub\.pbkdf2\.[\w.]{40,})",
    ),
    shape!("md5", r"\b(md5[0-9a-f]{32})\b"),
    shape!("_password| '*|localhost", r"(\*[0-9A-F]{40})\b"),
    // Tokens whose issuers have given them a form.
    shape!(
        "ghp_|gho_|ghu_|ghs_|ghr_|github_pat_|glpat-|glrt-|glsa_|xox|xapp-|k_live_|k_test_|whsec_|\
         sk-|npm_|pypi-|hf_|dop_v1_|dckr_pat_|shpat_|tskey-|gocspx-|ya29.|hvs.|swmtkn-|age-secret-",
        r"\b(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,}|gl(?:pat|rt)-[\w.-]{20,}|glsa_\w{30,}",
        r"|(?:xox[abeprs]|xapp)-\d[\w-]{10,}|[sr]k_(?:live|test)_\w{8,}|whsec_[\w+/=]{20,}",
        r"|sk-(?:(?:proj|ant|svcacct|or)-[\w-]{30,}|[A-Za-z0-9]{30,})|(?:npm|hf)_[A-Za-z0-9]{30,}",
        r"|pypi-AgE[\w-]{30,}|(?:dop_v1|dckr_pat|shpat)_[\w-]{24,}|tskey-[\w-]{20,}|GOCSPX-[\w-]{20,}",
        r"|(?:ya29|hvs)\.[\w.-]{24,}|SWMTKN-1-[\w-]{40,}|AGE-SECRET-KEY-1\w{50,})",
    ),
    shape!(
        "akia|aiza|sg.|:aa|::server:|::node:",
        r"\b(AKIA[A-Z0-9]{16}\b|AIza[\w-]{35}|SG\.[\w-]{20,}\.[\w-]{40,}|K10\w{64}::\w+:\w+)",
        r"|(\d{8,10}:AA[\w-]{33})",
    ),
    shape!(".eyj", r"(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,})"),
    // In a command line.
    // A script may have the program in a variable.
    flag!(
        "mysql|mariadb|dump|7z |7za",
        r#"(?i:mysql\w*|mariadb[\w-]*)\}?"?|[A-Z_]*DUMP[A-Z_]*\}?"?|7z\w?"#,
        "-p"
    ),
    // The program's line is not at hand.
    shape!(" -p|\t-p", "^", gutter!(), r"\s+-p([a-z]*[A-Z0-9][^\s:]{6,}) +\\$"),
    flag!("sshpass", "sshpass", "-p *"),
    flag!("-cli|ldap", r"(?:redis|valkey|keydb)-cli|ldap[a-z]+", "-[aw] +"),
    flag!(
        "mongo| login",
        r"mongo(?:sh|dump|restore|export|import)?|(?:docker|podman|az|oc) login",
        "-p +"
    ),
    flag!(
        "sqlcmd|ipmitool|mosquitto_|zip ",
        r"sqlcmd|ipmitool|mosquitto_[ps]ub|(?:un)?zip",
        "-P *"
    ),
    command!(
        "curl|smbclient|lftp|pass:",
        r#"\bcurl\b[^|;&]*?[ \t](?:-[a-zA-Z]*[uU] *|--(?:proxy-)?user[ =]+)(?:'[^':]*:([^']+)'|"[^":]*:([^"]+)"|[^\s:]*:([^\s'"]+))"#,
        r#"|\blftp\b[^|;&]*? -u +["']?[^\s,]+,([^\s'"]+)"#,
        r#"|\bsmbclient\b.*? -U ?["']?[^\s%]+%([^\s'"]+)|-pass(?:in|out|word)? +["']?pass:([^\s'"]+)"#,
    ),
    shape!(
        "chpasswd|htpasswd|sudo -s|password-stdin",
        r#"\becho +(?:'[\w.-]+:([^']+)'|"[\w.-]+:([^"]+)"|[\w.-]+:([^\s|]+)) *\| *(?:sudo )?chpasswd"#,
        r"|\bhtpasswd +-\w*b\w* +(?:\S*[/.]\S* +)?[\w.-]+ +",
        argument!(),
        r"|\becho +",
        argument!(),
        r" *\| *(?:sudo -S\b|[^|;&]*--password-stdin)",
    ),
    shape!(
        "identified |password(",
        r#"(?i)\b(?:identified (?:with \w+ )?(?:by|as) (?:password )?|password\()\\?(?:'([^']+?)\\?'|"([^"]+?)\\?")"#,
    ),
    shape!(" on >| on #|pass >", r"^[^#]*(?i:\b(?:set)?user) \S+ (?:\S+ )*?[>#](\S{3,})"),
    // A credential whose type follows its value.
    shape!(
        r#"password"|secret""#,
        r#""value": ?"((?:[^"\\]|\\.)+)",[^{}]{0,200}"type": ?"(?:password|secret)""#,
    ),
    // PHP's connections take the password third.
    shape!(
        "pdo(|mysqli(|_connect(",
        r#"(?:PDO|mysqli|mysqli?_connect)\((?:(?:'[^']*'|"[^"]*"|[^,'"]+), *){2}(?:'([^']+)'|"([^"]+)")"#,
    ),
    // As grep prints files that are secret by their names.
    shape!(
        "secrets/|userlist.txt:",
        r"^(?:\S*/)?secrets/[\w./-]+:(?:\d+:)? ?([^\s:=#{<-][^\s:=]{5,}=*)$",
        r#"|userlist\.txt:(?:\d+:)?"[^"]*"\s+"([^"]+)""#,
    ),
    // A line of .pgpass, wherever it is printed.
    shape!(
        ":5432:|:5433:|:6432:|:*:",
        r"[\w.*-]:(?:\*|\d{4,5}):[\w*-]+:[\w*.@-]+:([^\s:](?:\\:|[^\s:])*)\s*$"
    ),
    shape!(
        "password is|requirepass|masterauth",
        r"(?:temporary password is generated for \S+: |(?i:password is): )(\S{6,})\s*$",
        r#"|(?i:(?:config set |['"])(?:requirepass|masterauth) )"#,
        argument!(),
    ),
];

/// How much of a command is read behind its first line.
const MAX_COMMAND: usize = 2 << 10;

/// The command on the line of `cue`, with spaces for whatever parts its words. Each byte keeps its place.
fn command<'a>(text: &'a [u8], start: usize, cue: usize, found: &mut Found) -> Cow<'a, [u8]> {
    let mut end = lines::end(text, cue);
    let (mut command, limit) = (Cow::Borrowed(&text[start..end]), end + MAX_COMMAND);
    let word_end = pattern!(r#"["'],| *\\\r?\n|["']?\r?\n"#);
    // A list of whole commands is none of words.
    let is_item =
        |at| pattern!("^", gutter!(), r"\s*- \S+$").is_match(&text[lines::start(text, at)..at]);
    let mut at = cue;
    while let Some(gap) =
        word_end.find_at(&text[..text.len().min(end + 2)], at).filter(|_| end < limit)
    {
        let is_line_end = !gap.as_bytes().iter().any(|byte| b",\\".contains(byte));
        let next = lines::next_argument(text, gap.start());
        let Some(next) = next.filter(|_| !is_line_end || is_item(gap.start())) else { break };
        if next == text.len() {
            found.needs_context_from(start);
            break;
        }
        at = next + usize::from(lines::is_quote(text[next]) && !gap.as_bytes().contains(&b'\\'));
        if at > end {
            let known = end;
            end = lines::end(text, at);
            command.to_mut().extend(&text[known..end]);
        }
        command.to_mut()[gap.start() - start..at - start].fill(b' ');
    }
    command
}

pub(super) fn read(index: usize, text: &[u8], cue: usize, found: &mut Found) -> usize {
    let (start, Shape { pattern, is_command, .. }) = (lines::start(text, cue), &ALL[index]);
    let line = match is_command {
        true => command(text, start, cue, found),
        false => text[start..lines::end(text, cue)].into(),
    };
    // Quicker than to look for groups, and most lines end here.
    for groups in
        pattern.is_match(&line).then(|| pattern.captures_iter(&line)).into_iter().flatten()
    {
        let secret = groups.iter().skip(1).flatten().next();
        if let Some(secret) = secret.filter(|it| !value::is_reference(it.as_bytes())) {
            let (from, to) = (start + secret.start(), start + secret.end());
            found.add(from..lines::end(&text[..to], from));
        }
    }
    start + line.len()
}
