//! A plain JSON-RPC client, which shares no code with the server that it tests.

mod pipes;

use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use pipes::Pipes;

/// An MCP server running as a child process. A line on its stdout that is not JSON is a panic.
pub struct Mcp {
    child: Child,
    pipes: Pipes,
    stderr: NamedTempFile,
    unclaimed: Vec<Value>,
    last_id: u64,
    timeout: Duration,
}

/// The result of a tool call.
#[derive(Debug, Clone)]
pub struct ToolResult {
    /// `isError`.
    pub is_error: bool,
    /// The text blocks, joined by newlines.
    pub text: String,
    /// `structuredContent`, or null.
    pub data: Value,
}

impl ToolResult {
    /// Takes apart a whole `tools/call` response. A JSON-RPC error is a panic.
    #[track_caller]
    pub fn from_response(mut response: Value) -> Self {
        assert!(response["result"].is_object(), "expected a tool result, got {response}");
        let result = &mut response["result"];
        let blocks = result["content"].as_array().into_iter().flatten();
        let text = Vec::from_iter(blocks.filter_map(|block| block["text"].as_str())).join("\n");
        Self { is_error: result["isError"] == true, text, data: result["structuredContent"].take() }
    }
}

impl Mcp {
    /// Starts the server without a handshake. Takes a `Command` or a `&mut Command`.
    #[track_caller]
    pub fn spawn(mut command: impl std::borrow::BorrowMut<Command>) -> Self {
        let command = command.borrow_mut();
        let stderr = NamedTempFile::with_prefix("sshops-mcp-").expect("create a file for stderr");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(stderr.reopen().expect("open the file for stderr"));
        let mut child = command.spawn().unwrap_or_else(|e| panic!("cannot run {command:?}: {e}"));
        let pipes = Pipes::new(child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let timeout = Duration::from_secs(60);
        Self { child, pipes, stderr, unclaimed: vec![], last_id: 0, timeout }
    }

    /// Starts the server and shakes hands as a client with no capabilities.
    #[track_caller]
    pub fn start(command: impl std::borrow::BorrowMut<Command>) -> Self {
        let mut mcp = Self::spawn(command);
        mcp.initialize(json!({}));
        mcp
    }

    /// Shakes hands at revision 2025-11-25, and returns the whole response.
    #[track_caller]
    pub fn initialize(&mut self, capabilities: Value) -> Value {
        let params = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": capabilities,
            "clientInfo": {"name": "sshops-testkit", "version": "0"},
        });
        let response = self.request("initialize", params);
        assert!(response["result"].is_object(), "initialize failed: {response}");
        self.notify("notifications/initialized", Value::Null);
        response
    }

    /// Changes the deadline of each read and write from 60 seconds.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// Calls a tool and waits for its result.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> ToolResult {
        let id = self.send_call(tool, arguments);
        ToolResult::from_response(self.response(id))
    }

    /// Calls a tool without waiting, and returns the request's id.
    #[track_caller]
    pub fn send_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send_request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Sends a request and returns the whole response.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send_request(method, params);
        self.response(id)
    }

    /// Sends a request without waiting, and returns its id. Null `params` are left out.
    #[track_caller]
    pub fn send_request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method}), params);
        self.last_id
    }

    /// Sends a notification. Null `params` are left out.
    #[track_caller]
    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method}), params);
    }

    /// Answers a request that the server made.
    #[track_caller]
    pub fn reply(&mut self, request: &Value, result: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}), Value::Null);
    }

    #[track_caller]
    fn send(&mut self, mut message: Value, params: Value) {
        if !params.is_null() {
            message["params"] = params;
        }
        self.send_line(message.to_string());
    }

    /// Sends any bytes, followed by a newline.
    #[track_caller]
    pub fn send_line(&mut self, line: impl AsRef<[u8]>) {
        let line = [line.as_ref(), b"\n"].concat();
        if let Err(reason) = self.pipes.write(&line, Instant::now() + self.timeout) {
            panic!("cannot write to the MCP server: {reason}");
        }
    }

    /// Waits for the response to `id`, keeping other messages for later.
    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        let answers = |message: &Value| message["id"] == id && message.get("method").is_none();
        if let Some(index) = self.unclaimed.iter().position(answers) {
            return self.unclaimed.remove(index);
        }
        let deadline = Instant::now() + self.timeout;
        loop {
            match self.read(deadline) {
                message if answers(&message) => return message,
                message => self.unclaimed.push(message),
            }
        }
    }

    /// Takes the oldest message that nothing has claimed, waiting for one if need be.
    #[track_caller]
    pub fn next_message(&mut self) -> Value {
        if self.unclaimed.is_empty() {
            return self.read(Instant::now() + self.timeout);
        }
        self.unclaimed.remove(0)
    }

    /// The messages received so far that nothing has claimed, oldest first.
    pub fn messages(&mut self) -> &[Value] {
        self.unclaimed.extend(self.pipes.arrived().iter().map(|line| parse(line)));
        &self.unclaimed
    }

    #[track_caller]
    fn read(&mut self, deadline: Instant) -> Value {
        match self.pipes.read_line(deadline) {
            Ok(line) => parse(&line),
            Err(reason) => panic!("no message from the MCP server: {reason}"),
        }
    }

    /// Hangs up, as a client does when it quits.
    pub fn close_stdin(&mut self) {
        self.pipes.stdin = None;
    }

    /// The server's process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits for the server to exit, for at most 20 seconds.
    #[track_caller]
    pub fn wait_exit(&mut self) -> ExitStatus {
        crate::eventually("the MCP server exits", || {
            // A full pipe must not be what keeps it alive.
            self.messages();
            self.child.try_wait().expect("check on the MCP server").is_some()
        });
        self.child.wait().expect("collect the exit status")
    }

    /// What the server has written to stderr.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.stderr.path()).unwrap_or_default()).into_owned()
    }
}

fn parse(line: &[u8]) -> Value {
    serde_json::from_slice(line).unwrap_or_else(|error| {
        panic!("the MCP server's stdout is not JSON ({error}): {}", String::from_utf8_lossy(line))
    })
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- stderr of the MCP server ---\n{}", self.stderr());
        }
    }
}
