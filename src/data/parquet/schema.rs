//! The leaves of a file's schema, by the rules of the format's LogicalTypes.md.

use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as PhysicalType};
use parquet::schema::types::Type;

use super::leaf::{Leaf, Levels, ValueType, Width};

/// No writer's decimals have more digits.
const MAX_SCALE: i32 = 100;

/// In the order of the file's columns.
pub(super) fn leaves(root: &Type) -> Vec<Leaf> {
    let mut leaves = Vec::new();
    for field in root.get_fields() {
        add_leaves(field, field.name().into(), Levels::default(), &mut leaves);
    }
    leaves
}

fn add_leaves(node: &Type, name: String, outer: Levels, leaves: &mut Vec<Leaf>) {
    let levels = levels_within(node, outer);
    if node.is_primitive() {
        return leaves.push(Leaf { name, value_type: value_type(node), width: width(node), levels });
    }
    // The groups that only make up a list or a map are no part of a name.
    match (node.get_basic_info().converted_type(), node.get_fields()) {
        (ConvertedType::LIST, [repeated]) if is_repeated(repeated) => match wrapped_element(node, repeated) {
            Some(element) => add_leaves(element, name, levels_within(repeated, levels), leaves),
            None => add_leaves(repeated, name, levels, leaves),
        },
        (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [pairs]) if is_repeated(pairs) => {
            add_leaves(pairs, name, levels, leaves);
        }
        (_, fields) => {
            fields
                .iter()
                .for_each(|field| add_leaves(field, format!("{name}.{}", field.name()), levels, leaves));
        }
    }
}

/// A list's element, unless an old writer made that the repeated field itself.
fn wrapped_element<'a>(list: &Type, repeated: &'a Type) -> Option<&'a Type> {
    let is_element = repeated.is_primitive()
        || repeated.name() == "array"
        || repeated.name().strip_suffix("_tuple") == Some(list.name());
    match (!is_element).then(|| repeated.get_fields())? {
        [element] if !is_repeated(element) => Some(element),
        _ => None,
    }
}

fn is_repeated(node: &Type) -> bool {
    let info = node.get_basic_info();
    info.has_repetition() && info.repetition() == Repetition::REPEATED
}

fn levels_within(node: &Type, outer: Levels) -> Levels {
    let is_repeated = is_repeated(node);
    Levels {
        definition: outer.definition + u32::from(is_repeated || node.is_optional()),
        repetition: outer.repetition + u32::from(is_repeated),
        list: outer.list.or(is_repeated.then_some(outer.definition)),
    }
}

fn width(leaf: &Type) -> Width {
    match (leaf.get_physical_type(), leaf) {
        (PhysicalType::BOOLEAN, _) => Width::Bit,
        (PhysicalType::INT32 | PhysicalType::FLOAT, _) => Width::Bytes(4),
        (PhysicalType::INT64 | PhysicalType::DOUBLE, _) => Width::Bytes(8),
        (PhysicalType::INT96, _) => Width::Bytes(12),
        (PhysicalType::FIXED_LEN_BYTE_ARRAY, Type::PrimitiveType { type_length, .. }) => {
            Width::Bytes(usize::try_from(*type_length).unwrap_or(0))
        }
        _ => Width::Varying,
    }
}

/// The crate has checked that the annotation fits the physical type, and has filled in the older converted type.
fn value_type(leaf: &Type) -> ValueType {
    use ConvertedType as Converted;
    let (info, physical) = (leaf.get_basic_info(), leaf.get_physical_type());
    let is_integer = matches!(physical, PhysicalType::INT32 | PhysicalType::INT64);
    let unit_ns = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1000,
        TimeUnit::NANOS => 1,
    };
    let instant = |unit_ns| ValueType::Timestamp { unit_ns, is_utc: true };
    match (info.logical_type_ref(), info.converted_type()) {
        (Some(LogicalType::Unknown), _) => ValueType::Null,
        (Some(LogicalType::Uuid), _) => ValueType::Uuid,
        (Some(LogicalType::Float16), _) => ValueType::Float,
        (Some(LogicalType::Time(time)), _) => ValueType::Time { unit_ns: unit_ns(&time.unit) },
        (Some(LogicalType::Timestamp(time)), _) => {
            ValueType::Timestamp { unit_ns: unit_ns(&time.unit), is_utc: time.is_adjusted_to_u_t_c }
        }
        (_, Converted::UTF8 | Converted::ENUM | Converted::JSON) => ValueType::Text,
        (_, Converted::DECIMAL) => ValueType::Decimal {
            scale: leaf.get_scale().clamp(0, MAX_SCALE) as usize,
            is_big_endian: !is_integer,
        },
        (_, Converted::DATE) => ValueType::Date,
        (_, Converted::TIME_MILLIS) => ValueType::Time { unit_ns: unit_ns(&TimeUnit::MILLIS) },
        (_, Converted::TIME_MICROS) => ValueType::Time { unit_ns: unit_ns(&TimeUnit::MICROS) },
        (_, Converted::TIMESTAMP_MILLIS) => instant(unit_ns(&TimeUnit::MILLIS)),
        (_, Converted::TIMESTAMP_MICROS) => instant(unit_ns(&TimeUnit::MICROS)),
        (_, Converted::UINT_8 | Converted::UINT_16 | Converted::UINT_32 | Converted::UINT_64) => {
            ValueType::Unsigned
        }
        _ => match physical {
            PhysicalType::BOOLEAN => ValueType::Boolean,
            PhysicalType::INT32 | PhysicalType::INT64 => ValueType::Signed,
            // Spark, which writes most of them, means instants.
            PhysicalType::INT96 => instant(1),
            PhysicalType::FLOAT | PhysicalType::DOUBLE => ValueType::Float,
            PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY => ValueType::Binary,
        },
    }
}
