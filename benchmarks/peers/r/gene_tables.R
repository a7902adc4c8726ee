# Write the table of differential genes of each job of a directory, as NAME.table, and print 0.
# A job is NAME.values (genes x samples) and NAME.sheet, as CSV. The arguments are the directory and
# the tool for counts, DESeq2 or voom. Other values always get limma.
suppressMessages({library(limma); library(edgeR)})
arguments <- commandArgs(trailingOnly = TRUE)
for (path in Sys.glob(file.path(arguments[1], "*.values"))) {
  name <- sub("[.]values$", "", path)
  values <- as.matrix(read.csv(path, row.names = 1, check.names = FALSE))
  sheet <- read.csv(paste0(name, ".sheet"), row.names = 1, colClasses = "factor")
  formula <- if (is.null(sheet$block)) ~class else ~ block + class
  design <- model.matrix(formula, sheet)
  is_counts <- all(values == round(values)) && min(values) == 0
  if (is_counts && arguments[2] == "DESeq2") {
    data <- DESeq2::DESeqDataSetFromMatrix(values[rowSums(values) > 0, ], sheet, formula)
    table <- as.data.frame(DESeq2::results(DESeq2::DESeq(data, quiet = TRUE)))
  } else {
    if (is_counts) {
      counts <- DGEList(values)
      values <- voom(calcNormFactors(counts[filterByExpr(counts, design), ]), design)
    }
    table <- topTable(eBayes(lmFit(values, design)), "classb", Inf)
  }
  write.csv(table, paste0(name, ".table"))
}
cat("\n", 0, "\n")
