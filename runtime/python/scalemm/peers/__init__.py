"""Times scalemm beside other libraries, for `scalemm report` and the project's benchmarks."""
