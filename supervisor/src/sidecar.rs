//! The two questions that the supervisor has for the sidecar. Each is asked until there is an answer, since the
//! sidecar may not be listening yet, or may be starting again.

use std::time::Duration;

const RETRY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Sidecar {
    pub port: u16,
}

impl Sidecar {
    /// Returns once the game's Shutdown has recycled the server.
    pub fn await_end(self, number: u32) {
        self.ask(minreq::Method::Get, &format!("{number}/end"));
    }

    /// The number of the match after this one, if there is to be one.
    pub fn next_match(self, number: u32) -> Option<u32> {
        self.ask(minreq::Method::Post, &format!("{number}/next"))?.parse().ok()
    }

    fn ask(self, method: minreq::Method, path: &str) -> Option<String> {
        loop {
            let url = format!("http://127.0.0.1:{}/supervisor/matches/{path}", self.port);
            match minreq::Request::new(method.clone(), url).send() {
                Ok(answer) => return answer.as_str().ok().map(String::from),
                Err(_) => std::thread::sleep(RETRY),
            }
        }
    }
}
