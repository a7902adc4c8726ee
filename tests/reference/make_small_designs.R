# Writes DESeq2's p-values for two versus two samples of the simulated example, and limma's p-values
# for their log values. Run it in this directory:
#     clusterproof example /tmp/example && Rscript make_small_designs.R /tmp/example
suppressMessages({library(DESeq2); library(limma)})
example <- commandArgs(trailingOnly = TRUE)[1]
samples <- c("control_1", "control_2", "treated_1", "treated_2")
counts <- as.matrix(read.csv(file.path(example, "counts.csv"), row.names = 1))[1:1500, samples]
sheet <- data.frame(condition = factor(sub("_.*", "", samples)), row.names = samples)

fit <- DESeq(DESeqDataSetFromMatrix(counts, sheet, ~condition), quiet = TRUE)
limma_fit <- lmFit(log2(counts + 0.5), model.matrix(~condition, sheet))
p_values <- data.frame(deseq2 = results(fit)$pvalue, limma = eBayes(limma_fit)$p.value[, 2],
                    limma_beyond_1 = treat(limma_fit, lfc = 1)$p.value[, 2])
write.csv(signif(p_values, 4), "small_designs.csv", row.names = FALSE)
