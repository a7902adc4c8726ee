# Run camera and fry on each job of a directory, save their results, and print the seconds of the last.
# A job is NAME.values (genes x samples, with the genes as the sets name them) and NAME.sheet, as CSV.
suppressMessages({library(limma); library(edgeR)})
directory <- commandArgs(trailingOnly = TRUE)[1]
members <- read.csv(file.path(directory, "sets"))
sets <- split(members$gene, members$set)
for (path in Sys.glob(file.path(directory, "*.values"))) {
  name <- sub("[.]values$", "", path)
  values <- as.matrix(data.frame(read.csv(path, row.names = 1, check.names = FALSE)))
  sheet <- read.csv(paste0(name, ".sheet"), row.names = 1, colClasses = "character")
  design <- model.matrix(if (is.null(sheet$block)) ~class else ~ block + class, sheet)
  if (all(values == round(values)) && min(values) == 0) {
    counts <- DGEList(values)
    values <- voom(calcNormFactors(counts[filterByExpr(counts, design), ]), design)
  }
  index <- ids2indices(sets, rownames(values))
  index <- index[lengths(index) >= 2]
  seconds <- system.time({
    by_camera <- camera(values, index, design, sort = FALSE)
    by_fry <- fry(values, index, design, sort = FALSE)
  })[["elapsed"]]
  result <- data.frame(p_camera = by_camera$PValue, camera = by_camera$FDR, fry = by_fry$FDR)
  write.csv(cbind(set = names(index), result), paste0(name, ".found"), row.names = FALSE)
}
cat("\n", seconds, "\n")
