//! The value of a setting with a telling name, in any syntax.

use std::ops::Range;

use super::found::Found;
use super::key_name::{self, Telling};
use super::lines::{self, is_blank, is_quote, trimmed};
use super::pattern::{gutter, is_among, pattern};
use super::place::Content;
use super::{named_file, nested, value, yaml};

const MAX_NAME: usize = 80;
/// How far a `value` field may stand behind the `name` field that it belongs to.
const MAX_GAP: usize = 300;
/// No second look goes into a longer value that was no secret, or the cost would be quadratic.
const REREAD: usize = 1000;

/// What stands between the name and the value.
#[derive(Clone, Copy, PartialEq)]
enum Link {
    /// `=`, `:=` or `=>`, and the comma in `define('NAME', 'value')`.
    Equals,
    Colon,
    /// As in `requirepass value` and `--password value`.
    Space,
    /// A flag and its value, as two items of a list or on two lines.
    Argument,
    /// `<name>value</name>`.
    Element,
    /// `${NAME:-value}`.
    Default,
}

struct Setting<'a> {
    text: &'a [u8],
    name: Range<usize>,
    /// Its line, up to the name.
    lead: &'a [u8],
    link: Link,
    /// Where the link ends, with any space behind it.
    value_start: usize,
    /// Only layout stands in front of the name, so the value may run to the end of the line.
    leads_line: bool,
}

fn is_name_byte(byte: &&u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

pub(super) fn read(text: &[u8], cue: Range<usize>, content: Content, found: &mut Found) -> usize {
    if content == Content::Translation {
        return text.len();
    }
    let before = text[..cue.start].iter().rev().take(MAX_NAME).take_while(is_name_byte).count();
    let after = text[cue.end..].iter().take(MAX_NAME).take_while(is_name_byte).count();
    let name = cue.start - before..cue.end + after;
    let lead = &text[lines::start(text, name.start)..name.start];
    if text.get(name.end) == Some(&b':') {
        named_file::read_line(text, name.end, found);
    }
    let setting = Setting::of_pair(text, name.clone(), lead, found)
        .or_else(|| Setting::of_name(text, name.clone(), lead));
    let Some(mut setting) = setting else { return name.end };
    let Some(telling) = key_name::telling(setting.name()) else { return name.end };
    if setting.link == Link::Colon {
        setting.value_start = yaml::behind_properties(text, setting.value_start);
    }
    let may_go_on_below =
        setting.link == Link::Colon && (telling >= Telling::Token || setting.name() == b"token");
    if setting.link == Link::Colon {
        let key = (name.start, setting.value_start);
        let mut values = yaml::read_entry_named_value(text, key, may_go_on_below, found);
        values.retain(|value| setting.is_secret(&text[value.clone()], telling, true));
        values.into_iter().for_each(|value| found.add(value));
    }
    setting.read_map(telling, content, found);
    if may_go_on_below
        && setting.leads_line
        && let Some(end) = yaml::read_value_below(text, setting.key(), setting.value_start, found)
    {
        // A block that goes on needs its name too, which in a pair is a line further up.
        if found.context_from <= setting.key() {
            found.needs_context_from(name.start - lead.len());
        }
        return end;
    }
    let has_brackets = matches!(text.get(setting.value_start), Some(b'[' | b'('));
    if setting.link == Link::Colon || setting.link == Link::Equals && has_brackets {
        let items = yaml::items(text, name.start, setting.value_start, found);
        let is_secret =
            |it: &&Range<usize>| setting.is_secret(&text[it.start..it.end], weaker(telling), true);
        items.iter().filter(is_secret).for_each(|item| found.add(item.clone()));
        if let Some(last) = items.last() {
            return last.end;
        }
    }
    if let Some(fallback) =
        setting.fallback().filter(|it| setting.is_secret(&text[it.clone()], telling, true))
    {
        found.add(fallback.clone());
        return fallback.end;
    }
    setting.go_to_next_line();
    if setting.value_start == text.len() {
        found.needs_context_from(name.start - lead.len());
    }
    let Some((whole, is_quoted)) = setting.value() else { return name.end };
    let value = trimmed(text, whole);
    let is_code =
        content == Content::Program && !is_quoted && value::is_operand(&text[value.clone()]);
    if !is_code && setting.is_secret(&text[value.clone()], telling, is_quoted) {
        found.add(value.clone());
    } else if value.len() < REREAD {
        return name.end;
    }
    value.end
}

impl<'a> Setting<'a> {
    fn of_name(text: &'a [u8], name: Range<usize>, lead: &'a [u8]) -> Option<Self> {
        let is_flag = text[name.start] == b'-';
        // In `mysql -pTopSecret shop`, the telling word is in the password.
        if text[name.start..].starts_with(b"-p") && pattern!("mysql|mariadb").is_match(lead) {
            return None;
        }
        if let Some(value_start) = is_flag.then(|| lines::next_argument(text, name.end)).flatten() {
            let link = Link::Argument;
            return Some(Self { text, name, lead: b"", link, value_start, leads_line: false });
        }
        let closed = lines::skip(text, name.end, |byte| is_quote(byte) || b"\\]".contains(&byte));
        let at = lines::skip(text, closed, |byte| is_blank(byte) || is_flag && byte == 0);
        let is_call = || {
            pattern!(r#"\(\s*["']$"#).is_match(lead)
                && !pattern!(r"(?:array|compact)\(\s*.$").is_match(lead)
        };
        let is_tag =
            || matches!(lead.last(), Some(b'<' | b':')) && pattern!(r"<(?:\w+:)?$").is_match(lead);
        let (link, length) = match &text[at..] {
            // A path, as in the output of grep; or the name of our own placeholder.
            [b':', ..] if lead.ends_with(b"/") || lead.ends_with(b"[") => return None,
            [b':', ..] if text[name.clone()].ends_with(b".pgpass") => return None,
            // A test's result.
            [b':', ..] if &text[name.clone()] == b"PASS" && !lead.ends_with(b"  ") => return None,
            [b'=', b'=' | b'~', b' ' | b'=', ..] | [b':', b':', ..] => return None,
            [b':', b'?' | b'+', ..] if lead.ends_with(b"${") => return None,
            [b':', b'-' | b'=', ..] if lead.ends_with(b"${") => (Link::Default, 2),
            [b':' | b'-', ..] if lead.ends_with(b"${") => (Link::Default, 1),
            [b'=', b'>', ..] | [b':' | b'?', b'=', ..] => (Link::Equals, 2),
            [b'=', ..] => (Link::Equals, 1),
            [b':', ..] => (Link::Colon, 1),
            [b',', ..] if closed > name.end && is_call() => (Link::Equals, 1),
            [b'>', ..] if is_tag() => (Link::Element, 1),
            _ if is_tag() => {
                let tag = pattern!(r#"^(?: [\w:-]+="[^"\n]{0,80}"){1,4}>"#).find(&text[closed..]);
                let value_start = closed + tag?.end();
                let link = Link::Element;
                return Some(Self { text, name, lead, link, value_start, leads_line: false });
            }
            [_, ..] if at > closed && closed == name.end => (Link::Space, 0),
            _ => return None,
        };
        let value_start = lines::skip(text, at + length, is_blank);
        let leads_line = leads_line(lead);
        let setting = Self { text, name, lead, link, value_start, leads_line };
        let is_quoted = text.get(value_start).copied().is_some_and(is_quote);
        let is_fit = match link {
            Link::Space => leads_line || is_flag || is_quoted || setting.is_in_netrc(),
            // What follows `NAME= ` is the next word of a command.
            Link::Equals if at == closed && value_start > at + length => leads_line || is_quoted,
            _ => true,
        };
        (is_fit || setting.fallback().is_some()).then_some(setting)
    }

    /// The name is itself the value of a field such as `name` or `type`, and a field `value` follows.
    fn of_pair(
        text: &'a [u8],
        name: Range<usize>,
        lead: &'a [u8],
        found: &mut Found,
    ) -> Option<Self> {
        let is_closed =
            text.get(name.end).is_none_or(|&it| lines::is_end(it) || b"\"'<,".contains(&it));
        let field = pattern!(r#"(?i)(?:(?:name|key)["']?\s*[:=>]|variable)\s*["']?$"#);
        let lead_end = &lead[lead.len().saturating_sub(20)..];
        let is_type = is_among(&text[name.clone()], "password secret")
            && pattern!(r#"(?:^|[^\w-])type["']?\s*[:=]\s*["']?$"#).is_match(lead_end);
        if !is_closed || !is_type && !field.is_match(lead_end) {
            return None;
        }
        let rest = &text[name.end..text.len().min(name.end + MAX_GAP)];
        let next = pattern!(
            r#"(?i)^["']>\s*<value>|^["']>|<(?:value|string|param-value)>|</(?:param-)?(?:name|key)>"#,
            r#"|\b(?:\w*value|default)["']?[ \t]*[:=]|(?:name|key)["']?\s*[:=>]|variable|\}|/>"#,
        );
        let Some(next) = next.find_iter(rest).find(|it| !it.as_bytes().starts_with(b"</")) else {
            if name.end + rest.len() == text.len() {
                found.needs_context_from(name.start - lead.len());
            }
            return None;
        };
        // A schema has such a type too, and what comes later there is of other settings.
        let is_of_another = pattern!(r"\btype\b|default|:\s*\n");
        if is_type && is_of_another.is_match(&rest[..next.end()]) {
            return None;
        }
        let words = next.as_bytes().to_ascii_lowercase();
        let link = match &words[..] {
            [b'"' | b'\'' | b'<', .., b'>'] => Link::Element,
            _ if !pattern!("value|default").is_match(&words) => return None,
            [.., b':'] => Link::Colon,
            _ => Link::Equals,
        };
        let field_start = name.end + next.start();
        let leads_line = leads_line(&text[lines::start(text, field_start)..field_start]);
        let value_start = lines::skip(text, name.end + next.end(), is_blank);
        Some(Self { text, name, lead: b"", link, value_start, leads_line })
    }

    fn read_map(&self, telling: Telling, content: Content, found: &mut Found) {
        let (text, at) = (self.text, self.value_start);
        let may_be_map =
            self.link == Link::Colon || self.link == Link::Equals && text[at..].starts_with(b"{");
        let telling = key_name::telling_of_map(self.name(), telling).filter(|_| may_be_map);
        let Some(telling) = telling else { return };
        for (range, is_quoted) in nested::values(text, self.key(), at, found) {
            let value = &text[range.clone()];
            // A number there is mostly a size or a time.
            let telling =
                if value.iter().all(u8::is_ascii_digit) { Telling::Token } else { telling };
            if (is_quoted || content != Content::Program) && self.is_secret(value, telling, true) {
                found.add(range);
            }
        }
        // In a pair, the name is a line further up.
        if found.context_from <= at {
            found.needs_context_from(lines::start(text, self.name.start));
        }
    }

    /// What a program takes if a variable is not set.
    fn fallback(&self) -> Option<Range<usize>> {
        let fallback = pattern!(
            r#"^[\w.$]{0,20}(?i:env)[\w.()\[\]'"]{1,60} *(?:\|\||\?\?|\?:|or|,) *(?:'([^'\r\n]+)'|"([^"\r\n]+)")[),; \r\n]"#
        );
        let groups = fallback.captures(&self.text[self.value_start..])?;
        let value = groups.get(1).or(groups.get(2))?;
        Some(self.value_start + value.start()..self.value_start + value.end())
    }

    /// A formatter puts a long value on a line of its own.
    fn go_to_next_line(&mut self) {
        let gap =
            pattern!(r"^\r?\n", gutter!(), r#"[ \t]*(["']|\S+\s*"#, gutter!(), r"\s*(?:</|$)|$)");
        let Some(next) = gap.captures(&self.text[self.value_start..]).and_then(|it| it.get(1))
        else {
            return;
        };
        let at = self.value_start + next.start();
        let is_key = pattern!(r#"^["'][^"']*["']\s*[:=]"#).is_match(&self.text[at..]);
        let is_value = match self.link {
            Link::Element => true,
            // Behind `NAME=` nothing more need come.
            Link::Equals if self.text.get(self.name.end) == Some(&b'=') => false,
            Link::Equals | Link::Colon => next.len() <= 1 && !is_key,
            _ => false,
        };
        if is_value {
            self.value_start = at;
        }
    }

    /// Where the value's own key starts. In a pair that is the field `value`.
    fn key(&self) -> usize {
        let field = memchr::memmem::rfind(&self.text[self.name.end..self.value_start], b"value");
        field.map_or(self.name.start, |at| self.name.end + at)
    }

    fn name(&self) -> &[u8] {
        &self.text[self.name.clone()]
    }

    fn is_in_netrc(&self) -> bool {
        self.name() == b"password" && pattern!(r"\b(?:login|machine)\s+\S+\s+$").is_match(self.lead)
    }

    /// Also says whether it has quotes of its own.
    fn value(&self) -> Option<(Range<usize>, bool)> {
        let (text, start) = (self.text, self.value_start);
        let until = |end: Option<usize>| start..end.unwrap_or_else(|| lines::end(text, start));
        let find = |ends: &dyn Fn(&[u8]) -> bool| {
            (start..text.len()).find(|&at| lines::is_end(text[at]) || ends(&text[at..]))
        };
        let quoted = |opening: usize, quote: &[u8]| {
            let end = closing_quote(text, start + opening, quote);
            Some((start + opening..end, true))
        };
        let enclosing = self.lead.last().copied().filter(|&byte| {
            is_quote(byte) && !matches!(text.get(self.name.end), Some(b'"' | b'\'' | b'\\'))
        });
        match (self.link, &text[start..], enclosing) {
            (Link::Element, rest, _) if rest.starts_with(b"<![CDATA[") => {
                let value = until(find(&|rest| rest.starts_with(b"]]>")));
                Some((value.end.min(start + 9)..value.end, true))
            }
            (Link::Element, ..) => Some((until(find(&|rest| rest[0] == b'<')), true)),
            (Link::Default, ..) => Some((until(find(&|rest| rest[0] == b'}')), true)),
            (_, [quote @ (b'"' | b'\''), ..], _) if self.is_closed_by(*quote) => None,
            (_, rest @ [b'"', b'"', b'"', ..], _) => quoted(3, &rest[..3]),
            (_, rest @ [b'"' | b'\'', ..], _) => quoted(1, &rest[..1]),
            (_, rest @ [b'\\', b'"' | b'\'', ..], _) => quoted(2, &rest[..2]),
            (Link::Equals | Link::Colon, _, Some(quote)) => {
                Some((start..closing_quote(text, start, &[quote]), false))
            }
            // A program's call or look-up.
            (_, rest, _) if pattern!(r#"^[A-Za-z_$][\w.:>$\\-]*[(\[] ?["']"#).is_match(rest) => {
                None
            }
            (Link::Equals, ..) if pattern!(r"=[^;]*;$").is_match(self.lead) => {
                let ends = |rest: &[u8]| matches!(rest, [b';' | b'"', ..] | [b'<', b'/', ..]);
                Some((until(find(&ends)), true))
            }
            _ if self.leads_line && !self.name().starts_with(b"--") => {
                Some((self.rest_of_line(), false))
            }
            _ => Some((word(text, start), false)),
        }
    }

    /// As in `read -p "Password: " answer`, where the quote ends the string that holds the name.
    fn is_closed_by(&self, quote: u8) -> bool {
        let before = self.lead.iter().chain(&self.text[self.name.end..self.value_start]);
        let next = self.text.get(self.value_start + 1);
        before.filter(|&&byte| byte == quote).count() % 2 == 1
            && next.is_none_or(|byte| b" \t\r\n+.,;)]$".contains(byte))
    }

    fn rest_of_line(&self) -> Range<usize> {
        let (text, start) = (self.text, self.value_start);
        let line = &text[start..lines::end(text, start)];
        let comment = pattern!(r"^#\s|\s+(?:#|;|//)").find(line);
        let line = &line[..comment.map_or(line.len(), |comment| comment.start())];
        let is_shell = self.link == Link::Equals && text.get(self.name.end) == Some(&b'=');
        let goes_on =
            pattern!(r#"\s(?:-|\S*[/=$\\|&"']|(?:psql|mysql|pg_|docker|sudo|restic|borg))"#);
        match self.link {
            _ if is_shell && goes_on.is_match(line) => word(text, start),
            Link::Space => start..start + line.strip_suffix(b";").unwrap_or(line).len(),
            _ => start..start + line.len(),
        }
    }

    fn is_secret(&self, value: &[u8], telling: Telling, is_quoted: bool) -> bool {
        let name = self.name();
        if value.is_empty()
            || self.link == Link::Argument && value.starts_with(b"--")
            || value::is_keyword(value)
            || value::is_reference(value)
            || value::is_location(value)
            || !is_quoted && self.is_code(value)
        {
            return false;
        }
        let is_variable = key_name::is_upper_case(name);
        // A passphrase may be a sentence, but hardly one that starts as a hint does.
        let is_phrase = pattern!("(?i)phrase").is_match(name)
            && !pattern!("(?i)^(?:optional|required|leave|enter)\\b").is_match(value);
        if !is_variable && !is_phrase && value::is_prose(value) {
            return false;
        }
        let is_number = value.iter().all(u8::is_ascii_digit);
        match if self.is_doubtful(value, is_quoted) { weaker(telling) } else { telling } {
            Telling::Password => !is_number || value.len() >= 3,
            Telling::Token => value.len() >= if is_number { 8 } else { 4 },
            Telling::IfDistinctive => {
                let has_words = value.iter().copied().any(is_blank) && !is_quoted;
                let is_setting = pattern!(r"^(?:[a-z]+\d*[:/_.-])+[a-z]*\d*$").is_match(value);
                value::is_distinctive(value) && !has_words && !is_setting
            }
            Telling::IfRandom => value::is_random(value),
        }
    }

    fn is_switch(&self) -> bool {
        pattern!(r"^-+(?:with|use|show|prompt|generate)-").is_match(self.name())
    }

    fn is_code(&self, value: &[u8]) -> bool {
        let is_spaced = self.text[self.value_start - 1] == b' ';
        let is_argument = || pattern!(r"(?:\(|, )$").is_match(self.lead);
        let passes_on =
            self.name().ends_with(value) && (self.name().starts_with(b"self.") || is_argument());
        let is_variable = self.link == Link::Equals && !is_spaced && self.leads_line;
        let is_declared =
            is_spaced && pattern!(r"(?:\$|->|\[['\x22]|\b(?:const|let|var) )$").is_match(self.lead);
        passes_on
            || is_declared && self.link == Link::Equals
            || !is_variable && (value::is_expression(value) || value::is_identifier(value))
            || matches!(value, [b'{' | b'[', ..] if !value::is_random(value))
            || self.link == Link::Colon && pattern!(r"^[*&][a-z_-]+$").is_match(value)
    }

    /// Whether other text, such as a message, an example or a help page, often has this form.
    fn is_doubtful(&self, value: &[u8], is_quoted: bool) -> bool {
        let name = self.name();
        let names_program = name.ends_with(b"passwd") || is_among(name, "pass pw pwd");
        let is_comment = self.leads_line && pattern!(r"(?:#|;|//)\s*$").is_match(self.lead);
        let is_flag = name.starts_with(b"-") && !self.leads_line || name.starts_with(b"--");
        let is_metavariable =
            is_flag && value.iter().all(|it| it.is_ascii_uppercase() || *it == b'_');
        let gap = &self.text[self.name.end..self.value_start];
        is_comment
            || is_metavariable
            || match self.link {
                Link::Argument => value.starts_with(b"-") || self.is_switch(),
                Link::Space if is_flag => gap.len() > 1 || value.starts_with(b"-"),
                Link::Space if self.is_in_netrc() => false,
                Link::Space if is_quoted => {
                    !self.leads_line && !name.eq_ignore_ascii_case(b"password") || name == b"secret"
                }
                Link::Space => names_program || value.iter().copied().any(is_blank),
                Link::Colon if is_quoted => false,
                Link::Colon => {
                    let is_flow = pattern!(r"[{,]\s*$").is_match(self.lead);
                    !(self.leads_line || is_flow)
                        || gap == b":"
                        || names_program && matches!(self.lead, [] | [.., b':'])
                }
                _ => false,
            }
    }
}

fn weaker(telling: Telling) -> Telling {
    if telling >= Telling::Token { Telling::IfDistinctive } else { Telling::IfRandom }
}

fn leads_line(lead: &[u8]) -> bool {
    pattern!(
        r"^(?:\xef\xbb\xbf|\s*\d+\t|\d+[:-]|\S*[./]\S*[:-]|\S+ +\||[+<>])?",
        r"\s*(?:(?:#+|;+|//|-)\s*)?",
        r"(?:(?:export|declare -x|readonly|local|set|ENV|ARG|SetEnv|(?:fastcgi|uwsgi)_param|env",
        r"|(?:proxy_set|add)_header|header_up|(?:Request)?Header set|http-request set-header)\s+|Environment=)?$",
    )
    .is_match(lead)
}

/// The end of the line, if the quote is never closed.
fn closing_quote(text: &[u8], mut at: usize, quote: &[u8]) -> usize {
    while at < text.len() && !lines::is_end(text[at]) {
        let next = text.get(at + quote.len()).copied();
        match &text[at..] {
            // YAML and SQL double a quote, and a careless writer leaves one in the middle.
            [b'\'', b'\'', next, ..] if quote == b"'" && next.is_ascii_graphic() => at += 2,
            rest if rest.starts_with(quote)
                && !next.is_some_and(|it| it.is_ascii_alphanumeric()) =>
            {
                break;
            }
            [b'\\', b'"' | b'\'' | b'\\', next, ..] if !lines::is_end(*next) => at += 2,
            _ => at += 1,
        }
    }
    at
}

/// An unquoted value in the middle of a line.
fn word(text: &[u8], start: usize) -> Range<usize> {
    let ending = pattern!(
        r#"[\s\x00]|\\[nr"]|</|["'`](?:\W|$)|[&;,](?:[\s"']|$|[\w .-]{1,40}=|amp;)|&&|\)[;,]?(?:\s|$)"#
    );
    let end = ending.find_at(text, start).map_or(text.len(), |ending| ending.start());
    let word = &text[start..end];
    let is_unopened = |byte: &&u8| matches!(byte, b'}' | b']') && !word.contains(&(**byte - 2));
    start..end - word.iter().rev().take(2).take_while(is_unopened).count()
}
