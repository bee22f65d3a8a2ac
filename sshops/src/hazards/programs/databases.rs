//! Programs and statements that drop or empty a database or a table.

use std::collections::HashMap;

use super::invocation::{Effects, Invocation};
use super::options::Options;
use crate::hazards::hazard::Harm;
use crate::hazards::value::Value;
use crate::util::is_listed;

const SQL_CLIENTS: &str = "psql pgcli mysql mariadb mycli sqlite3 sqlite duckdb clickhouse-client clickhouse cockroach sqlcmd cqlsh influx";
const QUERY_OPTIONS: &str = "-c -e -q -Q --command --execute --query --eval";
/// A program, or the script that it runs, and the words with which it starts a database afresh.
/// Words that are joined by `+` count only together.
const RESETS: [(&str, &str); 14] = [
    ("supabase", "db+reset"),
    ("drizzle-kit", "push+--force"),
    ("alembic", "downgrade+base"),
    ("sequelize", "db:drop db:migrate:undo:all"),
    ("npm", "db:reset db:drop"),
    ("pnpm", "db:reset db:drop"),
    ("yarn", "db:reset db:drop"),
    ("prisma", "reset --force-reset --accept-data-loss"),
    ("artisan", "migrate:fresh migrate:refresh migrate:reset db:wipe"),
    (
        "rails",
        "db:drop db:drop:all db:reset db:purge db:migrate:reset db:schema:load db:truncate_all",
    ),
    (
        "rake",
        "db:drop db:drop:all db:reset db:purge db:migrate:reset db:schema:load db:truncate_all",
    ),
    ("manage.py", "flush reset_db"),
    ("console", "doctrine:database:drop doctrine:schema:drop"),
    ("mix", "ecto.drop ecto.reset"),
];
const RUN_SCRIPTS: &str = "php python python3 bundle yarn pnpm npm uv poetry";
const MAX_STATEMENTS: usize = 10;

fn harm(statement: impl std::fmt::Display) -> Harm {
    Harm::Certain(format!("runs {statement:.120}. What the database holds was not measured"))
}

pub(super) fn examine(
    it: &Invocation,
    name: &str,
    files: &HashMap<String, Value>,
    effects: &mut Effects,
) {
    let (texts, options) = (
        it.texts(),
        Options::anywhere(
            it.arguments(),
            "-h -U -u -P -d -a -n -f --file --host --username --user",
        ),
    );
    let last = options.texts().pop().unwrap_or_default();
    let mut queries = |has_own: bool| {
        // As in `-tAc`.
        let ends_in_query = |text: &String| {
            let flags = text.strip_prefix('-').and_then(|it| it.strip_suffix(['c', 'e']));
            flags.is_some_and(|flags| flags.chars().all(|flag| "AtqXwNBsr".contains(flag)))
        };
        let is_given = has_own
            || texts.iter().any(ends_in_query)
            || (name == "psql" && options.value("-f --file").is_some_and(|it| it.sketch() != "-"))
            || texts.iter().any(|text| QUERY_OPTIONS.split(' ').any(|it| text.starts_with(it)));
        let file = options.value("-f --file").and_then(|path| files.get(&it.path(path).shown()));
        let input = if is_given || options.has("-l -V --list") {
            None
        } else {
            it.commands_on_input(effects)
        };
        let arguments = texts.iter().map(|text| without_option(text).to_owned());
        Vec::from_iter(arguments.chain(input.into_iter().chain(file).map(Value::shown)))
    };
    let found = match name {
        _ if is_listed(name, SQL_CLIENTS) => {
            let has_own = is_listed(name, "sqlite3 sqlite duckdb") && options.operands.len() > 1;
            queries(has_own).iter().flat_map(|query| in_sql(query)).collect()
        }
        "mongo" | "mongosh" => {
            queries(false).iter().flat_map(|query| in_javascript(query)).collect()
        }
        "redis-cli" | "valkey-cli" | "keydb-cli" => {
            let command =
                Options::leading(it.arguments(), "-h -p -s -a -n -u --user --pass").texts();
            let lines = if command.is_empty() { queries(false) } else { command[..1].to_vec() };
            lines.iter().flat_map(|query| in_redis(query)).collect()
        }
        "dropdb" | "pg_dropcluster" => vec![harm(format!("{name} {last}"))],
        "mysqladmin" | "mariadb-admin" if texts.iter().any(|it| it == "drop") => {
            vec![harm(format!("{name} drop {last}"))]
        }
        "pg_restore" if options.has("-c --clean") && options.has("-d --dbname") => {
            vec![harm("pg_restore --clean")]
        }
        "mongorestore" if options.has("--drop") => vec![harm("mongorestore --drop")],
        _ => {
            let scripts = texts.iter().take(if is_listed(name, RUN_SCRIPTS) { 3 } else { 0 });
            let names =
                Vec::from_iter(scripts.filter_map(|it| it.rsplit('/').next()).chain([name]));
            let resets = RESETS.iter().filter(|(program, _)| names.contains(program));
            let found = resets.filter_map(|(program, words)| {
                let is_given = |word: &str| texts.iter().any(|text| text == word);
                Some((program, words.split(' ').find(|it| it.split('+').all(is_given))?))
            });
            found
                .map(|(program, words)| {
                    harm(format!("{program} {}, which drops data", words.replace('+', " ")))
                })
                .collect()
        }
    };
    effects.harms.extend(found);
}

/// The value in `--command=…` or `-e…`.
fn without_option(word: &str) -> &str {
    let value = word.strip_prefix("--").and_then(|rest| rest.split_once('='));
    match value.filter(|(name, _)| !name.contains(char::is_whitespace)) {
        Some((_, value)) => value,
        None if word.starts_with("-e") || word.starts_with("-c") => &word[2..],
        None => word,
    }
}

/// For a text that goes to a program which is not known.
pub(in crate::hazards) fn in_any_query(text: &str) -> Vec<Harm> {
    // In a shell, `truncate` takes an option and a file.
    let sql = if text.trim_start().starts_with("truncate -") { Vec::new() } else { in_sql(text) };
    let script =
        text.lines().filter(|line| line.trim_start().starts_with("db.")).flat_map(in_javascript);
    sql.into_iter().chain(script).chain(in_redis(text)).collect()
}

fn in_redis(text: &str) -> Vec<Harm> {
    let commands = text.lines().filter_map(|line| line.split_whitespace().next());
    commands
        .map(str::to_uppercase)
        .filter(|it| is_listed(it, "FLUSHALL FLUSHDB"))
        .map(harm)
        .collect()
}

fn in_javascript(text: &str) -> Vec<Harm> {
    let text = text.replace(char::is_whitespace, "");
    let calls = [".dropDatabase()", ".drop()", ".deleteMany({})", ".remove({})"];
    calls.into_iter().filter(|call| text.contains(call)).map(|call| harm(&call[1..])).collect()
}

fn in_sql(text: &str) -> Vec<Harm> {
    let code = without_strings_and_comments(text);
    let destroys = |statement: &Vec<&str>| {
        let words = Vec::from_iter(statement.iter().map(|word| word.to_uppercase()));
        match Vec::from_iter(words.iter().map(String::as_str))[..] {
            ["DROP", kind, _, ..] => {
                is_listed(kind, "DATABASE SCHEMA TABLE TABLES KEYSPACE OWNED MEASUREMENT")
            }
            ["TRUNCATE", _, ..] => true,
            ["DELETE", "FROM", _, ref rest @ ..] => {
                match rest.iter().position(|it| it.starts_with("WHERE") || *it == "LIMIT") {
                    Some(at) => {
                        rest[at] == "WHERE" && is_listed(&rest[at + 1..].concat(), "1 1=1 TRUE")
                    }
                    None => true,
                }
            }
            _ => false,
        }
    };
    let statements = code.split(';').map(|statement| Vec::from_iter(statement.split_whitespace()));
    let mut temporary = std::collections::HashSet::new();
    let lasts = |statement: &Vec<&str>| {
        let text = statement.join(" ").to_uppercase().replace('(', " (");
        let words = text.split(' ').filter(|it| !is_listed(it, "IF NOT EXISTS TABLE FROM"));
        match Vec::from_iter(words)[..] {
            ["CREATE", "TEMP" | "TEMPORARY", name, ..] => _ = temporary.insert(name.to_owned()),
            ["DROP", name] => return !temporary.remove(name),
            ["TRUNCATE" | "DELETE", name] => return !temporary.contains(name),
            _ => {}
        }
        true
    };
    statements
        .filter(lasts)
        .filter(destroys)
        .take(MAX_STATEMENTS)
        .map(|words| harm(words.join(" ")))
        .collect()
}

/// A client's own commands, such as `\c shop`, count as comments.
fn without_strings_and_comments(mut text: &str) -> String {
    let mut code = String::new();
    while let Some(c) = text.chars().next() {
        let is_line_start = code.is_empty() || code.ends_with('\n');
        let skipped = [("--", "\n"), ("/*", "*/"), ("'", "'"), ("\\", "\n")]
            .into_iter()
            .chain([("#", "\n"), (".", "\n")].into_iter().filter(|_| is_line_start))
            .find_map(|(start, end)| Some((text.strip_prefix(start)?, end)));
        match skipped {
            Some((rest, end)) => {
                let mut is_escaped = false;
                let at = rest.char_indices().map(|(at, _)| at).find(|&at| {
                    let ends = !is_escaped && rest[at..].starts_with(end);
                    is_escaped = end == "'" && !is_escaped && rest[at..].starts_with('\\');
                    ends
                });
                text = at.map_or("", |at| &rest[at + end.len()..]);
                code += if end == "'" { "''" } else { "\n" };
            }
            None => {
                code.push(c);
                text = &text[c.len_utf8()..];
            }
        }
    }
    code
}
