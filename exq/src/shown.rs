//! A job as people see it, in the dashboard, on the command line and in a search.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::run::Registry;
use crate::wire::Payload;

/// The jobs through which Rails sends every mail. Their arguments begin with the mailer, its method and
/// a way of delivery.
const MAILERS: [&str; 3] = [
    "ActionMailer::MailDeliveryJob",
    "ActionMailer::DeliveryJob",
    "ActionMailer::Parameterized::DeliveryJob",
];
/// The jobs of Sidekiq's `delay`. Their one argument is YAML, which begins with a class and a method.
const DELAYED: &str = "Sidekiq::Extensions::Delayed";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Argument {
    /// The name of its parameter, if this program has the job.
    pub name: Option<&'static str>,
    /// That parameter's type, as it was written.
    pub type_name: Option<&'static str>,
    /// Its value, [unescaped].
    pub json: String,
}

/// The job's class or, if that only wraps a call, what it calls.
pub(crate) fn class(job: &Payload<'_>) -> String {
    let call = job.call();
    let texts =
        || items(&call.args).into_iter().map_while(|it| serde_json::from_str(it.get()).ok());
    let called = match &*call.class {
        class if MAILERS.contains(&class) => {
            let mut texts = texts();
            texts
                .next()
                .zip(texts.next())
                .map(|(mailer, method): (String, _)| format!("{mailer}#{method}"))
        }
        class if class.starts_with(DELAYED) => texts().next().and_then(|yaml| delayed_call(&yaml)),
        // An abridged wrapper can't be opened.
        class if class.ends_with("Wrapper") => job.field("wrapped"),
        _ => None,
    };
    job.field("display_class").or(called).unwrap_or_else(|| call.class.to_string())
}

fn delayed_call(yaml: &str) -> Option<String> {
    let mut lines = yaml.lines().skip(1);
    let target = lines.next()?.strip_prefix("- !ruby/")?.split('\'').nth(1)?;
    Some(format!("{target}.{}", lines.next()?.strip_prefix("- :")?))
}

/// Its arguments in order, named if this program has a job of its class.
pub(crate) fn arguments(job: &Payload<'_>) -> Vec<Argument> {
    let call = job.call();
    let own = Registry::global().ok().and_then(|registry| registry.find(&call.class));
    let params = own.map(|own| own.spec.params).unwrap_or_default();
    let mut values = items(&call.args);
    if own.is_none() && MAILERS.contains(&&*call.class) && values.len() >= 3 {
        values.drain(..3);
        if let [options] = values[..]
            && let Some(args) = field(options.get(), "args")
        {
            values = items(args.get()).into_iter().chain(field(options.get(), "params")).collect();
        }
    }
    let argument = |(index, value): (usize, &RawValue)| Argument {
        name: params.get(index).map(|param| param.name),
        type_name: params.get(index).map(|param| param.type_name),
        json: unescaped(value.get()).into_owned(),
    };
    values.into_iter().enumerate().map(argument).collect()
}

/// `order_id: 7, email: "a@example.com"`.
pub(crate) fn in_a_line(arguments: &[Argument]) -> String {
    let each = arguments.iter().map(|Argument { name, json, .. }| match name {
        Some(name) => format!("{name}: {json}"),
        None => json.clone(),
    });
    Vec::from_iter(each).join(", ")
}

fn items(array: &str) -> Vec<&RawValue> {
    serde_json::from_str(array).unwrap_or_default()
}

/// A field of a JSON text, if that is an object.
pub(crate) fn field<'a>(json: &'a str, name: &str) -> Option<&'a RawValue> {
    serde_json::from_str::<BTreeMap<String, _>>(json).ok()?.remove(name)
}

/// The same JSON with `ë` for `\u00eb`. Numbers and the order of keys stay as they are stored.
pub(crate) fn unescaped(json: &str) -> Cow<'_, str> {
    if !json.contains('\\') {
        return json.into();
    }
    let (mut plain, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(start) = rest.find('"') {
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let Some(Ok(text)) = values.next() else { break };
        plain.extend([&rest[..start], &text.to_string()]);
        rest = &rest[start + values.byte_offset()..];
    }
    (plain + rest).into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(job: &Value) -> String {
        let text = job.to_string();
        let job = Payload::parse(text.as_bytes()).unwrap();
        format!("{}({})", class(&job), in_a_line(&arguments(&job)))
    }

    #[test]
    fn a_wrapper_shows_the_call_inside_it() {
        let wrapped = |class, arguments| {
            let inner = json!({ "job_class": class, "arguments": arguments });
            shown(&json!({ "class": "Sidekiq::ActiveJob::Wrapper", "args": [inner] }))
        };
        let options = json!({ "args": [7], "params": { "a": 1 }, "_aj_ruby2_keywords": ["args"] });
        assert_eq!(
            wrapped(MAILERS[0], json!(["M", "hi", "deliver_now", options])),
            r#"M#hi(7, {"a":1})"#
        );
        assert_eq!(wrapped(MAILERS[1], json!(["M", "hi", "deliver_now", 7])), "M#hi(7)");
        assert_eq!(wrapped(MAILERS[0], json!([1])), "ActionMailer::MailDeliveryJob(1)");

        let yaml = "---\n- !ruby/class 'M'\n- :hi\n- []\n";
        assert!(
            shown(&json!({ "class": format!("{DELAYED}Mailer"), "args": [yaml] }))
                .starts_with("M.hi(")
        );
        assert_eq!(shown(&json!({ "class": "A", "args": [], "display_class": "B" })), "B()");
    }

    #[test]
    fn only_needless_escapes_go() {
        let stored = r#"{"\u00eb":[1e999,"\ud83e\udd80\/","\\u0041 \u0022\n"],"cut":"\u00"#;
        assert_eq!(unescaped(stored), r#"{"ë":[1e999,"🦀/","\\u0041 \"\n"],"cut":"\u00"#);
    }
}
