//! What a tool is: its arguments are a struct, whose doc comments are what the model reads.

use std::sync::{Arc, Mutex, OnceLock};

use futures::future::BoxFuture;
use rmcp::model::{JsonObject, ToolAnnotations};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sshops::frontend::{self, Cap, Grouped, PerHost, Recorder};
use sshops::fs::Fs;
use sshops::policy::Action;
use sshops::terminal::Terminal;
use sshops::tunnel::Tunnel;
use sshops::{Client, Host, Result};
use tokio::sync::watch;

use crate::confirm::Approval;
use crate::limits::Limits;
use crate::spool::Spool;
use crate::wording::WORDING;
use crate::{arguments, schema};

const CONFIRM: &str = "confirm";

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Reads,
    /// Adds something, and destroys nothing.
    Adds,
    /// May destroy something. Doing it twice is the same as once.
    Overwrites,
    /// May do anything.
    Acts,
}

pub trait Tool: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const TITLE: &str;
    const EFFECT: Effect;
    /// `None` for a tool that stays within this server.
    const ACTION: Option<Action>;
    type Output: Serialize + JsonSchema + Send;

    fn call(self, call: &Call) -> impl Future<Output = Result<Self::Output>> + Send;

    /// The text half of the result, which is complete by itself.
    fn text(output: &Self::Output) -> String;

    fn failed(_: &Self::Output) -> bool {
        false
    }
}

/// `about!(name, title, effect, action)` fills in a [`Tool`]'s constants.
macro_rules! about {
    ($name:literal, $title:literal, $effect:ident $(, $action:ident)?) => {
        const NAME: &str = $name;
        const TITLE: &str = $title;
        const EFFECT: $crate::tool::Effect = $crate::tool::Effect::$effect;
        const ACTION: Option<sshops::policy::Action> = [$(sshops::policy::Action::$action)?].first().copied();
    };
}

pub(crate) use about;

/// What lasts from call to call.
pub struct State {
    pub limits: Limits,
    pub spool: Arc<Spool>,
    pub recorder: Recorder<Spool>,
    pub tunnels: Mutex<Vec<Tunnel>>,
    /// For the latest jobs, by their ids: how far each one's log has been shown.
    pub jobs_seen: Mutex<Vec<(String, u64)>>,
    pub terminals: Mutex<Vec<Terminal>>,
}

/// What one call works with.
#[derive(Clone)]
pub struct Call {
    pub client: Client,
    pub state: Arc<State>,
    pub approval: Approval,
    /// Done, and in all. A tool that never sets it has its running time reported.
    pub progress: watch::Sender<Option<(u64, u64)>>,
}

impl Call {
    pub async fn host(&self, name: &str) -> Result<Host> {
        self.client.host(name).await
    }

    pub async fn files(&self, host: &str, sudo: Option<bool>, user: Option<&str>) -> Result<Fs> {
        Ok(frontend::files(&self.host(host).await?, sudo == Some(true), user))
    }

    /// Does `work` on the host, or on each that a pattern or a list names.
    pub async fn on_hosts<T: Serialize, F: IntoFuture<Output = Result<T>>>(
        &self,
        hosts: &str,
        work: impl Fn(Host) -> F,
    ) -> Result<PerHost<T>> {
        Ok(match frontend::names_many(hosts) {
            true => PerHost::Many(Grouped::new(self.client.each([hosts], work).await?, &WORDING)),
            false => PerHost::One(work(self.host(hosts).await?).await?),
        })
    }

    /// A result that is cut shrinks, unless the call has named a size in some way.
    pub fn cap_unless(&self, names_size: bool) -> Result<Cap> {
        if names_size { Ok(self.cap().into()) } else { self.state.limits.cap(None) }
    }

    pub fn cap(&self) -> usize {
        self.state.limits.max_output
    }
}

pub struct Reply {
    pub text: String,
    pub data: Value,
    pub failed: bool,
}

/// A [`Tool`] with its type erased.
pub struct Entry {
    pub name: &'static str,
    title: &'static str,
    pub effect: Effect,
    pub action: Option<Action>,
    /// The flag that keeps it from being listed and called.
    pub withheld_by: Option<&'static str>,
    /// Made on first use, to keep the start quick.
    input: OnceLock<schema::Input>,
    make_input: fn() -> schema::Input,
    make_output: fn() -> JsonObject,
    run: for<'a> fn(JsonObject, &'a Call) -> BoxFuture<'a, Result<Reply>>,
}

impl Entry {
    pub fn of<T: Tool>() -> Self {
        Self {
            name: T::NAME,
            title: T::TITLE,
            effect: T::EFFECT,
            action: T::ACTION,
            withheld_by: None,
            input: OnceLock::new(),
            make_input: schema::input::<T>,
            make_output: schema::output::<T::Output>,
            run: |arguments, call| {
                Box::pin(async move {
                    let output = arguments::parse::<T>(arguments)?.call(call).await?;
                    Ok(Reply {
                        text: T::text(&output),
                        failed: T::failed(&output),
                        data: json!(output),
                    })
                })
            },
        }
    }

    fn input(&self) -> &schema::Input {
        self.input.get_or_init(|| {
            let mut input = (self.make_input)();
            if self.can_be_held() {
                let mut confirm = json!({"type": "string"});
                if self.name == "ssh_exec" {
                    confirm["description"] = json!("The token of a call that was held");
                }
                input.schema["properties"][CONFIRM] = confirm;
            }
            input
        })
    }

    /// Such a tool takes the second look's token.
    fn can_be_held(&self) -> bool {
        use Action::*;
        let holds = |action| {
            matches!(action, Exec | JobStart | Terminal | TerminalSend | Change)
                || matches!(action, Write | Edit | Remove | Upload | Download)
        };
        self.action.is_some_and(holds)
    }

    pub async fn run(&self, given: JsonObject, call: &Call) -> Result<Reply> {
        let mut arguments = arguments::normalise(given, &self.input().schema)?;
        let client = match arguments.remove(CONFIRM) {
            Some(Value::String(token)) => call.client.confirming(token),
            // Such as `true`. The call is then held again, with its token.
            Some(other) => call.client.confirming(other.to_string()),
            None => call.client.clone(),
        };
        let client = frontend::for_call(&client, arguments.get("sudo").and_then(Value::as_bool));
        let call = Call { client, ..call.clone() };
        let mut reply = (self.run)(arguments, &call).await?;
        let note =
            frontend::engine_sudo_note(&call.client).filter(|_| reply.data["sudo_used"] != true);
        if let (Some(note), Some(data)) = (note, reply.data.as_object_mut()) {
            reply.text += &format!("\n[{note}]");
            data.insert("sudo_used".to_owned(), true.into());
        }
        Ok(reply)
    }

    pub fn describe(&self, text_only: bool) -> rmcp::model::Tool {
        let hints = ToolAnnotations::with_title(self.title)
            .read_only(self.effect == Effect::Reads)
            .destructive(matches!(self.effect, Effect::Overwrites | Effect::Acts))
            .idempotent(matches!(self.effect, Effect::Reads | Effect::Overwrites))
            .open_world(self.action.is_some());
        let input = self.input();
        let tool =
            rmcp::model::Tool::new(self.name, input.description.clone(), input.schema.clone())
                .with_title(self.title)
                .with_annotations(hints);
        if text_only { tool } else { tool.with_raw_output_schema(Arc::new((self.make_output)())) }
    }
}
