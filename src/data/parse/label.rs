//! What a label's text means.

use crate::data::cell::{Number, NumberStyle, read_number};
use crate::data::message::quoted;
use crate::data::schema::{Label, LabelRole, MAX_GRADE};

pub(crate) struct LabelReader {
    label: Label,
    /// The listed values: their text, their number if they are one, and their class.
    listed: Vec<(Vec<u8>, Number, f32)>,
}

impl LabelReader {
    pub fn new(label: &Label) -> Self {
        let mut listed = Vec::new();
        for (values, class) in [(&label.positive, 1.0), (&label.negative, 0.0)] {
            let texts = values.iter().map(|value| value.trim().as_bytes());
            listed.extend(texts.map(|text| (text.to_vec(), spelled(text, NumberStyle::PLAIN), class)));
        }
        Self { label: label.clone(), listed }
    }

    #[inline]
    pub fn read(&self, text: &[u8], style: NumberStyle) -> Result<f32, String> {
        match text {
            _ if self.label.role == LabelRole::Flag => Ok(f32::from(!self.is_missing(text, style))),
            [digit @ (b'0' | b'1')] if self.listed.is_empty() => Ok(f32::from(digit - b'0')),
            _ => self.read_any(text, style),
        }
    }

    pub fn may_be_missing(&self) -> bool {
        self.label.may_be_missing
    }

    /// A listed value is a class, even if it is `none`.
    fn is_missing(&self, text: &[u8], style: NumberStyle) -> bool {
        read_number(text, style) == Number::Missing
            && !self.listed.iter().any(|(known, ..)| known.eq_ignore_ascii_case(text))
    }

    fn read_any(&self, text: &[u8], style: NumberStyle) -> Result<f32, String> {
        if let Some((.., class)) = self.listed.iter().find(|(known, ..)| known == text) {
            return Ok(*class);
        }
        let number = spelled(text, style);
        let alike = |(known, value, _): &&(Vec<u8>, Number, f32)| {
            known.eq_ignore_ascii_case(text) || (matches!(number, Number::Value(_)) && number == *value)
        };
        if let Some((.., class)) = self.listed.iter().find(alike) {
            return Ok(*class);
        }
        let Label { positive, negative, role, .. } = &self.label;
        match (number, if self.listed.is_empty() { *role } else { LabelRole::Binary }) {
            (Number::Value(1.0), LabelRole::Binary | LabelRole::Rate) if positive.is_empty() => Ok(1.0),
            (Number::Value(0.0 | -1.0), LabelRole::Binary | LabelRole::Rate) if negative.is_empty() => {
                Ok(0.0)
            }
            (Number::Value(class), LabelRole::Class(count))
                if (0.0..count as f64).contains(&class) && class.fract() == 0.0 =>
            {
                Ok(class as f32)
            }
            (Number::Value(value @ 0.0..=1.0), LabelRole::Rate) | (Number::Value(value), LabelRole::Real) => {
                Ok(value as f32)
            }
            (Number::Value(grade @ 0.0..=MAX_GRADE), LabelRole::Grade) => Ok(grade as f32),
            (Number::Missing, _) => self.may_be_missing().then_some(0.0).ok_or_else(|| {
                format!(
                    "the label is missing ({}); every row needs one, unless label(...) has missing=skip",
                    quoted(text)
                )
            }),
            (_, LabelRole::Grade) => Err(format!(
                "the label {} is not a grade from 0 to {MAX_GRADE}, as rank_loss and ndcg need",
                quoted(text)
            )),
            (Number::Ambiguous | Number::OtherMark, LabelRole::Rate)
            | (_, LabelRole::Real | LabelRole::Flag) => {
                number.or_error(text).map(|value| value.unwrap_or_default() as f32)
            }
            (_, LabelRole::Binary | LabelRole::Rate) => Err(self.neither(text)),
            (_, LabelRole::Class(count)) => Err(format!(
                "the label {} is not a class from 0 to {}",
                quoted(text),
                count.saturating_sub(1)
            )),
        }
    }

    /// Shows the `label(...)` call that would accept the text.
    fn neither(&self, text: &[u8]) -> String {
        let Label { column, positive, negative, .. } = &self.label;
        let shown = quoted(text);
        let plain = column.starts_with(char::is_alphabetic)
            && column.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
        let column = if plain { column.clone() } else { quoted(column.as_bytes()) };
        if self.listed.is_empty() {
            let rate = if self.label.role == LabelRole::Rate { ", nor a rate between them" } else { "" };
            return format!(
                "the label {shown} is not 0 or 1 (or -1, false, true){rate}; name the classes in the net, as in label({column}, positive={shown}, negative=...)"
            );
        }
        let bare =
            |text: &[u8]| text.iter().skip_while(|byte| b"'\"".contains(byte)).copied().collect::<Vec<_>>();
        let resembles = |known: &String| !known.is_empty() && bare(text).starts_with(known.as_bytes());
        let to_positive = positive.is_empty() || positive.iter().any(resembles);
        let list = |values: &[String], extra: bool| {
            let values =
                values.iter().map(|value| quoted(value.as_bytes())).chain(extra.then(|| shown.clone()));
            format!("[{}]", values.collect::<Vec<_>>().join(", "))
        };
        format!(
            "the label {shown} is neither positive {} nor negative {}; mend the data or, if it is {}, write label({column}, positive={}, negative={}) in the net",
            list(positive, false),
            list(negative, false),
            if to_positive { "positive" } else { "negative" },
            list(positive, to_positive),
            list(negative, !to_positive),
        )
    }
}

/// A number, where `true` and `false` are 1 and 0.
fn spelled(text: &[u8], style: NumberStyle) -> Number {
    match [&b"false"[..], b"true"].iter().position(|word| text.eq_ignore_ascii_case(word)) {
        Some(value) => Number::Value(value as f64),
        None => read_number(text, style),
    }
}
