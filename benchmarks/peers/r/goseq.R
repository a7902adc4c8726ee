# Save goseq's p-values. Arguments: genes (CSV of gene, hit, bias), sets (CSV of gene, set), output.
suppressMessages(library(goseq))
paths <- commandArgs(trailingOnly = TRUE)
genes <- read.csv(paths[1])
hits <- setNames(genes$hit, genes$gene)
weights <- suppressWarnings(nullp(hits, bias.data = genes$bias, plot.fit = FALSE))
result <- suppressMessages(goseq(weights, gene2cat = read.csv(paths[2])))
write.csv(result[c("category", "over_represented_pvalue")], paths[3], row.names = FALSE)
