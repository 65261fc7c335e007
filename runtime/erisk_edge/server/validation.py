"""Converts decoded input to request structs. An error never quotes the input."""

import re

import msgspec
import msgspec.inspect

from ..errors import InputError


def convert_record[T](record: object, struct_type: type[T], strict: bool = True) -> T:
    try:
        return msgspec.convert(record, struct_type, strict=strict)
    except UnicodeEncodeError:
        raise InputError("a field name or an enum value contains a lone surrogate") from None
    except msgspec.ValidationError as error:  # its text may quote a value
        fields = msgspec.inspect.type_info(struct_type).fields  # type: ignore[attr-defined]
        if match := re.search(r" - at `\$\.(\w+)[^`]*`$", str(error)):
            field = next(field for field in fields if field.name == match[1])
            raise InputError(f"{field.name} must be {field.type.extra_json_schema['description']}") from None
        required = [field.name for field in fields if field.required]
        if isinstance(record, dict) and (missing := [name for name in required if name not in record]):
            raise InputError(f"the field {missing[0]!r} is missing") from None
        raise InputError(f"expected a JSON object with {' and '.join(required)}") from None
