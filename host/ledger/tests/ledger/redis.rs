//! Redis when it restarts, hangs, fills up or asks for proof.

use std::process::Command;

use witgate_ledger::{Store, StoreError, open_with};
use witgate_runtime::ledger::{Counter, Step, Window};

use crate::server::{Redis, have};
use crate::steps::{T0, counter, limited, patient, spend, step, used, wait_until, with_timeout};

fn calls() -> Counter {
    counter("calls", Window::Fixed(60))
}

fn refusal(store: &dyn Store) -> String {
    store.apply(&step(T0, limited(&calls(), 1, 99))).unwrap_err().to_string()
}

#[test]
fn a_step_is_one_round_trip() {
    let Some(redis) = Redis::start() else { return };
    let store = open_with(&redis.url(), &patient()).unwrap();
    let entries = ["a", "b", "c"].map(|name| limited(&counter(name, Window::Month), 1, 99));
    let step = Step::new(T0, "alice", entries.into());
    store.apply(&step).unwrap();

    let mut monitor = ::redis::Client::open(redis.url()).unwrap().get_connection().unwrap();
    ::redis::cmd("MONITOR").exec(&mut monitor).unwrap();
    store.apply(&step).unwrap();
    store.get_record("end").unwrap();
    let seen = std::iter::repeat_with(|| format!("{:?}", monitor.recv_response().unwrap()));
    let sent = seen.take_while(|line| !line.contains("MGET")).filter(|line| !line.contains("lua]"));
    assert_eq!(sent.filter(|line| !line.contains("PING")).count(), 1);
}

#[test]
fn a_restart_costs_no_call_and_no_count() {
    let durable = ["--port", "PORT", "--appendonly", "yes", "--appendfsync", "always"];
    let Some(mut redis) = Redis::with(&durable) else { return };
    let store = open_with(&redis.url(), &patient()).unwrap();
    assert!(spend(&*store, &calls(), T0, 1, 2));
    redis.restart();
    assert!(spend(&*store, &calls(), T0, 1, 2));
    redis.query::<()>(&["SCRIPT", "FLUSH"]);
    assert!(!spend(&*store, &calls(), T0, 1, 2));
}

#[test]
fn a_store_opens_while_redis_is_down_and_works_once_it_is_up() {
    let Some(mut redis) = Redis::start() else { return };
    redis.kill();
    let store = open_with(&redis.url(), &patient()).unwrap();
    assert!(store.ping().unwrap_err().to_string().contains(&redis.url()));
    let for_the_agent = refusal(&*store);
    assert!(for_the_agent.contains("refused") && !for_the_agent.contains("127.0.0.1"));
    redis.restart();
    assert!(spend(&*store, &calls(), T0, 1, 1));
}

#[test]
fn a_step_that_timed_out_is_not_sent_again() {
    let Some(redis) = Redis::start() else { return };
    let store = open_with(&redis.url(), &with_timeout(1500)).unwrap();
    assert!(spend(&*store, &calls(), T0, 1, 99));
    redis.signal("STOP");
    assert!(refusal(&*store).contains("did not answer in time"));
    redis.signal("CONT");
    wait_until(|| store.ping().is_ok());
    // Redis may still have run the one copy that it was sent.
    assert!((1..=2).contains(&used(&*store, &calls(), T0)));
}

#[test]
fn a_full_redis_refuses_a_step_whole() {
    let Some(redis) = Redis::start() else { return };
    let store = open_with(&redis.url(), &patient()).unwrap();
    assert!(spend(&*store, &calls(), T0, 1, 99));
    redis.query::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(refusal(&*store).contains("OOM"));
    assert_eq!(used(&*store, &calls(), T0), 1);
}

#[test]
fn keys_outlive_their_window_by_the_servers_own_clock() {
    let Some(redis) = Redis::start() else { return };
    let store = open_with(&redis.url(), &patient()).unwrap();
    let lives = || -> Vec<i64> {
        let mut keys: Vec<String> = redis.query(&["KEYS", "witgate:1:*"]);
        keys.sort();
        keys.iter().map(|key| redis.query(&["TTL", key])).collect()
    };
    assert!(spend(&*store, &calls(), T0, 1, 9));
    assert!(matches!(lives()[..], [600..=1260, 600..=1260]), "{:?}", lives());
    assert!(spend(&*store, &counter("ever", Window::Lifetime), T0, 1, 9));
    assert!(spend(&*store, &counter("month", Window::Month), T0, 1, 9));
    assert!(matches!(lives()[..], [600..=1260, -1, 1_000_000..=3_000_000, -1]), "{:?}", lives());
}

#[test]
fn a_newer_format_is_refused() {
    let Some(redis) = Redis::start() else { return };
    redis.query::<()>(&["SET", "witgate:format", "2"]);
    let Err(error @ StoreError::Format { .. }) = open_with(&redis.url(), &patient()) else {
        panic!("it was opened");
    };
    assert!(error.to_string().contains("has ledger format 2"));
}

#[test]
fn a_password_is_sent_and_never_shown() {
    let Some(redis) = Redis::with(&["--port", "PORT", "--requirepass", "p@ss/1"]) else { return };
    let open =
        |user: &str| open_with(&format!("redis://{user}127.0.0.1:{}/3", redis.port), &patient());
    for user in [":p%40ss%2F1@", "default:p%40ss%2F1@"] {
        assert!(spend(&*open(user).unwrap(), &calls(), T0, 1, 9));
    }
    let wrong = refusal(&*open(":hunter2@").unwrap());
    assert!(wrong.contains("WRONGPASS") && !wrong.contains("hunter2"), "{wrong}");
    assert!(refusal(&*open("").unwrap()).contains("NOAUTH"));
}

#[test]
fn the_documented_acl_is_enough() {
    let Some(redis) = Redis::start() else { return };
    let rules = "ACL SETUSER gate on >pw ~witgate:* +@read +@write +@scripting +@connection +info";
    redis.query::<()>(&rules.split(' ').collect::<Vec<_>>());
    let store = open_with(&redis.url().replace("//", "//gate:pw@"), &patient()).unwrap();
    assert!(spend(&*store, &calls(), T0, 1, 9));
    assert_eq!(store.counters(T0).unwrap().len(), 1);
    assert_eq!(
        (store.reset(&calls()), store.swap_record("a", None, Some("b"), Some(60_000))),
        (Ok(true), Ok(true))
    );
    assert_eq!(store.records("").unwrap().len(), 1);
}

#[test]
fn tls_trusts_only_the_named_authority() {
    if !have("openssl") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    for name in ["ours", "theirs"] {
        let made = Command::new("openssl")
            .args("req -x509 -nodes -newkey rsa:2048 -days 1 -subj /CN=test".split(' '))
            .args([
                "-addext",
                "subjectAltName=IP:127.0.0.1",
                "-addext",
                "basicConstraints=CA:false",
            ])
            .args(["-keyout", &path(&format!("{name}.key")), "-out", &path(name)])
            .output();
        assert!(made.unwrap().status.success());
    }
    let (certificate, key) = (path("ours"), path("ours.key"));
    let ports = ["--port", "0", "--tls-port", "PORT", "--tls-auth-clients", "no"];
    let files = ["--tls-cert-file", &certificate, "--tls-key-file", &key];
    let Some(mut redis) = Redis::with(&[&ports[..], &files].concat()) else { return };
    let url = format!("rediss://127.0.0.1:{}", redis.port);
    let open = |ca: &str| open_with(&format!("{url}?ca={}", path(ca)), &patient());

    let store = open("ours").unwrap();
    assert!(spend(&*store, &calls(), T0, 1, 9));
    assert!(refusal(&*open("theirs").unwrap()).contains("certificate"));
    assert!(matches!(open("ours.key"), Err(StoreError::Location(_))));
    redis.restart();
    assert!(spend(&*store, &calls(), T0, 1, 9));
}
