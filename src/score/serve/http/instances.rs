//! The body of a `:predict` request, cut into the texts that the workers parse.

use std::collections::BTreeMap;

use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::response::{Response, Status};

const MAX_INSTANCES: usize = 10_000;
/// Bounds a reply, when the targets are long vectors.
const MAX_NUMBERS: usize = 1 << 22;
const MAX_INSTANCE_BYTES: usize = 1 << 20;
/// Each instance pays for the context's ids.
const MAX_REPEATED_BYTES: usize = 64 << 20;
const SPACES: [char; 4] = [' ', '\t', '\r', '\n'];

pub(crate) struct Instances<'a> {
    /// Empty if there is none.
    pub context: &'a str,
    pub instances: Vec<&'a RawValue>,
}

impl<'a> Instances<'a> {
    /// `width` is how many numbers a prediction has.
    pub fn parse(body: &'a [u8], width: usize) -> Result<Self, Response> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let parsed = Self::of_usual_body(body).map_or_else(|| Self::of_any_body(body), Ok)?;
        parsed.excess(width).map_or(Ok(parsed), |message| Err(Response::error(Status::TOO_LARGE, message)))
    }

    /// Reads the body once, where a map of its fields would take twice. `None` if anything is wrong with it.
    fn of_usual_body(body: &'a [u8]) -> Option<Self> {
        let (mut rest, mut context, mut instances) = (str::from_utf8(body).ok()?, "", None);
        // Parses a value after this mark. A macro, since the trait that it needs belongs to another crate.
        macro_rules! after {
            ($mark:expr, $type:ty) => {{
                let text = rest.trim_start_matches(SPACES).strip_prefix($mark)?;
                let mut values = Deserializer::from_str(text).into_iter::<$type>();
                let value = values.next()?.ok()?;
                rest = &text[values.byte_offset()..];
                value
            }};
        }
        let mut mark = '{';
        while mark == '{' || rest.trim_matches(SPACES) != "}" {
            match after!(mark, &str) {
                "instances" => instances = Some(after!(':', Vec<&RawValue>)),
                "context" => context = Some(after!(':', &RawValue).get()).filter(|it| it.starts_with('{'))?,
                _ => _ = after!(':', &RawValue),
            }
            mark = ',';
        }
        Some(Self { context, instances: instances? })
    }

    fn of_any_body(body: &'a [u8]) -> Result<Self, Response> {
        const FORM: &str = r#"send {"instances": [{"COLUMN": VALUE, ...}, ...]}"#;
        let bad = |what: &str| Response::error(Status::BAD_REQUEST, format!("{what}; {FORM}"));
        let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(body).map_err(|error| {
            // Python writes these, and JSON has no such words.
            let has_nan =
                [&b"NaN"[..], b"Infinity"].iter().any(|word| body.windows(word.len()).any(|it| it == *word));
            let hint = if has_nan { ". For NaN or Infinity write null" } else { "" };
            bad(&format!("the body is not a JSON object: {error}{hint}"))
        })?;
        let list = fields.get("instances").ok_or_else(|| match fields.contains_key("inputs") {
            true => bad("the column form, \"inputs\", is not read"),
            false => bad("the body has no \"instances\""),
        })?;
        let instances = serde_json::from_str(list.get()).map_err(|_| bad("\"instances\" is not a list"))?;
        let context = fields.get("context").map(|context| context.get()).filter(|&text| text != "null");
        if context.is_some_and(|text| !text.starts_with('{')) {
            return Err(bad("\"context\" is not an object"));
        }
        Ok(Self { context: context.unwrap_or_default(), instances })
    }

    /// The limit that it passes, if any.
    fn excess(&self, width: usize) -> Option<String> {
        let (count, most) = (self.instances.len(), MAX_INSTANCES.min(MAX_NUMBERS / width.max(1)).max(1));
        let too_long = format_args!("is longer than the limit of {MAX_INSTANCE_BYTES} bytes");
        if count > most {
            Some(format!("the request has {count} instances, and the limit is {most}; split it"))
        } else if let Some(index) = self.instances.iter().position(|it| it.get().len() > MAX_INSTANCE_BYTES) {
            Some(format!("instances[{index}] {too_long}"))
        } else if self.context.len() > MAX_INSTANCE_BYTES {
            Some(format!("the context {too_long}"))
        } else if self.context.len() * count > MAX_REPEATED_BYTES {
            Some(format!(
                "once for each instance, the context passes the limit of {MAX_REPEATED_BYTES} bytes"
            ))
        } else {
            None
        }
    }
}
