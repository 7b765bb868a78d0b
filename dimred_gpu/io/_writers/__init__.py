"""A function for each format that is written: `writer(stream, blocks of OutputRows, Writing) -> Written`."""
