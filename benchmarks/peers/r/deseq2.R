# Run DESeq2, save its results, and print the seconds that it took.
# Arguments, all CSV: counts; a sheet of sample, class (a or b) and perhaps block; the output.
suppressMessages(library(DESeq2))
paths <- commandArgs(trailingOnly = TRUE)
counts <- as.matrix(read.csv(paths[1], row.names = 1, check.names = FALSE))
sheet <- read.csv(paths[2], row.names = 1, stringsAsFactors = TRUE)

design <- if (is.null(sheet$block)) ~class else ~ block + class
data <- DESeqDataSetFromMatrix(counts[rowSums(counts) > 0, rownames(sheet)], sheet, design)
seconds <- system.time({
  result <- results(DESeq(data, quiet = TRUE), c("class", "b", "a"), alpha = 0.05)
})[["elapsed"]]
write.csv(data.frame(change = result$log2FoldChange, q = result$padj, row.names = rownames(result)), paths[3])
cat("\n", seconds, "\n")
