# Test the columns that a reduced formula lacks, with DESeq2 on counts or with limma on log values.
# One column gets a Wald or t test, and several get a likelihood ratio or F test. Prints the seconds.
# Arguments: the peer; the full and the reduced formula; a directory with values.csv and sheet.csv,
# to which design.csv (a star marks each tested column) and genes.csv are written.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages({library(arguments[1], character.only = TRUE); library(splines)})
full <- as.formula(arguments[2])
reduced <- as.formula(arguments[3])
setwd(arguments[4])
values <- as.matrix(read.csv("values.csv", row.names = 1, check.names = FALSE))
sheet <- read.csv("sheet.csv", stringsAsFactors = TRUE)
design <- model.matrix(full, sheet)
is_tested <- !colnames(design) %in% colnames(model.matrix(reduced, sheet))

run_deseq2 <- function() {
  data <- DESeqDataSetFromMatrix(values, sheet, full)
  result <- if (sum(is_tested) == 1) {
    fit <- DESeq(data, quiet = TRUE)
    results(fit, name = resultsNames(fit)[is_tested], alpha = 0.05)
  } else {
    results(DESeq(data, test = "LRT", reduced = reduced, quiet = TRUE), alpha = 0.05)
  }
  data.frame(p = result$pvalue, q = result$padj)
}
run_limma <- function() {
  result <- topTable(eBayes(lmFit(values, design)), which(is_tested), Inf, sort.by = "none")
  data.frame(p = result$P.Value, q = result$adj.P.Val)
}
seconds <- system.time(genes <- if (arguments[1] == "limma") run_limma() else run_deseq2())
write.csv(genes, "genes.csv", row.names = FALSE)
colnames(design) <- paste0(ifelse(is_tested, "*", ""), colnames(design))
write.csv(design, "design.csv", row.names = FALSE)
cat("\n", seconds[["elapsed"]], "\n")
