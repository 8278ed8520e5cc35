"""Event logs: tables and XES files, with a row for each event. docs/tables.md is the manual."""
