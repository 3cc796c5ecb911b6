"""What is known of each value without reading a row. It shapes answers, and never privacy."""
