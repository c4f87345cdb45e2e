//! Dates and times.

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::number::{Number, NumberStyle, read_number};
use crate::data::message::{RowError, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TimePart {
    Hour,
    Weekday,
    Day,
    Month,
    Year,
    Date,
}

impl TimePart {
    pub const ALL: [Self; 6] = [Self::Hour, Self::Weekday, Self::Day, Self::Month, Self::Year, Self::Date];
    pub const NAMES: [&str; 6] = ["hour", "weekday", "day", "month", "year", "date"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Monday is 1, and a date is a number such as 20260105. `None` if the moment has no date.
    pub fn of(self, moment: Moment) -> Option<i32> {
        let of_date = |date: Date| match self {
            Self::Weekday => date.weekday().to_monday_one_offset().into(),
            Self::Day => date.day().into(),
            Self::Month => date.month().into(),
            Self::Year => date.year().into(),
            _ => 10_000 * i32::from(date.year()) + 100 * i32::from(date.month()) + i32::from(date.day()),
        };
        if self == Self::Hour { Some(moment.time.hour().into()) } else { moment.date.map(of_date) }
    }
}

/// A reading of a clock. A date alone stands for its midnight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment {
    pub date: Option<Date>,
    pub time: Time,
}

/// The arguments `format=` and `offset=`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TimeFormat {
    pub pattern: Option<String>,
    /// Times that name an instant are read on this clock, and others as they stand.
    pub offset: Offset,
}

impl TimeFormat {
    pub fn utc(pattern: Option<String>) -> Self {
        Self { pattern, offset: Offset::UTC }
    }

    /// Reads `+08:00` and `-0330`.
    pub fn parse_offset(text: &str) -> Option<Offset> {
        ["%:z", "%z"].iter().find_map(|pattern| strtime::parse(pattern, text).ok()?.offset())
    }

    /// What is wrong with a pattern, if it cannot even read what it writes.
    pub fn check_pattern(pattern: &str) -> Result<(), String> {
        let example = strtime::format(pattern, Timestamp::UNIX_EPOCH).map_err(|error| error.to_string())?;
        strtime::parse(pattern, &example).map_err(|error| error.to_string())?;
        let moment = Self::utc(None).by_pattern(pattern, example.as_bytes());
        moment.map(drop).ok_or_else(|| "it gives neither a date nor a time of day".into())
    }

    /// `None` for a missing time.
    pub fn read(&self, text: &[u8]) -> Result<Option<Moment>, RowError> {
        // MySQL has a date of zeros for none.
        if text.is_empty() || text.starts_with(b"0000-00-00") {
            return Ok(None);
        }
        let by_pattern = self.pattern.as_deref().and_then(|pattern| self.by_pattern(pattern, text));
        if let Some(moment) = by_pattern.or_else(|| self.iso(text)) {
            return Ok(Some(moment));
        }
        let moment = match read_number(text, NumberStyle::default()) {
            Number::Missing => return Ok(None),
            // These days run from 1954 to 2119. As seconds, they would all lie on the first day of 1970.
            Number::Value(days @ 20_000.0..80_000.0) if self.pattern.is_none() && days % 60.0 != 0.0 => {
                let advice = "save it as a date or, if it counts seconds, write time(..., format=\"%s\")";
                return Err(format!("{} looks like a spreadsheet's count of days; {advice}", quoted(text)));
            }
            Number::Value(number) if self.pattern.is_none() => self.unix(number),
            _ => None,
        };
        moment.map(Some).ok_or_else(|| match &self.pattern {
            Some(pattern) => format!("{} is no time of the format {}", quoted(text), quoted(pattern.as_bytes())),
            None => format!(
                "{} is neither an ISO 8601 time nor a Unix one; say how it is written, as in time(..., format=\"%d.%m.%Y %H:%M\")",
                quoted(text)
            ),
        })
    }

    fn by_pattern(&self, pattern: &str, text: &[u8]) -> Option<Moment> {
        let mut fields = strtime::parse(pattern, text).ok()?;
        if let Ok(instant) = fields.to_timestamp() {
            return Some(self.at(instant));
        }
        let has_date = fields.year().is_some() || fields.month().is_some() || fields.day().is_some();
        if fields.month().is_some() && fields.day().is_none() {
            fields.set_day(Some(1)).ok()?;
        }
        let date = if has_date { Some(fields.to_date().ok()?) } else { None };
        let time =
            if fields.hour().is_none() && has_date { Time::midnight() } else { fields.to_time().ok()? };
        Some(Moment { date, time })
    }

    fn iso(&self, text: &[u8]) -> Option<Moment> {
        let is_dashed = text.get(4) == Some(&b'-');
        // Other runs of digits are Unix times.
        let is_basic =
            matches!(text, [b'1', b'9', ..] | [b'2', b'0', ..]) && text.get(8).is_none_or(|it| *it == b'T');
        if !is_dashed && !is_basic {
            return None;
        }
        // BigQuery ends a time so.
        let in_utc = text.strip_suffix(b" UTC");
        let pieces = Pieces::parse(in_utc.unwrap_or(text)).ok()?;
        let (date, time) = (pieces.date(), pieces.time().unwrap_or(Time::midnight()));
        Some(match pieces.to_numeric_offset().or(in_utc.map(|_| Offset::UTC)) {
            Some(offset) => self.at(offset.to_timestamp(date.to_datetime(time)).ok()?),
            None => Moment { date: Some(date), time },
        })
    }

    /// The size tells the unit: 10¹¹ is the year 5138 in seconds, and 1973 in milliseconds.
    fn unix(&self, number: f64) -> Option<Moment> {
        let per_second = [1.0, 1e3, 1e6, 1e9].into_iter().find(|unit| number.abs() < 1e11 * unit)?;
        Some(self.at(Timestamp::from_second((number / per_second).floor() as i64).ok()?))
    }

    fn at(&self, instant: Timestamp) -> Moment {
        let local = self.offset.to_datetime(instant);
        Moment { date: Some(local.date()), time: local.time() }
    }
}
