//! The defaults and bounds for a call's times and sizes.

use std::time::Duration;

use sshops::Result;
use sshops::frontend::{Cap, MAX_OUTPUT, Settings, invalid};

pub struct Limits {
    pub max_output: usize,
    max_output_is_set: bool,
    command_timeout: Duration,
    max_timeout: Duration,
    pub terminal_timeout: Option<Duration>,
}

impl Limits {
    pub fn new(settings: &Settings) -> Self {
        Self {
            max_output: settings.max_output,
            max_output_is_set: settings.max_output_is_set,
            terminal_timeout: settings.terminal_timeout,
            command_timeout: settings.command_timeout.unwrap_or(Duration::from_secs(30)),
            max_timeout: settings.max_timeout.unwrap_or(Duration::from_secs(3600)),
        }
    }

    /// A command's `timeout` argument.
    pub fn timeout(&self, millis: Option<u64>) -> Result<Duration> {
        Ok(self.time("timeout", millis)?.unwrap_or(self.command_timeout))
    }

    /// An argument in milliseconds, such as `wait`.
    pub fn time(&self, name: &str, millis: Option<u64>) -> Result<Option<Duration>> {
        match millis.map(Duration::from_millis) {
            Some(time) if time > self.max_timeout => Err(invalid(format!(
                "{name} can be at most {} ms (SSH_MCP_MAX_TIMEOUT). Use a job for longer work",
                self.max_timeout.as_millis()
            ))),
            time => Ok(time),
        }
    }

    /// A `max_output` argument.
    pub fn cap(&self, bytes: Option<u64>) -> Result<Cap> {
        match bytes {
            None if self.max_output_is_set => Ok(self.max_output.into()),
            None => Ok(Cap::by_default(self.max_output)),
            Some(bytes @ 1..=MAX_OUTPUT) => Ok((bytes as usize).into()),
            Some(_) => Err(invalid(format!("max_output must be from 1 to {MAX_OUTPUT}"))),
        }
    }
}
