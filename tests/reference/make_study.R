# Writes the DESeq2 and goseq results for the simulated example. Run it in this directory:
#     clusterproof example /tmp/example && Rscript make_study.R /tmp/example
suppressMessages({library(DESeq2); library(goseq)})
example <- commandArgs(trailingOnly = TRUE)[1]
counts <- as.matrix(read.csv(file.path(example, "counts.csv"), row.names = 1))
sheet <- read.csv(file.path(example, "samples.csv"), row.names = 1, stringsAsFactors = TRUE)

fit <- DESeq(DESeqDataSetFromMatrix(counts, sheet, ~ batch + condition), quiet = TRUE)
run_wald_test <- function(lfc) results(fit, c("condition", "treated", "control"), lfcThreshold = lfc, alpha = 0.05)
wald <- run_wald_test(0)
genes <- data.frame(change = round(wald$log2FoldChange, 3), error = signif(wald$lfcSE, 3),
                    at_0 = as.integer(wald$padj < 0.05))
write.csv(genes, "study_genes.csv", row.names = FALSE, quote = FALSE)

# The sets vary in size, offset and stride, so their p-values range from the extreme tail to 1.
sets <- do.call(rbind, lapply(0:59, function(set) data.frame(gene = 1 + (set * 7 + 0:(9 + 5 * set) * (1 + set %% 9)) %% 4000, set = set)))
hits <- setNames(as.integer(genes$at_0 %in% 1), seq_len(4000))
lengths <- round(300 + 40 * sqrt(wald$baseMean) + 900 * hits * (seq_len(4000) %% 3 == 0) + seq_len(4000) %% 500)
weights <- nullp(hits, bias.data = lengths, plot.fit = FALSE)
enrichment <- goseq(weights, gene2cat = data.frame(lapply(sets, as.character)), use_genes_without_cat = TRUE)
write.csv(data.frame(length = lengths), "study_lengths.csv", row.names = FALSE)
write.csv(data.frame(set = enrichment$category, p = signif(enrichment$over_represented_pvalue, 4)), "study_sets.csv", row.names = FALSE, quote = FALSE)
