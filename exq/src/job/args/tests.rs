use std::collections::BTreeMap;
use std::fmt::Debug;

use serde::{Deserialize, Deserializer, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::*;
use crate::job::{Job, Param, Spec, UniqueUntil};

/// What the macro makes of `async fn probe(value: T, #[default] count: u8)`.
#[derive(Debug, PartialEq)]
struct Probe<T>(T, u8);

impl<T: JobArgument> Job for Probe<T> {
    const NAME: &'static str = "Probe";
    const QUEUE: &'static str = "default";
    type Output = ();
    const SPEC: &'static Spec = &Spec {
        keep_result: None,
        name: Self::NAME,
        aliases: &[],
        queue: Self::QUEUE,
        max_retries: None,
        backoff: None,
        timeout: None,
        unique_for: None,
        unique_until: UniqueUntil::Success,
        unique_by: None,
        debounce: None,
        debounce_max: None,
        on_dead: None,
        partition_by: &[],
        ordered_by: &[],
        hold_when_dead: false,
        priority: crate::Priority::Normal,
        params: &[
            Param { name: "value", type_name: "T", has_default: false },
            Param { name: "count", type_name: "u8", has_default: true },
        ],
        file: file!(),
        line: line!(),
    };

    fn encode(&self, args: &mut ArgsWriter<'_>) -> Result<(), ArgsError> {
        argument().write(args, &self.0)?;
        argument().write(args, &self.1)
    }

    fn decode(args: &mut ArgsReader<'_>) -> Result<Self, ArgsError> {
        Ok(Self(argument().read(args)?, argument().read_or(args, Default::default)?))
    }
}

fn encode(value: impl JobArgument) -> Result<String, String> {
    encode_args(&Probe(value, 7), 1 << 20).map_err(|error| error.to_string())
}

fn decode<T: JobArgument>(args: &str) -> Result<Probe<T>, String> {
    decode_args(args).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_round_trip<T: JobArgument + Clone + Debug + PartialEq>(value: T) {
    assert_eq!(decode(&encode(value.clone()).unwrap()), Ok(Probe(value, 7)));
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T, String>, words: &[&str]) {
    let error = result.unwrap_err();
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}

/// Arrays nested this deep, made while they are written so that no deep value must be dropped.
#[derive(Deserialize)]
struct Nest(usize);

impl Serialize for Nest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((self.0 > 1).then(|| Self(self.0 - 1)))
    }
}

fn brackets(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn arguments_are_a_compact_positional_array() {
    assert_eq!(encode(json!({"a": [1, null]})).unwrap(), r#"[{"a":[1,null]},7]"#);
    assert_eq!(decode(" [ \"a],\" ,\r\n 2 ] "), Ok(Probe("a],".to_owned(), 2)));
}

#[test]
fn awkward_values_come_back_exactly() {
    assert_round_trip((u64::MAX, i128::MIN, None::<u8>));
    assert_round_trip(u128::MAX);
    assert_round_trip("🦀\"\\\n".to_owned());
    assert_round_trip(json!([[], {}]));
    assert_round_trip(BTreeMap::from([(1, ()), (2, ())]));
    assert_eq!(encode(-0.0).unwrap(), "[-0.0,7]");
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2_000 {
        let floats = (f64::from_bits(random.u64(..)), f32::from_bits(random.u32(..)));
        if floats.0.is_finite() && floats.1.is_finite() {
            assert_round_trip(floats);
        }
    }
}

#[test]
fn a_float_that_is_not_finite_is_refused_wherever_it_is() {
    #[derive(Serialize, Deserialize)]
    enum Shape {
        Circle { radius: Option<f32> },
    }

    assert_refused(encode(f64::NAN), &["`value`", "NaN"]);
    assert_refused(encode(Some(f64::NAN)), &["`value`", "NaN"]);
    assert_refused(encode(vec![Shape::Circle { radius: Some(f32::INFINITY) }]), &["for inf"]);
    assert_refused(encode(BTreeMap::from([(1, (2, Some(f64::NEG_INFINITY)))])), &["-inf"]);
}

#[test]
fn a_map_with_tuple_keys_is_refused() {
    assert_refused(encode(BTreeMap::from([((1, 2), 3)])), &["`value`", "list of pairs"]);
}

#[test]
fn nesting_is_limited_before_the_stack_overflows() {
    let value = |depth| serde_json::from_str::<Value>(&brackets(depth)).unwrap();
    let raw = |json| RawValue::from_string(json).unwrap();
    assert_round_trip(value(98));
    assert_refused(encode(value(99)), &["`value`", "100 levels"]);
    assert_refused(encode(Nest(usize::MAX)), &["100 levels"]);
    assert!(encode(raw(brackets(98))).is_ok());
    assert!(encode(raw(format!(r#""\"{}""#, "[".repeat(200)))).is_ok());
    assert_refused(encode(raw(brackets(99))), &["100 levels"]);
    assert_refused(decode::<Value>(&brackets(100_000)), &["`value`", "recursion"]);
}

#[test]
fn writing_stops_at_the_size_limit() {
    struct Endless;

    impl Serialize for Endless {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(std::iter::repeat(1))
        }
    }

    assert_eq!(encode_args(&Probe(1, 2), 5).unwrap(), "[1,2]");
    assert!(encode_args(&Probe(1, 2), 4).is_err());
    assert_refused(encode("x".repeat(1 << 20)), &["`value`", "`max_job_size` (1048576 bytes)"]);
    assert!(encode_raw_args(&Endless, 100).unwrap_err().to_string().contains("max_job_size"));
}

#[test]
fn an_argument_that_can_not_be_read_back_is_refused() {
    #[derive(Serialize, Deserialize)]
    struct Login {
        #[serde(skip_serializing)]
        _password: String,
    }

    let refused = encode(Login { _password: String::new() });
    assert_refused(refused, &["once written", "`value`", "missing field `_password`"]);
}

#[test]
fn a_panic_while_reading_back_is_left_to_the_worker() {
    #[derive(Serialize)]
    struct Bomb;

    impl<'de> Deserialize<'de> for Bomb {
        fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
            panic!("boom")
        }
    }

    assert_eq!(encode(Bomb).unwrap(), "[null,7]");
}

#[test]
fn only_options_and_defaults_may_be_missing() {
    assert_eq!(decode("[1]"), Ok(Probe(1, 0)));
    assert_eq!(decode("[ ]"), Ok(Probe(None::<u8>, 0)));
    assert_refused(decode::<u8>("[]"), &["`value`", "is missing", "#[default]"]);
    assert_refused(decode::<Value>("[]"), &["is missing"]);
    assert_refused(decode::<()>("[]"), &["is missing"]);
}

#[test]
fn surplus_and_malformed_arguments_are_errors() {
    assert_refused(decode::<u8>("[1,2,null]"), &["too many", "takes 2", "[1,2,null]"]);
    assert_refused(decode::<u8>(r#"{"value":1}"#), &["must be a JSON array"]);
    assert_refused(decode::<u128>("[1.5]"), &["`value`", "found 1.5"]);
    for malformed in ["", "[", "[1,]", "[,1]", "[1 2]", "[1,,2]", "[1][2]"] {
        assert!(decode::<u8>(malformed).is_err(), "{malformed}");
    }
}

#[test]
fn a_mismatch_names_the_argument_its_type_and_what_was_found() {
    let error = decode_args::<Probe<u8>>(r#"[1,"many"]"#).unwrap_err();
    assert_eq!(error.summary(), "argument `count` of type `u8` can't be read");
    assert_eq!(
        error.to_string(),
        r#"argument `count` of type `u8` can't be read: found "many" (invalid type: string "many", expected u8)"#
    );

    let long = decode::<u8>(&format!(r#"["{}"]"#, "é".repeat(10_000))).unwrap_err();
    assert!(long.chars().count() < 500 && long.ends_with("expected u8)"), "{long}");
}

#[test]
fn raw_arguments_get_the_same_checks_and_must_be_an_array() {
    fn raw(args: impl Serialize) -> Result<String, String> {
        encode_raw_args(&args, 1_000).map_err(|error| error.to_string())
    }

    assert_eq!(raw((1, "x")).unwrap(), r#"[1,"x"]"#);
    assert_eq!(raw(Nest(99)).unwrap(), brackets(99));
    assert_refused(raw(Nest(100)), &["100 levels"]);
    assert_refused(raw([f64::NAN]), &["NaN"]);
    assert_refused(raw(json!({"id": 1})), &["must be a JSON array", r#"{"id":1}"#]);
}

#[test]
fn a_whole_number_is_read_however_it_is_spelled() {
    assert_eq!(decode("[7.0, 1e1]"), Ok(Probe(7_u64, 10)));
    assert_eq!(decode("[ [[-2E+2, 2.5]] , 3]"), Ok(Probe(vec![(-200_i32, 2.5_f64)], 3)));
    assert_refused(decode::<u64>("[7.5]"), &["found 7.5"]);
    assert_refused(decode::<u8>("[1e3]"), &["found 1e3"]);
}

#[test]
fn the_path_to_a_nested_field_that_does_not_fit_is_named() {
    let nested = decode::<BTreeMap<String, Vec<u8>>>(r#"[{"lines":[1,"two"]}]"#);
    assert_refused(nested, &["argument `value`", "at `lines[1]`"]);
}
