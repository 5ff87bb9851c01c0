"""Reading files: text, tables, columns, times and downloads."""
