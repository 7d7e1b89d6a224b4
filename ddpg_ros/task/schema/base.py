"""The `base` section: a frozen external policy to which a residual is added."""

from ddpg_ros.task.schema.keys import (
    FilePath,
    Numbers,
    Positive,
    PositiveNumbers,
    Section,
    declare_key,
)

BASE_COMMAND = "base_command"
LAST_OUTPUT, LAST_COMMAND = "last_output", "last_command"


class BaseInput(Section):
    """Preprocessing of one base policy input: `clip((value - offset) * scale)`."""

    offset: Numbers = declare_key(
        [0.0],
        "Offset subtracted from a base policy input before scaling: one number for all elements, "
        "or one per element.",
        fixed=True,
    )
    scale: Numbers = declare_key(
        [1.0],
        "Factor applied to a base policy input after subtracting `offset`: one number for all "
        "elements, or one per element.",
        fixed=True,
    )
    clip: Positive | None = declare_key(
        None, "Maximum absolute value of a base policy input after scaling.", fixed=True
    )


class Base(Section):
    """The base policy's file, inputs and output scaling."""

    file: FilePath = declare_key(
        ..., "File of the base policy: an ONNX model or a Stable-Baselines3 zip."
    )
    inputs: dict[str, BaseInput] = declare_key(
        ...,
        "Inputs of the base policy by name, in concatenation order: observations, features, "
        f"history, `{LAST_COMMAND}`, or `{LAST_OUTPUT}` (the base policy's previous raw output).",
        min_length=1,
    )
    scale: Numbers = declare_key(
        ...,
        "Output scale of the base policy, whose command is `offset + scale * output`. "
        "One number for all elements, or one per element.",
        fixed=True,
    )
    offset: Numbers = declare_key(
        ...,
        "Offset added to the base policy's scaled output, such as a default pose. "
        "One number for all elements, or one per element.",
        unit="command",
        fixed=True,
    )
    rate_hz: Positive | None = declare_key(
        None,
        "Control rate at which the base policy was trained. Must equal `control.rate_hz` when "
        "the task sets a control rate.",
        unit="Hz",
    )
    residual: PositiveNumbers | None = declare_key(
        None,
        "Maximum absolute residual that the trained policy adds to the base policy's command: "
        "one number for all elements, or one per element. Required for training.",
        unit="command",
        fixed=True,
    )
    digest: str | None = declare_key(
        None, "SHA-256 prefix of the base policy's file, computed when the task loads.", fixed=True
    )
