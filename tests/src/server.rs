//! A real server on a free port of loopback, and HTTP written by hand, so that any request can be made.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::{Scratch, Value};

#[track_caller]
pub fn wait_until<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(90), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub body: String,
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn is(&self, status: u16, words: &str) {
        assert!(self.status == status && self.body.contains(words), "{self:?}");
    }
}

/// `line` is the method and the path. `headers` come first, so they win over the usual ones.
pub fn request(address: &str, line: &str, headers: &[&str], body: &str) -> io::Result<Answer> {
    let usual = [format!("Host: {address}"), format!("Content-Length: {}", body.len())];
    let is_given =
        |header: &&String| headers.iter().any(|given| given.split(':').next() == header.split(':').next());
    let all =
        headers.iter().copied().chain(usual.iter().filter(|header| !is_given(header)).map(String::as_str));
    let (mut stream, mut text) = (TcpStream::connect(address)?, Vec::new());
    stream.write_all(
        format!(
            "{line} HTTP/1.0\r\n{}\r\n{body}",
            all.map(|header| format!("{header}\r\n")).collect::<String>()
        )
        .as_bytes(),
    )?;
    stream.read_to_end(&mut text)?;
    let text = String::from_utf8_lossy(&text);
    let (head, body) = text.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(Answer { status: head[9..12].parse().map_err(io::Error::other)?, body: body.into() })
}

/// It is killed when it is dropped.
pub struct Server {
    child: Child,
    pub address: String,
}

impl Scratch {
    pub fn serve(&self, flags: &str) -> Server {
        self.serve_by(self.command(&format!("serve --listen 127.0.0.1:0 {flags}")))
    }

    /// Its log is `server.log`.
    pub fn serve_by(&self, mut command: Command) -> Server {
        let mut child =
            command.stderr(std::fs::File::create(self.path("server.log")).unwrap()).spawn().unwrap();
        let log = wait_until("the server is ready", || {
            assert!(child.try_wait().unwrap().is_none(), "{}", self.read("server.log"));
            Some(self.read("server.log")).filter(|log| log.contains("ready"))
        });
        let port: String =
            log.split("127.0.0.1:").nth(1).unwrap().chars().take_while(char::is_ascii_digit).collect();
        Server { child, address: format!("127.0.0.1:{port}") }
    }
}

impl Server {
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn call(&self, line: &str, headers: &[&str], body: &str) -> Answer {
        request(&self.address, line, headers, body).unwrap()
    }

    /// Posts to a route of the model `m`.
    pub fn post(&self, route: &str, body: Value) -> Answer {
        self.call(&format!("POST /v1/models/m/{route}"), &[], &body.to_string())
    }

    pub fn post_csv(&self, query: &str, text: &str) -> Answer {
        self.call(&format!("POST /v1/models/m/learn{query}"), &["Content-Type: text/csv"], text)
    }

    pub fn put(&self, spec: Value) -> Answer {
        self.call("PUT /v1/models/m", &[], &spec.to_string())
    }

    pub fn state(&self) -> Value {
        self.call("GET /v1/models/m", &[], "").json()
    }

    pub fn terminate(mut self) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        self.child.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
