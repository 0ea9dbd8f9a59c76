"""Results and their verdicts as plain values and short phrases, for the report and the command line."""
