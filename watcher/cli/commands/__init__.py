"""One small module for each command, each with `run(arguments) -> exit code`."""
