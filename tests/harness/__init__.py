"""Services that the tests, the soak test and the load test run against."""
