"""Declaration of task keys, their value types, and traversal of the schema."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationInfo,
)
from pydantic.fields import FieldInfo

ANY_NAME = "<name>"
_ROS_NAME_PATTERN = re.compile(r"(~?/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)


class Section(BaseModel):
    """An immutable mapping in the task file. Unknown keys are rejected."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def declare_key(
    default: Any, description: str, *, unit: str = "", fixed: bool = False, **constraints: Any
) -> Any:
    """Declare a task key as a pydantic field.

    Args:
        default: The default value, or `...` for a required key.
        description: Self-contained text: `ros2 param describe` shows it without any other key.
        unit: The unit shown in the task reference.
        fixed: Whether the key is part of the task fingerprint, and so cannot change on resume.
        **constraints: Further arguments of `pydantic.Field`, such as `gt=0`.
    """
    metadata: dict[str, Any] = {"unit": unit, "fixed": fixed}
    return Field(default, description=description, json_schema_extra=metadata, **constraints)


def declare_section(section_type: type[Section], description: str) -> Any:
    """Declare a nested section whose keys all have defaults."""
    return Field(default_factory=section_type, description=description)


def get_field_metadata(field: FieldInfo, name: str) -> Any:
    """Return the `unit` or `fixed` argument of the field's `declare_key` call."""
    return field.json_schema_extra.get(name) if isinstance(field.json_schema_extra, dict) else None


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _validate_ros_name(name: str) -> str:
    if not _ROS_NAME_PATTERN.fullmatch(name):
        raise ValueError(f"'{name}' is not a ROS name: use letters, digits, _ and /")
    return name


def _validate_namespace(name: str) -> str:
    return name if name == "/" else _validate_ros_name(name)


def _validate_group_name(name: str) -> str:
    if not name.isidentifier() or not name.isascii():
        raise ValueError(f"'{name}' is not a valid group name: use letters, digits and _")
    return name


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    """Make `path` absolute, relative to the task file's directory."""
    directory: Path = info.context["directory"] if info.context else Path.cwd()
    return (directory / path.expanduser()).absolute()


def _resolve_function_reference(reference: str, info: ValidationInfo) -> str:
    source, _, name = reference.rpartition(":")
    if not source or not name.isidentifier():
        raise ValueError(f"'{reference}' should be FILE.py:function or package.module:function")
    return f"{_resolve_path(Path(source), info)}:{name}" if source.endswith(".py") else reference


def is_keyword(value: Any) -> bool:
    """Return whether an unvalidated value is a keyword such as `none` or `hold`."""
    return isinstance(value, str) and value.isalpha()


Number = Annotated[float, BeforeValidator(_reject_boolean)]
Count = Annotated[int, BeforeValidator(_reject_boolean)]
Positive = Annotated[Number, Field(gt=0)]
AcceptScalar = BeforeValidator(_wrap_in_list)
Numbers = Annotated[list[Number], AcceptScalar, Field(min_length=1)]
PositiveNumbers = Annotated[list[Positive], AcceptScalar]
Sizes = Annotated[list[Annotated[Count, Field(gt=0)]], AcceptScalar]
FieldPaths = Annotated[list[str], AcceptScalar, Field(min_length=1)]
RosName = Annotated[str, AfterValidator(_validate_ros_name)]
Namespace = Annotated[str, AfterValidator(_validate_namespace)]
GroupName = Annotated[str, AfterValidator(_validate_group_name)]
FilePath = Annotated[Path, AfterValidator(_resolve_path)]
FunctionName = Annotated[str, AfterValidator(_resolve_function_reference)]

# A key that accepts a value or a keyword is a tagged union, so that a validation error reports
# only the member that applies. Tags are in angle brackets, which error messages omit.
KEYWORD_TAG, VALUE_TAG = "<keyword>", "<value>"
Keyword = Tag(KEYWORD_TAG)
Value = Tag(VALUE_TAG)
NoneKeyword = Annotated[Literal["none"], Keyword]
KeywordOrValue = Discriminator(lambda value: KEYWORD_TAG if is_keyword(value) else VALUE_TAG)


def _find_section_types(
    annotation: Any, is_named: bool = False
) -> list[tuple[type[Section], bool]]:
    """Return each section type in `annotation`, and whether it is a value of a dict by name."""
    if get_origin(annotation) is None:
        is_section = isinstance(annotation, type) and issubclass(annotation, Section)
        return [(annotation, is_named)] if is_section else []
    is_named = is_named or get_origin(annotation) is dict
    return [
        match
        for argument in get_args(annotation)
        for match in _find_section_types(argument, is_named)
    ]


def iterate_declared_keys(
    section_type: type[Section], prefix: str = ""
) -> Iterator[tuple[str, FieldInfo]]:
    """Yield the key path and field of every key, with ANY_NAME for each user-defined name."""
    for name, field in section_type.model_fields.items():
        yield prefix + name, field
        child_types = _find_section_types(field.annotation)
        for child_type, is_named in child_types:
            if not is_named:
                yield from iterate_declared_keys(child_type, f"{prefix}{name}.")
            elif (child_type, False) not in child_types:
                yield from iterate_declared_keys(child_type, f"{prefix}{name}.{ANY_NAME}.")


def get_child_keys(section_type: type[Section], path: Sequence[str]) -> dict[str, FieldInfo]:
    """Return the keys that are valid inside the mapping at `path`."""
    if not path:
        return dict(section_type.model_fields)
    field = section_type.model_fields.get(path[0])
    child_keys: dict[str, FieldInfo] = {}
    child_types = _find_section_types(field and field.annotation)
    for child_type, is_named in child_types:
        # If the group name is optional, a declared key is not interpreted as a group name.
        is_name_optional = (child_type, False) in child_types
        is_key = is_name_optional and set(path[1:2]) & child_type.model_fields.keys()
        if not is_named or (len(path) > 1 and not is_key):
            child_keys |= get_child_keys(child_type, path[1 + is_named :])
    return child_keys


def get_non_default_keys(section: Section) -> set[str]:
    """Return the keys whose value differs from the default.

    `model_fields_set` cannot be used for this, because a resolved task file sets every key.
    """
    return {
        name
        for name, field in type(section).model_fields.items()
        if getattr(section, name) != field.get_default(call_default_factory=True)
    }


def iterate_values(section: Section, prefix: str = "") -> Iterator[tuple[str, FieldInfo, Any]]:
    """Yield the key path, field and JSON-compatible value of every leaf key of `section`."""
    serialised = section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, Section):
            yield from iterate_values(value, f"{prefix}{name}.")
        elif isinstance(value, dict) and _find_section_types(field.annotation):
            for child_name, child in value.items():
                yield from iterate_values(child, f"{prefix}{name}.{child_name}.")
        else:
            yield prefix + name, field, serialised[name]
