"""The built-in pages. Each is a pure function from the JSON documents to a Page of blocks."""
