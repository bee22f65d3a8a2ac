//! sshops beside OpenSSH's own clients, against one real sshd. Run it with `scripts/bench`.

mod chart;
mod data;
mod line;
mod peak;
mod report;
mod rig;
mod rows;
mod samples;

use anyhow::{Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use rig::Rig;
use rows::ROWS;

/// Measures the release builds of sshops beside OpenSSH's own clients.
#[derive(Parser)]
#[command(name = "scripts/bench")]
struct Args {
    /// Run just these rows
    #[arg(long, value_name = "ROW", num_args = 1.., value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(ROWS.iter().map(|row| row.0)))]
    only: Vec<String>,
    /// Use small sizes and few rounds: enough to see that it works, too little to judge by
    #[arg(long)]
    quick: bool,
    /// Put the results in docs/performance.md and docs/performance.svg
    #[arg(long, conflicts_with_all = ["only", "quick"])]
    write: bool,
}

fn main() -> Result<()> {
    if std::env::args_os().nth(1).is_some_and(|word| word == peak::FLAG) {
        return peak::serve();
    }
    let args = Args::parse();
    let page = args.write.then(report::Page::open).transpose()?;

    let (mut lines, mut failed) = (vec![], vec![]);
    for &(name, row) in ROWS {
        if !args.only.is_empty() && !args.only.iter().any(|only| only == name) {
            continue;
        }
        let started = std::time::Instant::now();
        match Rig::start(args.quick).and_then(|rig| row(&rig)) {
            Ok(measured) => {
                eprintln!("{name} ({:.0?})", started.elapsed());
                measured.iter().for_each(|line| eprintln!("  {}", line.cells().join(" | ")));
                lines.extend(measured);
            }
            Err(error) => {
                eprintln!("{name} failed: {error:#}");
                failed.push(name);
            }
        }
    }

    let results = report::results(&lines);
    println!("\n{results}");
    ensure!(failed.is_empty(), "rows that failed: {}", failed.join(", "));
    page.map_or(Ok(()), |page| page.write(&results, &chart::draw(&lines)))
}
