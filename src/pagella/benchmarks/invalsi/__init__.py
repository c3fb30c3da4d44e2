"""The reader of exams: the Invalsi benchmarks' schema, and the layouts of teachers' files."""
