//! From nothing to a working host: aliases in the SSH config, and keys to log in with.
//!
//! ```no_run
//! # async fn run(client: sshops::Client) -> sshops::Result<()> {
//! client.add_alias("snow", "deploy@192.0.2.7:2222").await?;
//! let installed = client.host("snow").await?.install_key().await?;
//! println!("{} logs in", installed.fingerprint);
//! # Ok(()) }
//! ```

mod alias;
mod files;
mod install;
mod key;

pub use alias::{AddAlias, AliasChange};
pub use install::{InstallKey, InstalledKey};
