//! Who may do what.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode, header};

use crate::problem::Problem;
use crate::routes::PERSONALIZER;
use crate::settings::Token;

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum Role {
    Anyone,
    App,
    Admin,
}

/// A route that is not named here needs an admin.
fn role_for(method: &Method, route: &str) -> Role {
    match (method, route.strip_prefix("/v1/models/{name}").unwrap_or(route)) {
        (_, "/" | "/healthz" | "/readyz" | "/openapi.json") => Role::Anyone,
        (_, "/predict" | "/learn" | "/label" | "/decide" | "/reward" | "/prefer" | "/metrics")
        | (&Method::GET, "" | "/v1/models") => Role::App,
        _ if route.starts_with("/console/") => Role::Anyone,
        _ if route.starts_with(PERSONALIZER) => Role::App,
        _ => Role::Admin,
    }
}

#[derive(Debug, Clone)]
pub struct Gate {
    pub app: Option<Token>,
    pub admin: Option<Token>,
}

pub(crate) fn is_loopback(host: &Authority) -> bool {
    let name = host.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

impl Gate {
    pub fn admit(&self, method: &Method, route: &str, headers: &HeaderMap) -> Result<(), Problem> {
        let forbid = |detail: &str| Err(Problem::new(StatusCode::FORBIDDEN, detail));
        let host = headers.get(header::HOST).map(|host| host.as_bytes());
        if let Some(origin) = headers.get(header::ORIGIN).map(|origin| origin.as_bytes())
            && origin
                .strip_prefix(b"http://")
                .or(origin.strip_prefix(b"https://"))
                .is_none_or(|own| Some(own) != host)
        {
            return forbid("a page from another origin cannot use this server");
        }
        if self.app.is_none() && self.admin.is_none() {
            // A page can point a name of its own at loopback, and is then of the same origin.
            return match host
                .is_none_or(|host| Authority::try_from(host).is_ok_and(|host| is_loopback(&host)))
            {
                true => Ok(()),
                false => {
                    forbid("with no tokens set, the server answers only to localhost and loopback addresses")
                }
            };
        }
        let offered =
            headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(7));
        let offered = offered
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "))
            .map(|(_, token)| token.trim_ascii());
        let key = || headers.get("ocp-apim-subscription-key").filter(|_| route.starts_with(PERSONALIZER));
        let offered = offered.or_else(|| Some(key()?.as_bytes()));
        let holds = |token: &Option<Token>| {
            token.as_ref().zip(offered).is_some_and(|(token, offered)| token.is(offered))
        };
        match role_for(method, route) {
            Role::Anyone => Ok(()),
            _ if holds(&self.admin) => Ok(()),
            Role::App if holds(&self.app) => Ok(()),
            _ if holds(&self.app) => forbid("this needs the admin token"),
            _ => Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "this needs a token, as `Authorization: Bearer TOKEN`",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_machine_is_known_however_it_is_spelled() {
        let is_local = |host| is_loopback(&Authority::from_static(host));
        for host in ["localhost:7070", "LocalHost", "127.0.0.2:80", "[::1]:7070"] {
            assert!(is_local(host), "{host}");
        }
        for host in ["localhost.example", "192.0.2.1", "localhost@example.com"] {
            assert!(!is_local(host), "{host}");
        }
    }
}
