# Simulates counts, and writes them with DESeq2's transform, dispersions and size factors.
# Run it in this directory.
suppressMessages(library(DESeq2))
set.seed(1)
genes <- 300
means <- outer(exp(rnorm(genes, 4, 1.8)), c(0.5, 0.8, 1, 1.1, 1.4, 2))
counts <- matrix(rnbinom(length(means), mu = means, size = 1 / (0.1 + 3 / rowMeans(means))), genes)
dimnames(counts) <- list(paste0("G", seq_len(genes)), paste0("s", 1:6))

write.csv(counts, "vst_counts.csv", quote = FALSE)
stabilized <- vst(counts, nsub = sum(rowMeans(t(t(counts) / estimateSizeFactorsForMatrix(counts))) > 5))
write.csv(round(stabilized, 4), "vst_expected.csv", quote = FALSE)

blind <- estimateSizeFactors(DESeqDataSetFromMatrix(counts, data.frame(row.names = colnames(counts)), ~1))
estimates <- mcols(estimateDispersionsGeneEst(blind))
write.csv(as.data.frame(estimates[c("baseMean", "dispGeneEst")]), "vst_dispersions.csv", quote = FALSE)

counts[cbind(seq_len(genes), seq_len(genes) %% 6 + 1)] <- 0
with_zeros <- DESeqDataSetFromMatrix(counts, data.frame(row.names = colnames(counts)), ~1)
factors <- data.frame(
  ratio = estimateSizeFactorsForMatrix(read.csv("vst_counts.csv", row.names = 1)),
  positive_counts = sizeFactors(estimateSizeFactors(with_zeros, type = "poscounts"))
)
write.csv(factors, "vst_size_factors.csv", quote = FALSE)
