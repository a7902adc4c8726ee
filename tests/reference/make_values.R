# Writes limma's results for intensities with missing values, and DESeq2's for Salmon's files through
# tximport. Run it in this directory:
#     python ../simulated_values.py /tmp/values && Rscript make_values.R /tmp/values
suppressMessages({library(DESeq2); library(limma); library(tximport)})
input <- function(...) file.path(commandArgs(trailingOnly = TRUE)[1], ...)

values <- as.matrix(read.csv(input("intensities.csv"), row.names = 1))
condition <- rep(c("control", "treated"), each = 5)
batch <- rep(c("x", "y"), 5)
fit <- suppressWarnings(eBayes(lmFit(values, model.matrix(~ batch + condition))))
limma_results <- data.frame(log2_fold_change = fit$coefficients[, 3], p_value = fit$p.value[, 3])
write.csv(signif(limma_results, 6), "values_limma.csv")

sheet <- read.csv(input("samples.csv"), row.names = 1, stringsAsFactors = TRUE)
imported <- tximport(input("quant", rownames(sheet), "quant.sf"), "salmon", dropInfReps = TRUE,
                     tx2gene = read.csv(input("tx2gene.csv")), importer = read.delim)
genes <- results(DESeq(DESeqDataSetFromTximport(imported, sheet, ~condition), quiet = TRUE), alpha = 0.05)
deseq2_results <- data.frame(log2_fold_change = genes$log2FoldChange, q_value = genes$padj,
                             row.names = rownames(genes))
write.csv(signif(deseq2_results, 4), "values_tximport.csv")
