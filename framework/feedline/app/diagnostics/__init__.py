"""What `feedline check`, `inspect`, `preview` and `bench` find out about data and pipelines."""
