//! OpenSSH's patterns: `*`, `?`, and lists with `!`.

pub(crate) fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

/// Whether `pattern` covers all of `text`. Letter case counts.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
    let (mut p, mut t) = (0, 0);
    // Only the last star is ever revisited, which rules out exponential time.
    let mut star = None;
    while t < text.len() {
        match (pattern.get(p), star) {
            (Some(b'*'), _) => {
                p += 1;
                star = Some((p, t));
            }
            (Some(&c), _) if c == b'?' || c == text[t] => (p, t) = (p + 1, t + 1),
            (_, Some((after_star, from))) => {
                (p, t) = (after_star, from + 1);
                star = Some((p, t));
            }
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(|&c| c == b'*')
}

/// Whether some pattern matches `text` and no negated one does.
pub(crate) fn list_matches<S: AsRef<str>>(
    patterns: impl IntoIterator<Item = S>,
    text: &str,
) -> bool {
    let mut found = false;
    for pattern in patterns {
        match pattern.as_ref().strip_prefix('!') {
            Some(negated) if matches(negated, text) => return false,
            Some(_) => {}
            None => found |= matches(pattern.as_ref(), text),
        }
    }
    found
}

/// [`list_matches`] for a comma list of host names, where letter case does not count.
pub(crate) fn host_list_matches(list: &str, host: &str) -> bool {
    let list = list.to_ascii_lowercase();
    list_matches(list.split(',').map(str::trim), &host.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn agrees_with_a_regex(pattern in "[ab*?]{0,6}", text in "[ab]{0,6}") {
            let regex = format!("^{}$", pattern.replace('?', ".").replace('*', ".*"));
            assert_eq!(matches(&pattern, &text), regex::Regex::new(&regex).unwrap().is_match(&text));
        }
    }

    #[test]
    fn negation_wins_and_matches_nothing_alone() {
        assert!(list_matches(["web*", "!web2"], "web1"));
        assert!(!list_matches(["web*", "!web2"], "web2"));
        assert!(!list_matches(["!web2"], "db"));
    }
}
