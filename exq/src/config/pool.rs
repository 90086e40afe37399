//! Pools, in each of the forms that they can be written in.

use std::collections::HashSet;
use std::fmt;

use super::value::{Parsed, Value, refuse, trim};
use super::{Concurrency, check_queue_name, queue};

const MOST_WEIGHT: u32 = 1_000_000;

const FORMS: &str = "pools as text (`strict 10: reset, news; weighted 20: a=3, b=1`), or as a list \
    of tables (`{ concurrency = 10, strict = [\"reset\", \"news\"] }`, \
    `{ concurrency = 20, weighted = { a = 3, b = 1 } }`)";

/// Concurrency that several queues of one process share. Give it to [`App::pool`](crate::App::pool).
///
/// A queue's own concurrency still caps it, but the `concurrency` setting doesn't.
///
/// ```
/// use exq::Pool;
///
/// assert_eq!(Pool::strict(10, ["reset", "news"]).to_string(), "strict 10: reset, news");
/// assert_eq!(Pool::weighted(20, [("a", 3), ("b", 1)]).to_string(), "weighted 20: a=3, b=1");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    pub(crate) concurrency: Concurrency,
    pub(crate) is_strict: bool,
    /// Each with its weight.
    pub(crate) queues: Vec<(String, u32)>,
}

impl Pool {
    /// Gives each queue the slots that the queues before it leave.
    pub fn strict(
        concurrency: impl Into<Concurrency>,
        queues: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let queues = queues.into_iter().map(|name| (name, 1));
        Self { is_strict: true, ..Self::weighted(concurrency, queues) }
    }

    /// Starts the jobs of the queues that have any in the ratio of their weights, which are from 1 to
    /// 1,000,000.
    pub fn weighted(
        concurrency: impl Into<Concurrency>,
        queues: impl IntoIterator<Item = (impl Into<String>, u32)>,
    ) -> Self {
        let queues = queues.into_iter().map(|(name, weight)| (name.into(), weight)).collect();
        Self { concurrency: concurrency.into(), is_strict: false, queues }
    }

    /// A table rather than text, so that a name may hold any character.
    pub(super) fn into_value(self) -> Value {
        let entry = |(name, weight): (String, u32)| {
            let weight = if self.is_strict { Value::Null } else { weight.to_string().into() };
            Value::List(vec![name.into(), weight])
        };
        let kind = if self.is_strict { "strict" } else { "weighted" };
        let concurrency = ("concurrency".to_owned(), self.concurrency.to_string().into());
        let queues = Value::List(self.queues.into_iter().map(entry).collect());
        Value::Table(vec![concurrency, (kind.to_owned(), queues)])
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entry = |(name, weight): &(String, u32)| {
            if self.is_strict { name.clone() } else { format!("{name}={weight}") }
        };
        let kind = if self.is_strict { "strict" } else { "weighted" };
        let queues: Vec<_> = self.queues.iter().map(entry).collect();
        write!(f, "{kind} {}: {}", self.concurrency, queues.join(", "))
    }
}

/// Says what is wrong with a process's pools, if anything is.
pub(crate) fn check_pools(pools: &[Pool]) -> Result<(), String> {
    let mut seen = HashSet::new();
    for pool in pools {
        Concurrency::parse(&pool.concurrency.to_string())
            .map_err(|why| format!("for the concurrency of a pool, {why}"))?;
        if pool.queues.is_empty() {
            return Err("a pool has no queue; name at least one, or remove the pool".into());
        }
        for (name, weight) in &pool.queues {
            check_queue_name(name).map_err(|why| format!("for a queue of a pool, {why}"))?;
            if !(1..=MOST_WEIGHT).contains(weight) {
                return Err(format!(
                    "the weight of {name:?} is {weight}; give one from 1 to {MOST_WEIGHT}, \
                     or use a strict pool for a queue that is to get only what is left"
                ));
            }
            if !seen.insert(name) {
                return Err(format!(
                    "the queue {name:?} is listed twice; it can be in one pool, once"
                ));
            }
        }
    }
    Ok(())
}

pub(super) fn parse(value: &Value) -> Parsed<Vec<Pool>> {
    let items = match value {
        Value::List(items) => items.clone(),
        Value::Table(_) => vec![value.clone()],
        _ if value.text()?.eq_ignore_ascii_case("none") => Vec::new(),
        _ => value
            .text()?
            .split([';', '\n'])
            .filter(|it| !trim(it).is_empty())
            .map(Value::from)
            .collect(),
    };
    let pools = items.iter().map(pool).collect::<Parsed<Vec<_>>>()?;
    check_pools(&pools).map(|()| pools)
}

fn pool(value: &Value) -> Parsed<Pool> {
    let (kind, concurrency, queues) = match value {
        Value::Table(fields) => match &fields[..] {
            [(name, concurrency), (kind, queues)] | [(kind, queues), (name, concurrency)]
                if name.eq_ignore_ascii_case("concurrency") =>
            {
                (&**kind, concurrency.text()?, queues.clone())
            }
            _ => return Err(format!("expected {FORMS}")),
        },
        _ => {
            let text = value.text()?;
            let (head, queues) = text.split_once(':').ok_or_else(|| refuse(text, FORMS))?;
            let [kind, concurrency] = head.split_whitespace().collect::<Vec<_>>()[..] else {
                return Err(refuse(text, FORMS));
            };
            let lower = queues.to_ascii_lowercase();
            let opens_a_pool =
                |item| ["strict ", "weighted "].iter().any(|it| trim(item).starts_with(it));
            if lower.split(',').any(opens_a_pool) {
                return Err(refuse(text, "`;` between two pools"));
            }
            (kind, concurrency, queues.into())
        }
    };
    let is_strict = match kind.to_ascii_lowercase().as_str() {
        "strict" => true,
        "weighted" => false,
        _ => return Err(refuse(kind, "`strict` or `weighted`")),
    };
    let concurrency = Concurrency::parse(concurrency)
        .map_err(|why| format!("for the concurrency of a pool, {why}"))?;
    if is_strict && matches!(queues, Value::Table(_)) {
        return Err("a table has no order, so give a strict pool's queues as a list".into());
    }
    let is_blank = queues.text().is_ok_and(str::is_empty);
    let members = if is_blank { Vec::new() } else { queue::items(&queues) };
    let queues = members.iter().map(|item| member(item, is_strict)).collect::<Parsed<_>>()?;
    Ok(Pool { concurrency, is_strict, queues })
}

fn member(item: &Value, is_strict: bool) -> Parsed<(String, u32)> {
    let (name, weight) = match item {
        Value::List(pair) if let [name, weight] = &pair[..] => {
            (name.text()?, Some(weight.text()?).filter(|_| !matches!(weight, Value::Null)))
        }
        _ => {
            let text = item.text()?;
            text.rsplit_once('=')
                .map_or((text, None), |(name, weight)| (trim(name), Some(trim(weight))))
        }
    };
    let weight = match weight {
        None => 1,
        Some(_) if is_strict => {
            return Err(format!(
                "a strict pool has no weights, but {name:?} has one; write `weighted`"
            ));
        }
        Some(weight) => weight.parse().map_err(|_| refuse(weight, "a whole number as a weight"))?,
    };
    Ok((name.to_owned(), weight))
}
