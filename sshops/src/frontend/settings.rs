//! The `SSH_MCP_*` variables. A bad one stops either frontend from starting.

use std::time::Duration;

use super::Optional;
use crate::error::{Result, bail, err};
use crate::{Client, ClientBuilder, Transport};

/// The most that any cap on output may be.
pub const MAX_OUTPUT: u64 = 16 << 20;

/// Reads variables. It holds their names with the values of the flags that stand for them.
///
/// A flag wins over its variable, and a blank value means the default.
pub struct Variables<'a>(pub &'a [(&'static str, Option<String>)]);

impl Variables<'_> {
    fn text(&self, name: &str) -> Option<String> {
        let flag = self.0.iter().find(|(variable, _)| *variable == name);
        let flag = flag.and_then(|(_, value)| value.clone());
        let value = flag.or_else(|| Some(std::env::var_os(name)?.to_string_lossy().into_owned()));
        value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn number(&self, name: &str, unit: &str) -> Result<Option<u64>> {
        let parse = |value: String| {
            value.parse::<u64>().ok().filter(|&number| number > 0).ok_or_else(|| {
                err!(Config, "{name} must be a positive whole number of {unit}, not {value:?}")
            })
        };
        self.text(name).map(parse).transpose()
    }

    fn time(&self, name: &str) -> Result<Option<Duration>> {
        Ok(self.number(name, "milliseconds")?.map(Duration::from_millis))
    }
}

#[derive(Clone)]
pub struct Settings {
    pub max_output: usize,
    /// A flag or a variable named it.
    pub max_output_is_set: bool,
    pub command_timeout: Option<Duration>,
    pub max_timeout: Option<Duration>,
    pub terminal_timeout: Option<Duration>,
    config_path: Option<String>,
    transport: Option<Transport>,
    connect_timeout: Option<Duration>,
    operation_timeout: Option<Duration>,
    idle_timeout: Option<Duration>,
    pub secret_command: Option<String>,
}

impl Settings {
    pub fn load(variables: &Variables<'_>, default_max_output: u64) -> Result<Self> {
        let max_output =
            variables.number("SSH_MCP_MAX_OUTPUT", "bytes")?.unwrap_or(default_max_output);
        if max_output > MAX_OUTPUT {
            bail!(Config, "SSH_MCP_MAX_OUTPUT can be at most {MAX_OUTPUT}");
        }
        Ok(Self {
            max_output: max_output as usize,
            max_output_is_set: variables.text("SSH_MCP_MAX_OUTPUT").is_some(),
            command_timeout: variables.time("SSH_MCP_COMMAND_TIMEOUT")?,
            max_timeout: variables.time("SSH_MCP_MAX_TIMEOUT")?,
            terminal_timeout: variables.time("SSH_MCP_TERMINAL_TIMEOUT")?,
            config_path: variables.text("SSH_CONFIG_PATH"),
            transport: variables.text("SSH_MCP_TRANSPORT").map(|text| text.parse()).transpose()?,
            connect_timeout: variables.time("SSH_MCP_CONNECTION_TIMEOUT")?,
            operation_timeout: variables.time("SSH_MCP_OPERATION_TIMEOUT")?,
            idle_timeout: variables.time("SSH_MCP_IDLE_TIMEOUT")?,
            secret_command: variables.text("SSH_MCP_SECRET_COMMAND"),
        })
    }

    pub fn client(&self) -> ClientBuilder {
        Client::builder()
            .with(self.config_path.as_ref(), ClientBuilder::ssh_config)
            .with(self.secret_command.as_ref(), ClientBuilder::secret_command)
            .with(self.transport, ClientBuilder::transport)
            .with(self.connect_timeout, ClientBuilder::connect_timeout)
            .with(self.operation_timeout, ClientBuilder::operation_timeout)
            .with(self.idle_timeout, ClientBuilder::idle_timeout)
    }
}
