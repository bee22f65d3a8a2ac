//! Cron jobs and timers, and why one fails or can never run.

mod access;
mod command;
mod cron;
mod crontab;
mod flaw;
#[cfg(any(fuzzing, test))]
pub(crate) mod fuzzing;
mod job;
mod plan;
mod starters;
mod timers;
mod times;
mod words;

pub use job::ScheduledJob;
pub(crate) use plan::Plan;
