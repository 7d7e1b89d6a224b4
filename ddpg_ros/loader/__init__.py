"""`load_task`: resolves a task file against message types, simulators and user code."""
