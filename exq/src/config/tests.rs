use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;

use super::*;

fn env(variables: &[(&str, &str)]) -> Result<Config> {
    Config::default().with_variables(variables.iter().copied())
}

fn file(json: &serde_json::Value) -> Result<Config, String> {
    serde_json::from_str(&json.to_string()).map_err(|error| error.to_string())
}

/// The value in force, as it is shown, and its origin.
fn in_force(config: &Config, name: &str) -> (String, Origin) {
    let (_, value, origin) = config.in_force().find(|(setting, ..)| setting.name == name).unwrap();
    (value, origin)
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from: {text}");
    }
}

#[test]
fn the_docs_list_every_setting_with_its_default() {
    let docs = include_str!("../../../docs/settings.md");
    let mut rows = docs.lines().skip_while(|line| !line.starts_with("|---")).skip(1);
    for (setting, default, _) in Config::default().in_force() {
        let cells: Vec<_> = rows.next().unwrap().split(" | ").collect();
        assert_eq!(cells[0], format!("| `{}`", setting.name));
        assert!(setting.help.starts_with(char::is_uppercase) && setting.help.ends_with('.'));
        if cells[1].starts_with('`') {
            let documented = env(&[(&setting.variable(), cells[1].trim_matches('`'))]).unwrap();
            assert_eq!(in_force(&documented, setting.name).0, default, "{}", setting.name);
        }
    }
    assert_eq!(rows.next(), Some(""), "the docs list a setting that doesn't exist");
}

#[test]
fn every_setting_has_a_method_that_sets_it() {
    let config = Config::default()
        .url("memory://")
        .namespace("Shop")
        .mode(Mode::ApiEnqueuer)
        .queues(["a"])
        .concurrency(7)
        .pools([Pool::strict(2, ["a"])])
        .max_retries(0)
        .dead_max_jobs(1)
        .dead_timeout(Duration::new(400 * 86_400 + 1, 1))
        .batch_retention(Duration::from_secs(60))
        .lazy_connect(true)
        .scheduler_enable(false)
        .scheduler_poll_interval(Duration::from_millis(20))
        .cron_catch_up(Duration::ZERO)
        .shutdown_timeout(Duration::ZERO)
        .exit_on_second_signal(false)
        .node_id("n")
        .heartbeat_enable(false)
        .heartbeat_interval(Duration::from_micros(1500))
        .missed_heartbeats_allowed(2)
        .max_crashes(4)
        .max_job_size(1024)
        .max_held_size(4096)
        .maxmemory_allowance(2048)
        .unique_tokens(UniqueTokens::ElixirAtoms)
        .resque_queues(["r", "s"])
        .redis_timeout(Duration::from_secs(90))
        .wait_for_replicas(2)
        .password_file("word")
        .credentials_refresh(Duration::from_secs(5))
        .tls_verify(false)
        .tls_ca_file("ca.pem")
        .tls_cert_file("cert.pem")
        .tls_key_file("key.pem")
        .sentinel_username("u")
        .sentinel_password("p")
        .log_format(LogFormat::Json)
        .probe_listen("[::1]:1");
    assert!(config.in_force().all(|(.., origin)| origin == Origin::Code));
    assert_eq!(
        config.in_force().map(|(_, value, _)| value).collect::<Vec<_>>().join("|"),
        "memory://|Shop|api,enqueuer|a|7|strict 2: a|0|1|400d 1s 1ns|1m|false|20ms|0s|0s|false|n|false|\
         1ms 500us|2|4|1024|4096|2048|elixir-atoms|r,s|1m 30s|true|2|word|5s|false|ca.pem|cert.pem|key.pem|\
         u|***|json|[::1]:1"
    );
    assert_eq!(config.resolve().unwrap().sentinel_password.unwrap().expose(), "p");
}

#[test]
fn later_sources_win_and_each_value_remembers_its_origin() {
    let config = file(&json!({"max_retries": 1, "max_crashes": 1})).unwrap().node_id("a");
    let variables = [("EXQ_MAX_RETRIES", "2"), ("EXQ_CONCURRENCY", "2")];
    let mut config = config.with_variables(variables).unwrap();
    config.set(Setting::named("concurrency").unwrap(), "3", Origin::Flag).unwrap();

    let variable = Origin::Environment("EXQ_MAX_RETRIES".into());
    assert_eq!(in_force(&config, "namespace"), ("exq".into(), Origin::Default));
    assert_eq!(in_force(&config, "node_id"), ("a".into(), Origin::Code));
    assert_eq!(in_force(&config, "max_crashes"), ("1".into(), Origin::File));
    assert_eq!(in_force(&config, "max_retries"), ("2".into(), variable));
    assert_eq!(in_force(&config, "concurrency"), ("3".into(), Origin::Flag));

    let refused = config.set(Setting::named("max_retries").unwrap(), "x", Origin::Flag);
    assert!(refused.unwrap_err().to_string().starts_with("--max-retries: "));
}

#[test]
fn the_url_is_exq_url_else_redis_url() {
    let url = |variables| env(variables).unwrap().resolve().unwrap().url.expose().to_owned();
    assert_eq!(url(&[("EXQ_URL", "redis://a"), ("REDIS_URL", "redis://b")]), "redis://a");
    assert_eq!(url(&[("REDIS_URL", " redis://:Pw@B\r")]), "redis://:Pw@B");
    assert_eq!(url(&[("EXQ_URL", ""), ("REDIS_URL", "redis://b")]), "redis://b");
}

#[test]
fn an_empty_variable_is_unset_except_the_namespace() {
    let config = env(&[("EXQ_NAMESPACE", ""), ("EXQ_QUEUES", "\r"), ("EXQ_MAX_RETRIES", "")]);
    let settings = config.unwrap().resolve().unwrap();
    assert_eq!((&*settings.namespace, settings.queues, settings.max_retries), ("", None, 25));
}

#[test]
fn untidy_text_reads_as_tidy_text_does() {
    for (name, typed, read) in [
        ("namespace", "\u{feff} Shop\r", "Shop"),
        ("mode", " Enqueuer , API\r", "api,enqueuer"),
        ("queues", " Mail = 10 , a:b c,x=UNLIMITED\r", "Mail=10,a:b c,x=unlimited"),
        ("concurrency", "Unlimited ", "unlimited"),
        (
            "pools",
            "\u{feff} STRICT  10 : a , b:c\r\n\r\nWeighted 2: d = 3,e;",
            "strict 10: a, b:c; weighted 2: d=3, e=1",
        ),
        ("pools", "None\r", "none"),
        ("scheduler_enable", "FALSE\r", "false"),
        ("shutdown_timeout", " 1 MIN 30S", "1m 30s"),
        ("redis_timeout", "1.5s", "1s 500ms"),
        ("heartbeat_interval", "250MS", "250ms"),
        ("max_job_size", "16 MiB", "16777216"),
        ("max_job_size", "1mb", "1048576"),
        ("max_job_size", "1024", "1024"),
        ("max_held_size", "1 GiB", "1073741824"),
        ("tls_ca_file", " My CA.pem\r", "My CA.pem"),
        ("log_format", "JSON", "json"),
        ("probe_listen", " LocalHost:8081\r", "127.0.0.1:8081"),
    ] {
        let variable = format!("\u{feff}EXQ_{}", name.to_uppercase());
        assert_eq!(in_force(&env(&[(&variable, typed)]).unwrap(), name).0, read);
        assert_eq!(in_force(&file(&json!({name: typed})).unwrap(), name).0, read);
    }
}

#[test]
fn a_bad_variable_is_named_with_its_value_and_what_is_accepted() {
    for (variable, value, accepted) in [
        ("EXQ_CONCURRENCY", "0", "`unlimited`"),
        ("EXQ_CONCURRENCY", "-1", "from 1"),
        ("EXQ_SHUTDOWN_TIMEOUT", "25", "with a unit"),
        ("EXQ_HEARTBEAT_INTERVAL", "0s", "from 1ms"),
        ("EXQ_DEAD_TIMEOUT", "6M", "`months`"),
        ("EXQ_DEAD_TIMEOUT", "18446744073709551615s 1000000000ns", "to 36500d"),
        ("EXQ_MAX_RETRIES", "2.5", "whole number"),
        ("EXQ_MAX_CRASHES", "0", "from 1"),
        ("EXQ_MAX_JOB_SIZE", "257mb", "256 MiB"),
        ("EXQ_MAX_JOB_SIZE", "18446744073709551615kb", "256 MiB"),
        ("EXQ_MAX_JOB_SIZE", "1 é", "256 MiB"),
        ("EXQ_MODE", "default,api", "`enqueuer`"),
        ("EXQ_SCHEDULER_ENABLE", "maybe", "`true`"),
        ("EXQ_LOG_FORMAT", "xml", "`json`"),
        ("EXQ_NAMESPACE", "a\u{1b}b", "control"),
    ] {
        let error = env(&[(variable, value)]).unwrap_err().to_string();
        assert_mentions(&error, &[&format!("{variable}: "), &format!("{value:?}"), accepted]);
    }
}

#[test]
fn a_bad_value_in_code_is_reported_when_the_config_is_used() {
    let new = Config::default;
    for (config, parts) in [
        (new().concurrency(0), ["concurrency: ", "\"0\""]),
        (new().pools([Pool::strict(1, ["a", "a"])]), ["pools: ", "listed twice"]),
        (new().url(" "), ["url: ", "memory://"]),
        (new().node_id(""), ["node_id: ", "not empty"]),
        (new().shutdown_timeout(Duration::MAX), ["shutdown_timeout: ", "365d"]),
        (new().redis_timeout(Duration::ZERO), ["redis_timeout: ", "\"0s\""]),
        (new().queue("mail", -1), ["\"mail\"", "\"-1\""]),
        (new().queues(["a", "b"]).queue("a", 1), ["queues: ", "\"a\" twice"]),
        (new().queues(["a", ""]), ["queues: ", "not empty"]),
        (new().queues(["q".repeat(1025)]), ["queues: ", "1,024 bytes"]),
        (new().tls_cert_file("c"), ["tls_cert_file: ", "`tls_key_file`"]),
        (env(&[("EXQ_TLS_KEY_FILE", "k")]).unwrap(), ["EXQ_TLS_KEY_FILE: ", "`tls_cert_file`"]),
    ] {
        assert_mentions(&config.resolve().unwrap_err().to_string(), &parts);
    }
}

#[cfg(unix)]
#[test]
fn only_a_path_may_be_other_than_utf8() {
    use std::os::unix::ffi::OsStrExt;

    let bytes = std::ffi::OsStr::from_bytes(b"\xff");
    let with = |name| Config::default().with_variables([(name, bytes), ("UNRELATED", bytes)]);
    assert_eq!(with("EXQ_TLS_CA_FILE").unwrap().resolve().unwrap().tls_ca_file.unwrap(), bytes);
    assert_mentions(&with("EXQ_QUEUES").unwrap_err().to_string(), &["EXQ_QUEUES", "UTF-8"]);
}

#[test]
fn queues_replaces_the_list_and_queue_adds_to_it() {
    let queues = |config: Config| config.resolve().unwrap().queues.unwrap();
    let from_env = || env(&[("EXQ_QUEUES", "a=1,b")]).unwrap();
    assert_eq!(queues(from_env().queues([("x=1,y", 2_usize)])), [("x=1,y", 2).into()]);
    assert_eq!(queues(from_env().queue("c", 3)), [("a", 1).into(), "b".into(), ("c", 3).into()]);
    assert_eq!(queues(from_env().queues(Vec::<String>::new())), []);
}

#[test]
fn a_file_may_use_its_natural_forms() {
    for (name, value, read) in [
        ("concurrency", json!(5), "5"),
        (
            "pools",
            json!([{"concurrency": 2, "strict": ["b", "a"]}, {"weighted": {"c": 3}, "concurrency": 4}]),
            "strict 2: b, a; weighted 4: c=3",
        ),
        ("pools", json!(["strict 2: a"]), "strict 2: a"),
        ("heartbeat_enable", json!(false), "false"),
        ("max_retries", json!(null), "25"),
        ("mode", json!(["api", "enqueuer"]), "api,enqueuer"),
        ("queues", json!(["a=1", " b "]), "a=1,b"),
        ("queues", json!({"a": 1, "name": "unlimited"}), "a=1,name=unlimited"),
        ("queues", json!([["a", 1], {"name": "b", "concurrency": 2}, {"name": "c"}]), "a=1,b=2,c"),
    ] {
        assert_eq!(in_force(&file(&json!({name: value})).unwrap(), name).0, read);
    }
}

#[test]
fn a_mistake_in_a_file_is_named_with_its_line() {
    for (entry, parts) in [
        (r#""concurency": 1"#, ["`concurency`", "did you mean `concurrency`?"]),
        (r#""zzz": 1"#, ["`zzz`", "url, namespace"]),
        (r#""dead_timeout": 60"#, ["dead_timeout: ", "with a unit"]),
        (r#""namespace": 1.10"#, ["namespace: ", "in quotes"]),
        (r#""namespace": ["a"]"#, ["namespace: ", "a list"]),
        (r#""queues": ["mail", 10]"#, ["queues: ", "mail=10"]),
        (r#""queues": [{"name": "a", "limit": 1}]"#, ["queues: ", "`concurrency`"]),
        (r#""queues": "a,,b""#, ["queues: ", "not empty"]),
        (r#""mode": "api", "mode": "api""#, ["duplicate", "`mode`"]),
    ] {
        let error = serde_json::from_str::<Config>(&format!("{{\r\n{entry}}}")).unwrap_err();
        assert_mentions(&error.to_string(), &parts);
        assert_eq!(error.line(), 2);
    }
}

#[test]
fn an_unknown_variable_gets_a_warning_without_its_value() {
    struct Log(Arc<Mutex<Vec<u8>>>);
    impl std::io::Write for Log {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().write(bytes)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let bytes = Arc::new(Mutex::new(Vec::new()));
    let sink = Arc::clone(&bytes);
    let logger = tracing_subscriber::fmt().json().flatten_event(true);
    let logger = logger.with_writer(move || Log(Arc::clone(&sink))).finish();

    let variables = ["EXQ_QUEUE", "EXQ_REDIS_URL", "exq_mode", "EXQ_ZZZ", "EXQ_NODE_ID", "HOME"];
    let read = || env(&variables.map(|name| (name, "hunter2")));
    assert!(tracing::subscriber::with_default(logger, read).is_ok());

    let log = String::from_utf8(bytes.lock().clone()).unwrap();
    let events = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let warned: serde_json::Value =
        events.map(|event| vec![event["variable"].clone(), event["nearest"].clone()]).collect();
    let expected = serde_json::json!([
        ["EXQ_QUEUE", "EXQ_QUEUES"],
        ["EXQ_REDIS_URL", "EXQ_URL"],
        ["EXQ_ZZZ", null],
        ["exq_mode", "EXQ_MODE"],
    ]);
    assert_eq!(warned, expected);
    assert!(!log.contains("hunter2"));
}

#[test]
fn no_password_is_ever_shown() {
    for (url, shown) in [
        ("redis://host:1/2", "redis://host:1/2"),
        ("rediss://user:hunter2@[::1]:1", "rediss://***@[::1]:1"),
        ("redis+sentinel://:a@b/hunter2@h:1,h:2/main", "redis+sentinel://***@h:1,h:2/main"),
        ("unix:///r.sock?pass=hunter2", "unix:///r.sock?***"),
        ("unix:///r.sock?pass=a@hunter2", "***"),
        ("redis://user:hunter2", "***"),
        ("user:hunter2@host", "***"),
    ] {
        let config = Config::default().url(url).sentinel_password("hunter2");
        let settings = config.resolve().unwrap();
        assert_eq!((settings.url.expose(), &*settings.url.to_string()), (url, shown));
        assert!(!format!("{config:?} {settings:?}").contains("hunter2"));
    }
}

#[test]
fn concurrency_comes_from_integers_and_text() {
    assert_eq!(Concurrency::from(10).checked("c").unwrap().get(), 10);
    assert_eq!(Concurrency::from(usize::MAX), Concurrency::UNLIMITED);
    assert_eq!(" unlimited".parse::<Concurrency>().unwrap().get(), usize::MAX);
    assert_mentions(&Concurrency::from(-3).checked("c").unwrap_err().to_string(), &["c: ", "-3"]);
}

#[test]
fn each_mode_allows_what_it_names() {
    for (text, allows) in [
        ("default", (true, true, true)),
        ("enqueuer", (false, true, false)),
        ("api", (false, false, true)),
        ("api,enqueuer", (false, true, true)),
    ] {
        let mode: Mode = text.parse().unwrap();
        assert_eq!(mode.to_string(), text);
        assert_eq!((mode.works(), mode.enqueues(), mode.inspects()), allows);
    }
}

#[test]
fn the_settings_for_peers_are_read_as_people_type_them() {
    let typed = [("EXQ_RESQUE_QUEUES", " mail , a:b\r"), ("EXQ_UNIQUE_TOKENS", "Elixir_Atoms ")];
    let settings = env(&typed).unwrap().resolve().unwrap();
    assert_eq!(settings.resque_queues, ["mail", "a:b"]);
    assert_eq!(settings.unique_tokens, UniqueTokens::ElixirAtoms);

    for (variable, value, accepted) in [
        ("EXQ_RESQUE_QUEUES", "mail=10", "names without limits"),
        ("EXQ_RESQUE_QUEUES", "a,,b", "not empty"),
        ("EXQ_UNIQUE_TOKENS", "exq", "`elixir`"),
    ] {
        let error = env(&[(variable, value)]).unwrap_err().to_string();
        assert_mentions(&error, &[variable, accepted]);
    }
}

#[test]
fn pools_that_could_be_misread_are_refused() {
    for (value, cause) in [
        (json!("10: a, b"), "strict 10: reset"),
        (json!("strict: a"), "strict 10: reset"),
        (json!("fair 10: a"), "`strict` or `weighted`"),
        (json!("strict 0: a"), "concurrency of a pool"),
        (json!("strict 2:"), "has no queue"),
        (json!("strict 2: a,"), "not empty"),
        (json!("strict 2: a=3"), "has no weights"),
        (json!("weighted 2: a=0"), "from 1 to"),
        (json!("weighted 2: a=x"), "a whole number"),
        (json!("strict 2: a; weighted 3: a"), "listed twice"),
        (json!("strict 2: a, weighted 3: b"), "`;`"),
        (json!([{"concurrency": 2, "strict": {"b": null, "a": null}}]), "a list"),
        (json!([{"concurrency": 2, "queues": ["a"]}]), "`strict` or `weighted`"),
    ] {
        let error = file(&json!({ "pools": value })).unwrap_err().to_string();
        assert!(error.contains(cause), "{value}: {error}");
    }
}
