//! What a word expands to, as far as that is known.

/// Longer ones come only from a loop or a doubling, and name no path.
const MAX_PIECES: usize = 4096;
const MAX_TEXT: usize = 256 << 10;
/// Stands for an unknown piece where only text will do.
const SOME_NAME: &str = "x";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Piece {
    Text(String),
    /// `*`, `?` or a bracket expression, of characters that need no quotes.
    Wildcard(String),
    /// Where this variable is known to be empty.
    Empty(String),
    Unknown(Unknown),
    /// What `find` lists below the path before it: all, or what passes its tests. It has those that a
    /// measurement may repeat, if it can tell from them what is listed, and the variable without
    /// which a pattern among them passes more.
    Found(Filter, Option<Vec<String>>, Option<Box<Piece>>),
    /// What stands before it is the working directory, as it is after a `cd` that failed.
    Astray,
    /// The value is what this command lists, and it may list nothing.
    Listed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Filter {
    None,
    /// Only what is old or large passes. Where nobody cleans up, that is much of what matters.
    Age,
    Narrow,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Unknown {
    /// As it was written, such as `$DIR`.
    pub label: String,
    pub may_be_empty: bool,
    /// It is a variable that the host can be asked for.
    pub is_on_host: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Value(Vec<Piece>);

impl Value {
    pub fn of(text: impl Into<String>) -> Self {
        Self::from_iter([Piece::Text(text.into())])
    }

    pub(super) fn unknown(label: &str, may_be_empty: bool) -> Self {
        let label = format!("{label:.60}");
        Self(vec![Piece::Unknown(Unknown { label, may_be_empty, is_on_host: false })])
    }

    pub fn pieces(&self) -> &[Piece] {
        &self.0
    }

    pub(super) fn push(&mut self, piece: Piece) {
        let is_full = self.0.len() >= MAX_PIECES;
        match (self.0.last_mut(), piece) {
            (_, Piece::Text(text)) if text.is_empty() => {}
            (Some(Piece::Text(last)), Piece::Text(text)) if last.len() < MAX_TEXT => *last += &text,
            (Some(Piece::Text(_)), Piece::Text(_)) => {}
            (_, piece) => self.0.extend((!is_full).then_some(piece)),
        }
    }

    pub(super) fn append(&mut self, other: &Self) {
        other.0.iter().for_each(|piece| self.push(piece.clone()));
    }

    pub(super) fn followed_by(&self, other: &Self) -> Self {
        self.0.iter().chain(&other.0).cloned().collect()
    }

    /// What it takes to copy it, in bytes.
    pub(super) fn size(&self) -> usize {
        let size = |piece: &Piece| if let Piece::Text(text) = piece { text.len() } else { 0 };
        self.0.iter().map(|piece| 32 + size(piece)).sum()
    }

    /// The text, if all of it is known and has no wildcard.
    pub fn literal(&self) -> Option<String> {
        let is_literal = self.0.iter().all(|it| matches!(it, Piece::Text(_) | Piece::Empty(_)));
        is_literal.then(|| self.sketch())
    }

    /// With a name in the place of each unknown piece.
    pub fn sketch(&self) -> String {
        self.render(|_| SOME_NAME)
    }

    /// For a person.
    pub fn shown(&self) -> String {
        self.render(|unknown| &unknown.label)
    }

    fn render<'a>(&'a self, unknown: impl Fn(&'a Unknown) -> &'a str) -> String {
        String::from_iter(self.0.iter().map(|piece| match piece {
            Piece::Text(text) | Piece::Wildcard(text) => text,
            Piece::Empty(_) | Piece::Astray | Piece::Listed(_) => "",
            Piece::Unknown(it) => unknown(it),
            Piece::Found(..) => "/…",
        }))
    }

    pub fn unknowns(&self) -> impl Iterator<Item = &Unknown> {
        self.0.iter().filter_map(|it| if let Piece::Unknown(it) = it { Some(it) } else { None })
    }

    /// `None` if it is not known whether it is.
    pub(super) fn is_empty(&self) -> Option<bool> {
        match self.0.iter().all(Piece::may_vanish) {
            _ if matches!(self.0.first(), Some(Piece::Listed(_))) => None,
            true => self.unknowns().next().is_none().then_some(true),
            false => Some(false),
        }
    }

    /// The same, where the script has made sure that it is not empty.
    pub(super) fn filled(mut self) -> Self {
        self = self.into_paths();
        if self.is_empty().is_none() {
            for piece in &mut self.0 {
                if let Piece::Unknown(unknown) = piece {
                    unknown.may_be_empty = false;
                }
            }
        }
        self
    }

    /// The same, as the output of `label`, which may be empty.
    pub(super) fn listed_by(&self, label: &str) -> Self {
        match self.pieces() {
            [Piece::Unknown(it)] if !it.is_on_host => Self::unknown(&it.label, true),
            _ => Self(vec![Piece::Listed(format!("{label:.60}"))]).followed_by(self),
        }
    }

    /// A listing where an empty one does no harm, so that its paths count.
    pub(super) fn into_paths(mut self) -> Self {
        self.0.retain(|piece| !matches!(piece, Piece::Listed(_)));
        self
    }

    /// A listing where it counts that it may be empty, as in a longer path or a pattern.
    pub(super) fn into_text(self) -> Self {
        match self.0.first() {
            Some(Piece::Listed(label)) => Self::unknown(label, true),
            _ => self,
        }
    }

    /// What is left if all that may be empty is.
    pub fn at_its_emptiest(&self) -> Self {
        self.0.iter().filter(|piece| !piece.may_vanish()).cloned().collect()
    }

    /// Without the doubled slashes that empty variables leave.
    pub fn tidied(&self) -> Self {
        let kept: Self =
            self.0.iter().filter(|it| !matches!(it, Piece::Empty(_))).cloned().collect();
        let tidy = |piece| match piece {
            Piece::Text(mut text) => {
                while text.contains("//") || text.contains("/./") {
                    text = text.replace("//", "/").replace("/./", "/");
                }
                Piece::Text(text)
            }
            piece => piece,
        };
        kept.0.into_iter().map(tidy).collect()
    }

    pub(super) fn strip_prefix(&self, prefix: &str) -> Option<Self> {
        let (Piece::Text(first), rest) = self.0.split_first()? else { return None };
        Some(Self::of(first.strip_prefix(prefix)?).followed_by(&Self(rest.to_vec())))
    }

    /// What `find` has listed, after a further test that is not known.
    pub(super) fn narrowed(&self) -> Option<Self> {
        self.narrowed_unless_empty(None)
    }

    /// The same, where that test passes all if `variable` is empty.
    pub(super) fn narrowed_unless_empty(&self, variable: Option<Piece>) -> Option<Self> {
        let (Piece::Found(_, _, earlier), start) = self.0.split_last()? else { return None };
        let found = Piece::Found(Filter::Narrow, None, earlier.clone().or(variable.map(Box::new)));
        Some(start.iter().cloned().chain([found]).collect())
    }

    /// The name and value of `NAME=value`.
    pub(super) fn as_assignment(&self) -> Option<(String, Self)> {
        let Piece::Text(first) = self.0.first()? else { return None };
        let name = first.split_once('=')?.0;
        let is_name =
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        Some((name.to_owned(), self.strip_prefix(&first[..=name.len()]).filter(|_| is_name)?))
    }

    /// The parts between the slashes.
    pub(super) fn components(&self) -> Vec<Self> {
        let (mut components, mut last) = (Vec::new(), Self::default());
        for piece in &self.0 {
            let Piece::Text(text) = piece else {
                last.push(piece.clone());
                continue;
            };
            for (index, name) in text.split('/').enumerate() {
                components.extend((index > 0).then(|| std::mem::take(&mut last)));
                last.push(Piece::Text(name.to_owned()));
            }
        }
        components.push(last);
        components
    }

    pub(super) fn join(values: &[Self], separator: &str) -> Self {
        let mut joined = Self::default();
        for (index, value) in values.iter().enumerate() {
            joined.push(Piece::Text(if index > 0 { separator } else { "" }.to_owned()));
            joined.append(value);
        }
        joined
    }

    /// The path that it names for a program in `directory`. One that starts with a piece which is
    /// unknown and not empty may be anywhere, and stays as it is.
    pub(super) fn seen_from(&self, directory: &Self) -> Self {
        match self.0.iter().find(|piece| !piece.may_vanish()) {
            Some(Piece::Text(text)) if text.starts_with('/') => self.clone(),
            Some(Piece::Unknown(_)) => self.clone(),
            _ if directory.sketch().ends_with('/') => directory.followed_by(self),
            _ => Self::join(
                &[directory.clone(), self.strip_prefix("./").unwrap_or(self.clone())],
                "/",
            ),
        }
    }
}

impl Piece {
    /// For a variable that is or may be empty: what follows a claim that depends on that.
    pub fn as_condition(&self) -> String {
        match self {
            Self::Empty(label) => format!(", with {label} empty"),
            Self::Unknown(it) => format!(" if {} is empty, and its value is unknown", it.label),
            _ => String::new(),
        }
    }

    pub(super) fn may_vanish(&self) -> bool {
        matches!(self, Self::Empty(_) | Self::Unknown(Unknown { may_be_empty: true, .. }))
    }
}

impl FromIterator<Piece> for Value {
    fn from_iter<T: IntoIterator<Item = Piece>>(pieces: T) -> Self {
        let mut value = Self::default();
        pieces.into_iter().for_each(|piece| value.push(piece));
        value
    }
}

/// Text outside quotes, with its wildcards.
pub(super) fn with_wildcards(mut text: &str) -> Value {
    let mut value = Value::default();
    while let Some(at) = text.find(['*', '?', '[']) {
        let (before, rest) = text.split_at(at);
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "!^-_.".contains(c);
        let length = match rest.strip_prefix('[').map(|set| set.trim_start_matches(is_plain)) {
            Some(after) if after.starts_with(']') => Some(rest.len() - after.len() + 1),
            Some(_) => None,
            None => Some(1),
        };
        let (sign, after) = rest.split_at(length.unwrap_or(1));
        value.push(Piece::Text(before.to_owned()));
        value.push(if length.is_some() {
            Piece::Wildcard(sign.into())
        } else {
            Piece::Text(sign.into())
        });
        text = after;
    }
    value.push(Piece::Text(text.to_owned()));
    value
}
