# Print the seconds per gene set of rgsepd's ExtractProjection, at its default precision.
# Arguments: log values (CSV), sample sheet (CSV), sets (one per line, tab-separated row names).
suppressMessages(library(rgsepd))
paths <- commandArgs(trailingOnly = TRUE)
values <- as.matrix(read.csv(paths[1], row.names = 1, check.names = FALSE))
sheet <- read.csv(paths[2])
sets <- strsplit(readLines(paths[3]), "\t")

meta <- data.frame(Sample = sheet$sample, Condition = sheet$class, SHORTNAME = sheet$sample)
study <- GSEPD_INIT(tempfile(), round(2^values), meta, renormalize = FALSE)
study <- GSEPD_ChangeConditions(study, c("a", "b"))
study$normCounts <- values

set.seed(1)
invisible(ExtractProjection(study, sets[[1]]))
seconds <- system.time(for (genes in sets) ExtractProjection(study, genes))[["elapsed"]]
cat("\n", seconds / length(sets), "\n")
