//! Asks the person to approve a call, through elicitation in either protocol era.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use rmcp::model::{
    CallToolRequestParams, ElicitRequest, ElicitRequestParams, ElicitationAction,
    ElicitationSchema, InputRequest, InputRequiredResult, ProtocolVersion,
};
use rmcp::service::{Peer, RequestContext, RoleServer};
use sshops::policy::Confirmer;
use sshops::{Error, ErrorKind, Result};
use tokio::sync::mpsc;

const PATIENCE: Duration = Duration::from_secs(600);
const MAX_OPEN: usize = 64;
const KEY: &str = "approval";

fn form(question: &str) -> ElicitRequestParams {
    ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: question.to_owned(),
        requested_schema: ElicitationSchema::new(Default::default()),
    }
}

pub enum Asker {
    Unable,
    /// Up to revision 2025-11-25, the server sends a request of its own.
    ByRequest(Peer<RoleServer>),
    /// From 2026-07-28, the call ends with the question, and the client repeats it with the answer.
    ByRetry {
        answered: Option<(String, bool)>,
        unanswered: mpsc::Sender<String>,
    },
}

impl Confirmer for Asker {
    fn confirm<'a>(&'a self, question: &'a str) -> BoxFuture<'a, Result<bool>> {
        let refusal = move |why: &str| {
            Error::new(
                ErrorKind::Policy,
                format!(
                    "a person must approve this, and {why}, so nothing was done. The question \
                     was: {question}"
                ),
            )
        };
        Box::pin(async move {
            match self {
                Self::Unable => Err(refusal("this MCP client cannot ask (it lacks elicitation)")),
                Self::ByRequest(peer) => {
                    match tokio::time::timeout(PATIENCE, peer.create_elicitation(form(question)))
                        .await
                    {
                        Ok(Ok(answer)) => Ok(answer.action == ElicitationAction::Accept),
                        _ => Err(refusal("no answer came")),
                    }
                }
                Self::ByRetry { answered: Some((asked, approved)), .. } if asked == question => {
                    Ok(*approved)
                }
                Self::ByRetry { unanswered, .. } => {
                    let _ = unanswered.send(question.to_owned()).await;
                    std::future::pending().await
                }
            }
        })
    }
}

struct Open {
    token: String,
    call: u64,
    question: String,
    asked: Instant,
}

/// Questions that await a retry. An answer counts once, and only for the call that raised it.
#[derive(Default)]
pub struct Questions(Mutex<VecDeque<Open>>, RandomState);

/// A digest of the call under a key that the client does not know, whatever the order of its
/// arguments.
fn identity(key: &RandomState, request: &CallToolRequestParams) -> u64 {
    key.hash_one((&request.name, &request.arguments))
}

impl Questions {
    /// A question that cannot be put during the call goes to `unanswered`.
    pub fn asker(
        &self,
        request: &CallToolRequestParams,
        context: &RequestContext<RoleServer>,
        unanswered: mpsc::Sender<String>,
    ) -> Asker {
        let elicitation =
            context.client_capabilities().and_then(|capabilities| capabilities.elicitation.clone());
        if elicitation.is_none_or(|modes| modes.form.is_none() && modes.url.is_some()) {
            return Asker::Unable;
        }
        if context
            .protocol_version()
            .is_none_or(|version| version.as_str() < ProtocolVersion::V_2026_07_28.as_str())
        {
            return Asker::ByRequest(context.peer.clone());
        }
        Asker::ByRetry { answered: self.take_answer(request), unanswered }
    }

    fn take_answer(&self, request: &CallToolRequestParams) -> Option<(String, bool)> {
        let (token, answer) =
            (request.request_state.as_ref()?, request.input_responses.as_ref()?.get(KEY)?);
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let position = all.iter().position(|open| open.token == *token)?;
        let open = all.remove(position).filter(|open| {
            open.call == identity(&self.1, request) && open.asked.elapsed() < PATIENCE
        })?;
        Some((open.question, answer["action"] == "accept"))
    }

    pub fn put(&self, request: &CallToolRequestParams, question: String) -> InputRequiredResult {
        let token = uuid::Uuid::new_v4().to_string();
        let ask = InputRequest::Elicitation(ElicitRequest::new(form(&question)));
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.truncate(MAX_OPEN - 1);
        all.push_front(Open {
            token: token.clone(),
            call: identity(&self.1, request),
            question,
            asked: Instant::now(),
        });
        InputRequiredResult::new(Some([(KEY.to_owned(), ask)].into()), Some(token))
    }
}
