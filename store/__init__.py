"""Rows, migrations, sealing and the key: the only place that holds SQL or a cipher."""
