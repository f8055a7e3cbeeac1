"""The database: its tables, its transactions, and what differs between SQLite and PostgreSQL."""
