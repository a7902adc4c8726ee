# Run limma on log values, with the arguments and the output of deseq2.R.
suppressMessages(library(limma))
paths <- commandArgs(trailingOnly = TRUE)
values <- as.matrix(read.csv(paths[1], row.names = 1, check.names = FALSE))
design <- model.matrix(~class, read.csv(paths[2]))
seconds <- system.time(result <- topTable(eBayes(lmFit(values, design)), 2, Inf))[["elapsed"]]
write.csv(data.frame(change = result$logFC, q = result$adj.P.Val, row.names = rownames(result)), paths[3])
cat("\n", seconds, "\n")
