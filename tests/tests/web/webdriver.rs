//! Just enough of WebDriver to drive Chromium. `chromedriver` and `chromium` must be on the `PATH`.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use exq_harness::{DEADLINE, Port, Process, eventually};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const ENTER: char = '\u{e007}';

pub struct Browser {
    session: String,
    _driver: Process,
    _port: Port,
    _profile: TempDir,
}

impl Browser {
    pub fn start(scripts: bool) -> Self {
        let (port, profile) = (Port::reserve(), TempDir::new().unwrap());
        let driver =
            Process::spawn(Command::new("chromedriver").arg(format!("--port={}", port.number())));
        driver.wait_for_line("started successfully");

        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
                     --disable-background-networking --disable-component-update \
                     --disable-dev-shm-usage --window-size=1280,900";
        let mut args: Vec<_> = flags.split_whitespace().map(str::to_owned).collect();
        args.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        args.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium doesn't start as root with its sandbox on.
        if profile.path().metadata().unwrap().uid() == 0 {
            args.push("--no-sandbox".into());
        }
        let path = std::env::var_os("PATH").unwrap();
        let mut candidates =
            std::env::split_paths(&path).map(|directory| directory.join("chromium"));
        let binary = candidates.find(|file| file.is_file()).expect("no `chromium` on the PATH");
        let prefs = json!({"profile.managed_default_content_settings.javascript": if scripts { 1 } else { 2 }});
        let options = json!({"binary": binary, "args": args, "prefs": prefs});

        let url = format!("http://127.0.0.1:{}/session", port.number());
        let reply =
            post(&url, &json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": options}}}));
        let session = format!("{url}/{}", reply.unwrap()["sessionId"].as_str().unwrap());
        Self { session, _driver: driver, _port: port, _profile: profile }
    }

    pub fn open(&self, url: &str) {
        self.call("url", &json!({"url": url})).unwrap();
    }

    /// Clicks the first element that an XPath finds, once there is one.
    pub fn click(&self, xpath: &str) {
        self.act(xpath, "click", &json!({}));
    }

    pub fn type_into(&self, xpath: &str, text: &str) {
        self.act(xpath, "value", &json!({"text": text}));
    }

    /// Says yes to a question, and gives its text.
    pub fn confirm(&self) -> String {
        let text = eventually("a question", || {
            answer(minreq::get(format!("{}/alert/text", self.session))).ok()
        });
        self.call("alert/accept", &json!({})).unwrap();
        text.as_str().unwrap().to_owned()
    }

    pub fn back(&self) {
        self.call("back", &json!({})).unwrap();
    }

    pub fn reload(&self) {
        self.call("refresh", &json!({})).unwrap();
    }

    /// Rests the pointer on an element, once that takes clicks.
    pub fn point_at(&self, xpath: &str) {
        let middle = format!(
            "(it => {{ it.scrollIntoView({{block: 'nearest'}});
                const box = it.getBoundingClientRect();
                const at = [box.x + box.width / 2, box.y + box.height / 2].map(Math.round);
                return it.contains(document.elementFromPoint(...at)) && at;
            }})(document.evaluate({}, document, null, 9).singleNodeValue)",
            json!(xpath)
        );
        let at = eventually(xpath, || self.evaluate(&middle).as_array().cloned());
        self.mouse(&[json!({"type": "pointerMove", "x": at[0], "y": at[1]})]);
    }

    /// Clicks so many times wherever the pointer is, whatever the page does meanwhile.
    pub fn click_here(&self, times: usize) {
        let button = |kind| json!({"type": kind, "button": 0});
        let click =
            [button("pointerDown"), button("pointerUp"), json!({"type": "pause", "duration": 100})];
        self.mouse(&vec![click; times].concat());
    }

    fn mouse(&self, actions: &[Value]) {
        self.call(
            "actions",
            &json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}),
        )
        .unwrap();
    }

    /// A command of Chromium's own protocol.
    pub fn devtools(&self, command: &str, params: &Value) {
        self.call("goog/cdp/execute", &json!({"cmd": command, "params": params})).unwrap();
    }

    #[track_caller]
    pub fn waits_until(&self, expression: &str) {
        eventually(expression, || self.evaluate(expression) == true);
    }

    pub fn text(&self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn sees(&self, text: &str) {
        eventually(text, || {
            let shown = self.evaluate("document.body?.innerText");
            shown.as_str().is_some_and(|shown| shown.contains(text))
        });
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        let script = json!({"script": format!("return {expression}"), "args": []});
        self.call("execute/sync", &script).unwrap_or_else(|error| error)
    }

    /// Tries again if a live update has replaced the element.
    fn act(&self, xpath: &str, action: &str, body: &Value) {
        eventually(xpath, || {
            let found = self.call("element", &json!({"using": "xpath", "value": xpath})).ok()?;
            let id = found.as_object()?.values().next()?.as_str()?;
            self.call(&format!("element/{id}/{action}"), body).ok()
        });
    }

    fn call(&self, command: &str, body: &Value) -> Result<Value, Value> {
        post(&format!("{}/{command}", self.session), body)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = minreq::delete(&self.session).with_timeout(DEADLINE.as_secs()).send();
    }
}

fn post(url: &str, body: &Value) -> Result<Value, Value> {
    answer(minreq::post(url).with_body(body.to_string()))
}

fn answer(request: minreq::Request) -> Result<Value, Value> {
    let response = request.with_timeout(2 * DEADLINE.as_secs()).send().unwrap();
    let value = serde_json::from_slice::<Value>(response.as_bytes()).unwrap()["value"].take();
    if response.status_code == 200 { Ok(value) } else { Err(value) }
}
