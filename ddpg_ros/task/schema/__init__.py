"""The sections of the task file, as pydantic models."""
