//! A real Redis on loopback.

use std::fs::read_to_string;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::steps::wait_until;

pub struct Redis {
    pub port: u16,
    pub folder: TempDir,
    arguments: Vec<String>,
    child: Option<Child>,
}

/// Whether a program is installed. Its absence skips a test, except in CI.
pub fn have(program: &str) -> bool {
    let found = Command::new(program).arg("--version").output().is_ok();
    if !found {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{program} is not installed");
        eprintln!("skipped: {program} is not installed");
    }
    found
}

impl Redis {
    pub fn start() -> Option<Self> {
        Self::with(&["--port", "PORT"])
    }

    /// `PORT` in the arguments becomes a free port.
    pub fn with(arguments: &[&str]) -> Option<Self> {
        if !have("redis-server") {
            return None;
        }
        let arguments = arguments.iter().map(ToString::to_string).collect();
        let mut redis = Self { port: 0, folder: TempDir::new().unwrap(), arguments, child: None };
        // Another test can take the port between finding it and listening on it.
        wait_until(|| {
            redis.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            redis.launch()
        });
        Some(redis)
    }

    fn launch(&mut self) -> bool {
        let log = self.folder.path().join("log");
        let child = Command::new("redis-server")
            .args(["--bind", "127.0.0.1", "--save", "", "--dir"])
            .arg(self.folder.path())
            .args(self.arguments.iter().map(|each| each.replace("PORT", &self.port.to_string())))
            .stdout(std::fs::File::create(&log).unwrap())
            .stderr(Stdio::null())
            .spawn();
        let child = self.child.insert(child.unwrap());
        let ready = || read_to_string(&log).unwrap().contains("Ready to accept connections");
        wait_until(|| ready() || child.try_wait().unwrap().is_some());
        ready()
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn query<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        let mut connection = redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        redis::cmd(words[0]).arg(&words[1..]).query(&mut connection).unwrap()
    }

    pub fn signal(&self, name: &str) {
        let command = format!("kill -{name} {}", self.child.as_ref().unwrap().id());
        assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            child.wait().unwrap();
        }
    }

    pub fn restart(&mut self) {
        self.kill();
        wait_until(|| self.launch());
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}
