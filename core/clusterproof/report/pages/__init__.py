"""One module per kind of job, whose `build_page` assembles the content of its report."""
