//! Posts each turn of an incident to a URL, from a thread that no model waits for.

use std::sync::mpsc;
use std::time::Duration;

use eddy_stream::report::IncidentReport;

const WAITING: usize = 256;
const TRIES: u32 = 3;

pub struct Webhook {
    bodies: mpsc::SyncSender<String>,
    console_url: String,
}

impl Webhook {
    pub fn start(url: String, console_url: String) -> Self {
        let (sender, bodies) = mpsc::sync_channel::<String>(WAITING);
        let agent = crate::client::agent(&url, None, Some(Duration::from_secs(10)));
        std::thread::spawn(move || {
            for body in bodies {
                let is_taken = |attempt: u32| {
                    std::thread::sleep(Duration::from_secs(attempt.into()));
                    let response = agent.post(&url).content_type("application/json").send(&body);
                    response.is_ok_and(|response| response.status().is_success())
                };
                // The URL is often the secret, so neither it nor an error that may hold it is logged.
                if !(0..TRIES).any(is_taken) {
                    tracing::warn!("the webhook did not take an incident, in {TRIES} tries");
                }
            }
        });
        Self { bodies: sender, console_url }
    }

    pub fn post(&self, model: &str, text: &str, incident: &IncidentReport) {
        // Chat services show `text`, and would act on markup in it.
        let text = format!("{model}: {text}").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let url = format!("{}/#/models/{model}/incidents/{}", self.console_url, incident.id);
        let body = serde_json::json!({ "model": model, "text": format!("{text} {url}"), "url": url, "incident": incident });
        if self.bodies.try_send(body.to_string()).is_err() {
            tracing::warn!("the webhook is {WAITING} incidents behind, so one was dropped");
        }
    }
}
