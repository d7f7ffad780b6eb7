"""Read delimited text and workbooks."""
