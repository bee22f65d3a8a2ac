//! `sshops-mcp`: the operations of sshops as MCP tools, over stdio.

mod arguments;
mod confirm;
mod options;
mod schema;
mod server;
mod stdin;
mod tool;
mod tools;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use rmcp::ServiceExt;
use sshops::frontend::{self, ErrorReport};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// After the end of input, calls that are about to finish may still answer.
const LAST_ANSWERS: Duration = Duration::from_millis(300);

fn main() -> ExitCode {
    let options = options::Options::parse();
    start_logging();
    let server = match options.into_server() {
        Ok(server) => server,
        Err(error) => {
            eprintln!("sshops-mcp: {}", ErrorReport::from(&error));
            return ExitCode::from(2);
        }
    };
    match frontend::run(serve(server)).unwrap_or_else(|error| Err(error.into())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("sshops-mcp: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn start_logging() {
    let wanted = std::env::var("RUST_LOG").ok().and_then(|filter| filter.parse().ok());
    let wanted = wanted.unwrap_or_else(|| Targets::new().with_default(LevelFilter::WARN));
    // Below this level rmcp prints whole messages, file content and stdin included.
    let discreet =
        Targets::new().with_default(LevelFilter::TRACE).with_target("rmcp", LevelFilter::WARN);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr))
        .with(wanted)
        .with(discreet)
        .init();
}

async fn serve(server: server::Server) -> anyhow::Result<()> {
    let (input, output) = rmcp::transport::io::stdio_pipes();
    let input_ended = CancellationToken::new();
    let input = stdin::Watched::new(input, input_ended.clone());
    let session = async {
        server.clone().serve((input, output)).await?.waiting().await?;
        anyhow::Ok(())
    };
    let result = tokio::select! {
        result = session => if input_ended.is_cancelled() { Ok(()) } else { result },
        _ = frontend::termination()? => Ok(()),
        () = async { input_ended.cancelled().await; tokio::time::sleep(LAST_ANSWERS).await } => Ok(()),
    };
    server.shut_down().await;
    result
}
