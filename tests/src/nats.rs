//! A real cluster of nats-server, on free ports of loopback.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::{Value, request, wait_until};

struct Node {
    /// For clients, for the other nodes, and for monitoring.
    ports: [u16; 3],
    child: Option<Child>,
}

/// Its servers are killed when it is dropped.
pub struct Nats {
    nodes: Vec<Node>,
    folder: TempDir,
}

impl Nats {
    pub fn start(size: usize) -> Self {
        let listeners: Vec<_> = (0..3 * size).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
        let ports: Vec<_> =
            listeners.into_iter().map(|listener| listener.local_addr().unwrap().port()).collect();
        let nodes = ports.as_chunks().0.iter().map(|&ports| Node { ports, child: None }).collect();
        let mut nats = Self { nodes, folder: TempDir::new().unwrap() };
        (0..size).for_each(|node| nats.revive(node));
        nats
    }

    pub fn revive(&mut self, node: usize) {
        let [client, route, monitor] = self.nodes[node].ports;
        let mut command = Command::new("nats-server");
        command.args(["--addr", "127.0.0.1", "--jetstream", "--name", &format!("n{node}")]);
        command.args(["--port", &client.to_string(), "--http_port", &monitor.to_string(), "--store_dir"]);
        command.arg(self.folder.path().join(node.to_string())).stderr(Stdio::null());
        if self.nodes.len() > 1 {
            command.args([
                "--cluster_name",
                "test",
                "--cluster",
                &format!("nats://127.0.0.1:{route}"),
                "--routes",
                &self.urls_at(1),
            ]);
        }
        self.nodes[node].child = Some(command.spawn().expect("nats-server is installed"));
        wait_until("nats-server listens", || TcpStream::connect(("127.0.0.1", client)).ok());
    }

    pub fn kill(&mut self, node: usize) {
        if let Some(mut child) = self.nodes[node].child.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }

    fn urls_at(&self, port: usize) -> String {
        self.nodes
            .iter()
            .map(|node| format!("nats://127.0.0.1:{}", node.ports[port]))
            .collect::<Vec<_>>()
            .join(",")
    }

    pub fn urls(&self) -> String {
        self.urls_at(0)
    }

    /// What a live node says of a stream.
    pub fn stream(&self, name: &str) -> Option<Value> {
        let node = self.nodes.iter().find(|node| node.child.is_some())?;
        let all =
            request(&format!("127.0.0.1:{}", node.ports[2]), "GET /jsz?accounts=true&streams=true", &[], "")
                .ok()?
                .json();
        let accounts = all["account_details"].as_array()?.iter();
        accounts
            .filter_map(|account| account["stream_detail"].as_array())
            .flatten()
            .find(|stream| stream["name"] == name)
            .cloned()
    }

    pub fn leader_of(&self, stream: &str) -> usize {
        wait_until("the stream has a leader", || {
            self.stream(stream)?["cluster"]["leader"].as_str()?.strip_prefix('n')?.parse().ok()
        })
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        (0..self.nodes.len()).for_each(|node| self.kill(node));
    }
}
