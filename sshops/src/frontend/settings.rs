//! The `SSH_MCP_*` variables.

use std::path::PathBuf;
use std::time::Duration;

use super::invalid;
use crate::error::{Result, err};
use crate::{Client, ClientBuilder};

/// The most that `max_output` may ask for.
pub const MAX_OUTPUT: u64 = 16 << 20;

/// A variable's name, and the value of the flag that stands for it.
pub type Variable = (&'static str, Option<String>);

#[derive(Clone)]
pub struct Settings {
    pub max_output: usize,
    pub command_timeout: Duration,
    max_timeout: Duration,
    config_path: Option<String>,
    connect_timeout: Option<Duration>,
    operation_timeout: Option<Duration>,
    idle_timeout: Option<Duration>,
    secret_command: Option<String>,
}

impl Settings {
    /// A flag wins over its variable, and a blank value means the default.
    pub fn load(flags: &[Variable], default_max_output: u64) -> Result<Self> {
        let text = |name: &str| {
            let flag = flags
                .iter()
                .find(|(variable, _)| *variable == name)
                .and_then(|(_, value)| value.clone());
            let value =
                flag.or_else(|| Some(std::env::var_os(name)?.to_string_lossy().into_owned()));
            value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let number = |name: &str, unit: &str| {
            let parse = |value: String| {
                value.parse::<u64>().ok().filter(|&number| number > 0).ok_or_else(|| {
                    err!(Config, "{name} must be a positive whole number of {unit}, not {value:?}")
                })
            };
            text(name).map(parse).transpose()
        };
        let time =
            |name| number(name, "milliseconds").map(|millis| millis.map(Duration::from_millis));
        let max_output = number("SSH_MCP_MAX_OUTPUT", "bytes")?.unwrap_or(default_max_output);
        if max_output > MAX_OUTPUT {
            return Err(err!(Config, "SSH_MCP_MAX_OUTPUT can be at most {MAX_OUTPUT}"));
        }
        Ok(Self {
            max_output: max_output as usize,
            command_timeout: time("SSH_MCP_COMMAND_TIMEOUT")?.unwrap_or(Duration::from_secs(30)),
            max_timeout: time("SSH_MCP_MAX_TIMEOUT")?.unwrap_or(Duration::from_secs(3600)),
            config_path: text("SSH_CONFIG_PATH"),
            connect_timeout: time("SSH_MCP_CONNECTION_TIMEOUT")?,
            operation_timeout: time("SSH_MCP_OPERATION_TIMEOUT")?,
            idle_timeout: time("SSH_MCP_IDLE_TIMEOUT")?,
            secret_command: text("SSH_MCP_SECRET_COMMAND"),
        })
    }

    pub fn client(&self) -> ClientBuilder {
        let mut builder = Client::builder();
        builder = self.config_path.iter().fold(builder, ClientBuilder::ssh_config);
        builder = self.secret_command.iter().fold(builder, ClientBuilder::secret_command);
        builder = self.connect_timeout.into_iter().fold(builder, ClientBuilder::connect_timeout);
        builder =
            self.operation_timeout.into_iter().fold(builder, ClientBuilder::operation_timeout);
        self.idle_timeout.into_iter().fold(builder, ClientBuilder::idle_timeout)
    }

    /// The SSH config with all that it includes, and the secret command.
    pub fn own_files(&self) -> Vec<PathBuf> {
        let mut files: Vec<_> =
            self.config_path.iter().chain(&self.secret_command).map(PathBuf::from).collect();
        if let Ok(client) = self.client().build() {
            // Listing the aliases reads every file.
            let _ = super::aliases(&client);
            files.extend(client.config().paths());
        }
        files
    }

    /// A `timeout` or `wait` argument.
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
    pub fn cap(&self, bytes: Option<u64>) -> Result<usize> {
        match bytes {
            None => Ok(self.max_output),
            Some(bytes @ 1..=MAX_OUTPUT) => Ok(bytes as usize),
            Some(_) => Err(invalid(format!("max_output must be from 1 to {MAX_OUTPUT}"))),
        }
    }
}
