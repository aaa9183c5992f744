//! Event time.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

/// Microseconds since 1970, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    pub const SECOND: i64 = 1_000_000;
    pub const HOUR: i64 = 3600 * Self::SECOND;
    pub const DAY: i64 = 24 * Self::HOUR;

    /// RFC 3339.
    pub fn parse(text: &[u8]) -> Option<Time> {
        static PARSER: jiff::fmt::temporal::DateTimeParser = jiff::fmt::temporal::DateTimeParser::new();
        Self::as_logged(text).or_else(|| PARSER.parse_timestamp(text).ok().map(|stamp| Time(stamp.as_microsecond())))
    }

    /// The API server's own form, which every line has twice.
    fn as_logged(text: &[u8]) -> Option<Time> {
        const FORM: &[u8; 27] = b"0000-00-00T00:00:00.000000Z";
        let text: &[u8; 27] = text.try_into().ok()?;
        // Without an early exit, this is a few vector instructions.
        let digits: [u8; 27] = std::array::from_fn(|at| text[at].wrapping_sub(FORM[at]));
        (0..27).fold(true, |fits, at| fits & (digits[at] <= 9 * u8::from(FORM[at] == b'0'))).then_some(())?;
        let number = |from, to| digits[from..to].iter().fold(0, |sum, &digit: &u8| sum * 10 + i32::from(digit));
        let [month, day, hour, minute, second] = [5, 8, 11, 14, 17].map(|at| number(at, at + 2) as i8);
        let at = DateTime::new(number(0, 4) as i16, month, day, hour, minute, second, 0).ok()?;
        Some(Time(Offset::UTC.to_timestamp(at).ok()?.as_second() * Self::SECOND + i64::from(number(20, 26))))
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or_default()
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / Self::SECOND as f64
    }

    /// RFC 3339 with milliseconds.
    pub fn text(self) -> [u8; 24] {
        let at = Offset::UTC.to_datetime(self.timestamp());
        let mut text = *b"0000-00-00T00:00:00.000Z";
        let mut write = |digits: std::ops::Range<usize>, number: i16| {
            let mut number = number.unsigned_abs();
            for digit in text[digits].iter_mut().rev() {
                (*digit, number) = (b'0' + (number % 10) as u8, number / 10);
            }
        };
        write(0..4, at.year());
        write(5..7, at.month().into());
        write(8..10, at.day().into());
        write(11..13, at.hour().into());
        write(14..16, at.minute().into());
        write(17..19, at.second().into());
        write(20..23, at.millisecond());
        text
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&String::from_utf8_lossy(&self.text()))
    }
}

/// A length of time, in the largest unit of which it has at least two.
pub fn span(micros: i64) -> String {
    let seconds = micros / Time::SECOND;
    let (size, unit) =
        [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|unit| seconds >= 2 * unit.0).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_offset_and_precision_prints_as_utc_milliseconds() {
        for text in ["2026-03-02T10:15:04.120999Z", "2026-03-02T11:15:04.12+01:00", "2026-03-02T10:15:04.120000001Z"] {
            assert_eq!(Time::parse(text.as_bytes()).unwrap().to_string(), "2026-03-02T10:15:04.120Z");
        }
        assert_eq!([&b"yesterday"[..], b"2026-02-30T10:15:04.120999Z"].map(Time::parse), [None; 2]);
    }
}
